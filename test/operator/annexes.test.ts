import assert from 'node:assert/strict';
import { compact, readCompacted, TABLE, trimTo, viewLedger, write } from '../compaction/tables.js';
import { eventually } from '../support/eventually.js';
import { numbered, readAll, receiveMany, texts } from '../support/messages.js';
import { awaitFlush, damage, headerOf, Storage, THREE_COPIES } from './storage.js';

/** Each fills a page. */
const pageful = (key: string) => `${key}=${key.repeat(300_000)}`;
const keysOf = (changes: string[]) => changes.map((change) => change[0]).join('');

/** Restarts the bookie, which serves a block from memory for a while after it has flushed it. */
async function spoil(east: Storage, ...texts: (string | Buffer)[]) {
  const { dataDir } = east.bookie(0);
  for (const text of texts) await awaitFlush({ dataDir }, text);
  await east.stopBookies(east.bookie(0));
  for (const text of texts) await damage({ dataDir }, text);
  await east.addBookie({ dataDir });
}

describe("a topic's annex", function () {
  this.timeout(120_000);
  let east: Storage;
  afterEach(() => east.cluster.stop());

  it('is reported under its topic while it lacks a copy, and is repaired', async () => {
    east = await Storage.start([{}, {}, {}], THREE_COPIES);
    await write(east, ['a=1', 'a=2']);
    const ledgerId = await compact(east);
    const first = east.cluster.bookies.slice();
    await east.wipe(east.bookie(0));
    const { topic, annex } = (await east.report()).weak.find((one) => one.ledgerId === ledgerId) ?? assert.fail();
    assert.deepEqual([topic, annex], [`persistent://${TABLE}`, 'compacted']);
    await east.addBookie();
    await east.awaitFullStrength();
    await east.stopBookies(...first.slice(1));
    assert.deepEqual(await readCompacted(east), ['a=2']);
  });

  it('is dropped when it is damaged and the log has all of it', async () => {
    east = await Storage.start([{}]);
    await write(east, ['a=1', 'a=2']);
    const ledgerId = await compact(east);
    await spoil(east, headerOf(ledgerId, 1));
    assert.match(await east.output(`accept-loss ${ledgerId} --yes`), /compacted view of .* nothing is lost/);
    await eventually(async () => {
      assert.equal(await viewLedger(east.admin), -1);
    });
    assert.deepEqual(await readCompacted(east), ['a=1', 'a=2']);
    await compact(east);
    assert.deepEqual(await readCompacted(east), ['a=2']);
  });

  it('gives up only its damaged pages when it is the only copy', async () => {
    east = await Storage.start([{}]);
    await write(east, ['a', 'b', 'c', 'd', 'e'].map(pageful));
    const ledgerId = await compact(east);
    await trimTo(east, 0);
    await spoil(east, ...[0, 2, 3, 5, 6].map((entry) => headerOf(ledgerId, entry)));
    const { verdict, lostEntries, keptEntries } = await east.accept(ledgerId);
    assert.deepEqual({ verdict, lostEntries, keptEntries }, { verdict: 'damaged', lostEntries: 3, keptEntries: 2 });
    await east.restartBroker();
    assert.equal(keysOf(await readCompacted(east)), 'ad');
    await write(east, ['b=again']);
    await compact(east);
    assert.equal(keysOf(await readCompacted(east)), 'adb');
  });

  it('is dropped when it is a damaged index of delays', async () => {
    east = await Storage.start([{}]);
    const producer = await east.client.createProducer({ topic: TABLE, batching: false });
    await Promise.all(numbered(200).map((data) => producer.send({ data, deliverAfterMs: 3_600_000 })));
    await producer.send({ data: 'soon', deliverAfterMs: 2000 });
    await producer.close();
    await east.admin.write('PUT', `persistent/${TABLE}/unload`);
    const [{ value: { ledgerId } } = assert.fail('there is no index')] = await east.region.annexes.list();
    await spoil(east, headerOf(ledgerId, 1));
    assert.equal((await east.accept(ledgerId)).verdict, 'derived');
    const consumer = await east.client.subscribe({
      topic: TABLE,
      subscription: 's',
      type: 'Shared',
      initialPosition: 'earliest',
    });
    assert.deepEqual(texts(await receiveMany(consumer, 1)), ['soon']);
  });
});

describe('a ledger after a gap', () => {
  it('starts at the end of the gap when its header is lost', async () => {
    const east = await Storage.start([{}]);
    try {
      await write(east, ['a=removed']);
      await trimTo(east, 0);
      // Or the alarm of its policy would have it loaded, and its ledger sealed.
      await eventually(async () => {
        await east.admin.write('PUT', `persistent/${TABLE}/unload`);
        assert.deepEqual(await east.region.alarms.list(), []);
      });
      await east.sendBlocks(TABLE, ['doomed'], ['kept']);
      await east.abandonLedgers();
      const { ledgerId } = await east.lastLedgerOf(TABLE);
      await spoil(east, headerOf(ledgerId), 'doomed');
      assert.equal((await east.region.segments.list())[0]?.value.sealedAtMs, 0);
      assert.equal((await east.accept(ledgerId)).lostEntries, 1);
      assert.deepEqual(await readAll(east.client, TABLE), ['kept']);
    } finally {
      await east.cluster.stop();
    }
  });
});
