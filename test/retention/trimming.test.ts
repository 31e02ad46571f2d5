import assert from 'node:assert/strict';
import { deferred } from '../../lib/runtime/async.js';
import { eventually } from '../support/eventually.js';
import { numbered, owed, readAll, receiveMany, texts } from '../support/messages.js';
import { KEEP_NOTHING, MINUTE_MS, passTime, Scene } from './scene.js';

const LARGE = 'x'.repeat(100 << 10);

for (const hasBucket of [false, true]) {
  describe(`retention ${hasBucket ? 'with' : 'without'} a bucket`, () => {
    let scene: Scene;

    before(async () => {
      scene = await Scene.start();
      if (hasBucket) await scene.home.startOffloader();
    });
    beforeEach(() => scene.nextTopic());
    after(() => scene.stop());

    async function sendSegments(...segments: string[][]) {
      const ids = await scene.sendSegments(...segments);
      if (hasBucket) await scene.offloaded();
      return ids;
    }

    async function trim(policy: object = KEEP_NOTHING) {
      await scene.setPolicy('retention', policy);
      await scene.post('trim');
    }

    function holdsSegments(count: number) {
      return eventually(async () => {
        const sealed = (await scene.segments()).filter(({ sealedAtMs }) => sealedAtMs > 0);
        assert.deepEqual([sealed.length, scene.objects('.segment').length], hasBucket ? [0, count] : [count, 0]);
        if (hasBucket) assert.equal((await scene.root())?.segmentCount, count);
      });
    }

    it('keeps everything by default', async () => {
      await sendSegments(['a'], ['b']);
      await scene.ack(2);
      await scene.post('trim');
      assert.deepEqual(await readAll(scene.client, scene.topic), ['a', 'b']);
      assert.equal(await scene.alarm(), undefined);
    });

    it('removes what every subscription has acknowledged, around the segments that hold a hole', async () => {
      await sendSegments(['a', 'b'], ['c', 'd'], ['e', 'f'], ['g', 'h'], ['i', 'j']);
      await scene.ack(10, (text) => text !== 'd');
      await scene.ack(10, (text) => text !== 'j', 'other');
      await trim();
      assert.deepEqual(await scene.gaps(), [
        [0, 2],
        [4, 8],
      ]);
      await holdsSegments(2);
      await scene.unload();
      assert.deepEqual(await readAll(scene.client, scene.topic), ['c', 'd', 'i', 'j']);
      assert.equal((await scene.admin.internalStats(scene.topic)).numberOfEntries, 4);
      await scene.ack(1);
      await scene.post('trim');
      assert.deepEqual(await scene.gaps(), [[0, 8]]);
      await holdsSegments(1);
      assert.deepEqual(await owed(scene.client, scene.topic, 'other'), ['j']);
    });

    it('takes a new subscription, and a seek by id or time into a gap, to the next entry that is held', async () => {
      await sendSegments(['a'], ['b']);
      passTime(10);
      const between = new Date(Date.now());
      const [removedId] = await sendSegments(['c'], ['d']);
      await scene.ack(4, (text) => text === 'a' || text === 'c');
      await trim();
      assert.deepEqual(await readAll(scene.client, scene.topic, between), ['d']);
      await scene.createSubscription('late');
      assert.equal(await scene.backlog('late'), 2);
      const consumer = await scene.client.subscribe({ topic: scene.topic, subscription: 'late' });
      assert.deepEqual(texts(await receiveMany(consumer, 2)), ['b', 'd']);
      await consumer.seek(removedId ?? assert.fail());
      assert.deepEqual(texts(await receiveMany(consumer, 1)), ['d']);
      await consumer.close();
      assert.match((await scene.admin.internalStats(scene.topic)).cursors.late?.markDeletePosition ?? '', /:2$/);
    });

    it('goes on from the same offset after everything is removed, the open ledger too, and the owner dies', async () => {
      await sendSegments(['a', 'b']);
      await scene.send('c');
      await trim();
      assert.deepEqual(await scene.gaps(), [[0, 3]]);
      await holdsSegments(0);
      await scene.killBroker();
      await scene.startBroker();
      assert.deepEqual(await readAll(scene.client, scene.topic), []);
      const lastId = () => scene.admin.get<{ entryId: number }>(`persistent/${scene.topic}/lastMessageId`);
      assert.equal((await lastId()).entryId, -1);
      assert.equal((await scene.stats()).storageSize, 0);
      await scene.createSubscription();
      await sendSegments(['d']);
      assert.equal((await lastId()).entryId, 3);
      await holdsSegments(1);
      assert.deepEqual(await owed(scene.client, scene.topic, 's'), ['d']);
    });

    it('keeps a segment for the retention time after its last entry', async () => {
      await sendSegments(['old']);
      passTime(6 * MINUTE_MS);
      await sendSegments(['new']);
      await trim({ retentionTimeInMinutes: 10, retentionSizeInMB: -1 });
      assert.deepEqual(await scene.gaps(), []);
      passTime(5 * MINUTE_MS);
      await scene.post('trim');
      assert.deepEqual(await readAll(scene.client, scene.topic), ['new']);
    });

    it('keeps at least the retention size', async () => {
      await sendSegments(...Array.from({ length: 5 }, () => Array<string>(4).fill(LARGE)));
      await trim({ retentionTimeInMinutes: -1, retentionSizeInMB: 1 });
      assert.deepEqual(await scene.gaps(), [[0, 8]]);
    });

    it('waits for a connected reader, but not for ever', async () => {
      await sendSegments(numbered(10), numbered(10, 'n'));
      const reader = await scene.client.createReader({ topic: scene.topic, start: 'earliest', receiveQueueSize: 1 });
      await trim();
      assert.deepEqual(await scene.gaps(), []);
      passTime(6 * MINUTE_MS);
      await scene.post('trim');
      assert.deepEqual(await scene.gaps(), [[0, 20]]);
      await scene.createSubscription();
      await scene.send('after');
      while ((await reader.receive({ timeoutMs: 30_000 })).data.toString() !== 'after');
      await reader.close();
    });

    it('removes nothing that compaction has not covered', async () => {
      await sendSegments(['a']);
      await scene.admin.write('PUT', `namespaces/${scene.namespace}/compactionThreshold`, 1 << 30);
      await trim();
      assert.deepEqual(await scene.gaps(), []);
      await scene.admin.write('PUT', `persistent/${scene.topic}/compaction`);
      await eventually(async () => {
        await scene.post('trim');
        assert.deepEqual(await scene.gaps(), [[0, 1]]);
      });
    });

    it('never promises a subscription that comes during a removal what is being removed', async () => {
      await sendSegments(['a'], ['b']);
      await scene.setPolicy('retention', KEEP_NOTHING);
      const [reached, released] = [deferred(), deferred()];
      scene.beforeWrite = async ({ puts }) => {
        if (!puts?.[0]?.key.startsWith(scene.region.archives.prefix)) return;
        reached.resolve();
        await released.promise;
      };
      const trimmed = scene.post('trim');
      await reached.promise;
      await scene.createSubscription();
      assert.equal(await scene.backlog(), 0);
      released.resolve();
      await trimmed;
      assert.deepEqual(await owed(scene.client, scene.topic, 's'), []);
    });

    for (const step of hasBucket ? (['archives'] as const) : (['archives', 'segments'] as const)) {
      it(`finishes a removal whose owner died before it wrote to the ${step}`, async () => {
        await sendSegments(['a'], ['b'], ['c']);
        await scene.ack(3, (text) => text !== 'a');
        await scene.setPolicy('retention', KEEP_NOTHING);
        scene.beforeWrite = ({ puts, deletes }) => {
          assert(!(puts?.[0]?.key ?? deletes?.[0])?.startsWith(scene.region[step].prefix), 'the broker is dead');
        };
        await scene.admin.refuses(500, /the broker is dead/, 'POST', `persistent/${scene.topic}/trim`);
        await scene.killBroker();
        await scene.startBroker();
        assert.deepEqual(await readAll(scene.client, scene.topic), ['a']);
        assert.deepEqual(await scene.gaps(), [[1, 3]]);
        await holdsSegments(1);
      });
    }

    it('frees the space behind one message that is delayed for a month, and takes sends under both quotas', async () => {
      const { topic, client } = scene;
      await scene.setPolicy('retention', KEEP_NOTHING);
      await scene.setPolicy('backlogQuota', { limitSize: 2 << 20, policy: 'producer_exception' });
      await scene.setPolicy('backlogQuota?backlogQuotaType=message_age', {
        limitTime: 60,
        policy: 'producer_exception',
      });
      const consumer = await client.subscribe({ topic, subscription: 's', type: 'Shared' });
      const producer = await client.createProducer({ topic, batching: false });
      const monthMs = 30 * 24 * 60 * MINUTE_MS;
      await producer.send({ data: 'in a month', deliverAfterMs: monthMs });
      for (let sent = 0; sent < 100; sent++) {
        await producer.send({ data: LARGE });
        await consumer.ack(await consumer.receive({ timeoutMs: 30_000 }));
      }
      await Promise.all([producer.close(), consumer.close()]);
      passTime(2 * MINUTE_MS);
      await scene.post('trim');
      await holdsSegments(1);
      assert((await scene.stats()).storageSize < 2 << 20);
      await scene.send('accepted');
      await scene.ack(1);
      passTime(monthMs);
      const later = await client.subscribe({ topic, subscription: 's', type: 'Shared' });
      assert.deepEqual(texts(await receiveMany(later, 1)), ['in a month']);
      await later.close();
    });
  });
}
