import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { proceedWithout } from '../../cli/metadata/actions.js';
import { compact, readCompacted, trimTo, viewLedger, write } from '../compaction/tables.js';
import { eventually } from '../support/eventually.js';
import { numbered, readAll, receiveMany, texts } from '../support/messages.js';
import { RestorableRegion, TOPIC } from './restorable-region.js';

describe('annexes and gaps after a loss of metadata', function () {
  this.timeout(120_000);
  let east: RestorableRegion;
  beforeEach(async () => {
    east = await RestorableRegion.open();
    await east.startAll();
  });
  afterEach(() => east.stop());

  const losses = {
    restore: () => east.loseAndRestore(),
    rebuild: () => east.loseAndRebuild({ isStandalone: true }),
  };
  const warnings = async () => (await east.notes()).filter((note) => !note.startsWith('there was no backup'));
  const annexIds = async () => (await east.region.annexes.list()).map(({ value }) => value.ledgerId);

  for (const [name, lose] of Object.entries(losses)) {
    it(`has the newest view of a log that is trimmed to nothing, and goes on after it, after a ${name}`, async () => {
      await write(east, ['a=1', 'b=1']);
      await compact(east);
      await east.backUp();
      await write(east, ['a=2', 'c=1']);
      const ledgerId = await compact(east);
      await trimTo(east, 0);
      await lose();
      await east.startAll();
      assert.deepEqual(await annexIds(), [ledgerId]);
      assert.deepEqual(await readCompacted(east), ['b=1', 'a=2', 'c=1']);
      assert.deepEqual(await readAll(east.client, TOPIC), []);
      assert.deepEqual(await warnings(), []);
      await write(east, ['b=2']);
      assert.match((await east.admin.internalStats(TOPIC)).lastConfirmedEntry, /:4$/);
      await compact(east);
      assert.deepEqual(await readCompacted(east), ['a=2', 'c=1', 'b=2']);
    });

    it(`has the ledgers on both sides of a gap that the bucket never heard of, after a ${name}`, async () => {
      await east.stop();
      east = await RestorableRegion.open();
      await east.startBookie();
      await east.startBroker();
      await east.sendSealed(['owed']);
      await east.backUp();
      for (const value of ['removed', 'also owed']) await east.sendSealed([value]);
      const consumer = await east.client.subscribe({
        topic: TOPIC,
        subscription: 's',
        type: 'Shared',
        initialPosition: 'earliest',
      });
      await consumer.ack((await receiveMany(consumer, 3))[1] ?? assert.fail());
      await consumer.close();
      await trimTo(east, 2);
      await lose();
      await east.startAll();
      await east.sendSealed(['new']);
      assert.deepEqual(await readAll(east.client, TOPIC), ['owed', 'also owed', 'new']);
      assert.deepEqual(await warnings(), []);
    });
  }

  it('keeps the view of a log whose bucket is lost, and says what is missing', async () => {
    await east.admin.write('PUT', 'namespaces/public/default/offloadDeletionLagMs', 0);
    await write(east, ['a=1', 'b=1', 'a=2']);
    await compact(east);
    await east.allDropped();
    await east.admin.write('PUT', 'namespaces/public/default/offloadDeletionLagMs', 3_600_000);
    await write(east, ['c=1']);
    await eventually(async () => {
      assert.equal((await east.heldLedgers()).length, (await east.region.ledgers.list()).length);
    });
    await east.loseAndRebuild();
    rmSync(east.bucketDir, { recursive: true });
    const starting = east.startAll();
    await east.logs(/waiting for an offloader on the right bucket/);
    await proceedWithout(east.store, 'east', ['bucket']);
    await starting;
    assert.deepEqual(await readCompacted(east), ['b=1', 'a=2', 'c=1']);
    assert.match((await warnings()).join(), /goes on after offsets 0 to 2, which are on no bookie/);
  });

  it("lets go of a deleted topic's view and policies", async () => {
    await write(east, ['a=1']);
    await compact(east);
    await east.admin.write('POST', `persistent/${TOPIC}/compactionVersions`, 5);
    await east.backUp();
    await east.admin.write('DELETE', `persistent/${TOPIC}`);
    await write(east, ['b=1']);
    await east.loseAndRestore();
    await east.startAll();
    assert.deepEqual(await annexIds(), []);
    assert.equal(await viewLedger(east.admin), -1);
    assert.equal(await east.admin.get(`persistent/${TOPIC}/compactionVersions?applied=true`), 1);
    assert.deepEqual(await readCompacted(east), ['b=1']);
  });

  it("lets no namesake inherit a deleted topic's schemas or policies, and keeps those of other topics", async () => {
    const changes = [
      ['plain', '', ''],
      ['now-parted', '', '/partitions'],
      ['parted', '/partitions', '/partitions'],
      ['now-plain', '/partitions', ''],
    ].map(([local = '', before = '', after = '']) => ({ topic: `public/default/${local}`, before, after }));
    const kept = { topic: 'public/default/kept', before: '/partitions' };
    const create = async (topic: string, kind: string) => {
      await east.admin.write('PUT', `persistent/${topic}${kind}`, kind ? 2 : undefined);
      for (const suffix of kind ? ['-partition-0', '-partition-1'] : ['']) await write(east, ['a=1'], topic + suffix);
    };
    for (const { topic, before } of [...changes, kept]) {
      await create(topic, before);
      await east.admin.write('POST', `persistent/${topic}/compactionVersions`, 5);
      assert.equal((await east.admin.request('POST', `schemas/${topic}/schema`, { type: 'STRING' })).status, 200);
    }
    await east.backUp();
    for (const { topic, before, after } of changes) {
      await east.admin.write('DELETE', `persistent/${topic}${before}`);
      await create(topic, after);
    }
    await east.admin.write('DELETE', `persistent/${kept.topic}-partition-0`);
    await east.loseAndRestore();
    await east.startAll();
    const leftOf = async ({ topic }: { topic: string }) => [
      (await east.admin.request('GET', `schemas/${topic}/schema`)).status,
      await east.admin.get(`persistent/${topic}/compactionVersions?applied=true`),
    ];
    assert.deepEqual(await Promise.all([...changes, kept].map(leftOf)), [...changes.map(() => [404, 1]), [200, 5]]);
  });

  it('drops an index of delays, and still delivers what it held', async () => {
    const producer = await east.client.createProducer({ topic: TOPIC, batching: false });
    await Promise.all(numbered(200).map((data) => producer.send({ data, deliverAfterMs: 3_600_000 })));
    await producer.send({ data: 'soon', deliverAfterMs: 2000 });
    await producer.close();
    await east.unload();
    const [ledgerId = assert.fail('there is no index')] = await annexIds();
    await east.backUp();
    await east.loseAndRestore();
    await east.startAll();
    assert(!(await annexIds()).includes(ledgerId));
    assert.deepEqual(await warnings(), []);
    const consumer = await east.client.subscribe({
      topic: TOPIC,
      subscription: 's',
      type: 'Shared',
      initialPosition: 'earliest',
    });
    assert.deepEqual(texts(await receiveMany(consumer, 1)), ['soon']);
    await eventually(async () => {
      assert(!(await east.heldLedgers()).includes(ledgerId));
    });
  });
});
