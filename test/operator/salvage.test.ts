import assert from 'node:assert/strict';
import { readdirSync, rmSync } from 'node:fs';
import path from 'node:path';
import { listSegments } from '../../lib/metadata/segments.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { serveGrpc } from '../../lib/runtime/grpc.js';
import { Bookie } from '../../proto/bookie.js';
import { assertRefused } from '../cli/refusal.js';
import { eventually } from '../support/eventually.js';
import { numbered, owed, readAll, receiveMany, sendAll, texts } from '../support/messages.js';
import { awaitFlush, damage, headerOf, Storage, THREE_COPIES } from './storage.js';

const T = 'public/default/t';
const UNLOAD = `persistent/${T}/unload`;

describe('what an accepted loss gives up', function () {
  this.timeout(120_000);
  let east: Storage;
  afterEach(() => east.cluster.stop());

  it('is only what every copy lacks, and a waiting consumer then goes on', async () => {
    east = await Storage.start([{}, {}, {}], { copies: 3, ackCopies: 3 });
    await east.sendBlocks('t', ['rot-0'], ['rot-1'], ['doomed'], ['rot-2']);
    await east.admin.write('PUT', UNLOAD);
    const { ledgerId } = await east.lastLedgerOf(T);
    await Promise.all(east.cluster.bookies.map((bookie) => awaitFlush(bookie, 'rot-2')));
    await east.stopBookies(...east.cluster.bookies);
    for (const [index, bookie] of [...east.cluster.bookies].entries()) {
      for (const text of ['doomed', `rot-${index}`, `rot-${(index + 1) % 3}`]) await damage(bookie, text);
      await east.addBookie({ dataDir: bookie.dataDir });
    }
    const consumer = await east.client.subscribe({ topic: 't', subscription: 's', initialPosition: 'earliest' });
    assert.deepEqual(texts(await receiveMany(consumer, 2)), ['rot-0', 'rot-1']);
    await eventually(async () => {
      assert.equal((await east.report()).troubled[0]?.ledgerId, ledgerId);
    });
    assert.match(await east.output('accept-loss --yes'), /Gave up 1 entry \(3\)/);
    assert.deepEqual(texts(await receiveMany(consumer, 1)), ['rot-2']);
    await east.awaitFullStrength();
  });

  it("stops at the next good block, even where the damage is to a block's own numbering", async () => {
    east = await Storage.start([{}]);
    await east.sendBlocks('t', ...numbered(6).map((value) => [value]));
    await east.admin.write('PUT', UNLOAD);
    const { ledgerId } = await east.lastLedgerOf(T);
    await awaitFlush(east.bookie(0), 'm5');
    // It now claims to be entry 0.
    await damage(east.bookie(0), headerOf(ledgerId, 4), 8);
    assert.deepEqual((await east.accept(ledgerId)).lostRanges, [{ firstEntry: 4, lastEntry: 4 }]);
    assert.deepEqual(await readAll(east.client, 't'), ['m0', 'm1', 'm2', 'm4', 'm5']);
  });

  it('may be a whole entry log of many entries', async () => {
    east = await Storage.start([{}]);
    await sendAll(east.client, 't', [...numbered(40_000), 'flushed']);
    await east.admin.write('PUT', UNLOAD);
    await east.restartBroker(async () => {
      const { dataDir } = east.bookie(0);
      await awaitFlush(east.bookie(0), 'flushed');
      await east.bookie(0).stop();
      const logs = path.join(dataDir, 'entry-logs');
      for (const name of readdirSync(logs)) rmSync(path.join(logs, name));
      await east.cluster.startBookie({ dataDir });
    });
    await eventually(async () => {
      await east.output('accept-loss --yes');
      assert.notDeepEqual((await east.lastLedgerOf(T)).standIns, []);
      await east.admin.stats(T);
    });
    assert.deepEqual(await readAll(east.client, 't'), []);
    await east.subscribe('t', 's');
    assert.deepEqual(await owed(east.client, 't', 's'), []);
    assert.equal((await east.admin.stats(T)).subscriptions.s?.msgBacklog, 0);
    await east.awaitFullStrength();
  });

  for (const order of ['oldest', 'newest']) {
    it(`leaves no gap between two ledgers that a crash caught in a roll, taken ${order} first`, async () => {
      east = await Storage.start([{}]);
      await east.sendBlocks('t', ['a'], ['doomed-1'], ['doomed-2']);
      await east.admin.write('PUT', UNLOAD);
      await east.sendBlocks('t', ['doomed-3'], ['b']);
      await east.abandonLedgers();
      const [first, second] = await east.ledgersOf(T);
      assert(first && second);
      const { ledgers, segments, topics, store } = east.region;
      const [sealed = assert.fail()] = await listSegments(east.region, (await topics.get(T))?.value.origin ?? 0);
      const { topic, origin, ledgerId } = sealed.value;
      await store.transact({
        puts: [
          segments.put(sealed.name, { topic, origin, ledgerId }),
          ledgers.put(stampName(ledgerId), { ...first, state: 'open', lastEntry: 0 }),
        ],
      });
      for (const text of ['doomed-3', 'doomed-2', 'doomed-1', headerOf(second.ledgerId)])
        await damage(east.bookie(0), text);

      for (const ledger of order === 'oldest' ? [first, second] : [second, first]) await east.accept(ledger.ledgerId);
      assert.deepEqual(await readAll(east.client, 't'), ['a', 'b']);
      assert.equal((await east.admin.internalStats(T)).numberOfEntries, 5);
      assert.deepEqual((await topics.get(T))?.value.resumptions, []);
    });
  }

  it("is not made up for by a live consumer's acks of the lost tail", async () => {
    east = await Storage.start([{}, { group: 'pinned' }]);
    await east.admin.write('POST', 'namespaces/public/default/persistence/bookieAffinity', {
      bookkeeperAffinityGroupPrimary: 'pinned',
    });
    const consumer = await east.client.subscribe({ topic: 't', subscription: 's', type: 'Shared' });
    await sendAll(east.client, 't', numbered(3, 'lost'));
    const lost = await receiveMany(consumer, 3);
    await east.wipe(east.bookie(1));
    await east.accept((await east.lastLedgerOf(T)).ledgerId);
    await east.addBookie({ group: 'pinned' });
    await sendAll(east.client, 't', numbered(3, 'new'));
    await receiveMany(consumer, 3);
    for (const message of lost) await consumer.ack(message);
    await consumer.close();
    assert.deepEqual(await owed(east.client, 't', 's'), numbered(3, 'new'));
  });

  it('leaves a whole ledger alone, even while it is being written with a bookie down', async () => {
    east = await Storage.start([{}, {}, {}], THREE_COPIES);
    await sendAll(east.client, 't', ['a']);
    await east.stopBookies(east.bookie(0));
    await sendAll(east.client, 't', ['b']);
    const { ledgerId } = await east.lastLedgerOf(T);
    await east.admin.refuses(409, /is whole/, 'POST', `storage/ledgers/${ledgerId}/loss`);
    assert.equal((await east.lastLedgerOf(T)).state, 'open');
    assertRefused(await east.run('accept-loss 12345 --yes'), /ledger 12345 does not exist/);
    assertRefused(await east.run('accept-loss twelve'), /must be a ledger id/);
  });

  it('gives up nothing while a listed bookie does not answer', async () => {
    east = await Storage.start([{}]);
    await east.sendBlocks('t', ['doomed']);
    await east.admin.write('PUT', UNLOAD);
    await damage(east.bookie(0), 'doomed');
    const { ledgerId } = await east.lastLedgerOf(T);
    const mute = await serveGrpc({ host: '127.0.0.1', insecure: false, zone: '' }, 0, (server) => {
      server.addService(Bookie.service, {});
    });
    const unlist = await east.region.register('bookie', 'mute', { address: mute.address });
    try {
      await eventually(() =>
        east.admin.refuses(503, /bookie mute is running/, 'GET', `storage/ledgers/${ledgerId}/loss`),
      );
      assertRefused(await east.run(`accept-loss ${ledgerId} --yes`), /nothing is given up while bookie mute/);
      assert.deepEqual((await east.lastLedgerOf(T)).standIns, []);
    } finally {
      await unlist();
      mute.close();
    }
    assert.equal((await eventually(() => east.lossOf(ledgerId))).lostEntries, 1);
  });

  it("takes back a copy from a bookie that the ledger's record no longer names", async () => {
    east = await Storage.start([{}]);
    await sendAll(east.client, 't', numbered(5));
    const { ledgerId } = await east.lastLedgerOf(T);
    await east.abandonLedgers();
    const { ledgers, store } = east.region;
    const { name, value } = (await ledgers.get(stampName(ledgerId))) ?? assert.fail();
    await store.transact({
      puts: [ledgers.put(name, { ...value, fragments: [{ firstEntry: 0, ensemble: ['gone'] }] })],
    });
    const { lostEntries, keptEntries } = await east.accept(ledgerId);
    assert.deepEqual({ lostEntries, keptEntries }, { lostEntries: 0, keptEntries: 5 });
    assert.deepEqual(await readAll(east.client, 't'), numbered(5));
  });
});
