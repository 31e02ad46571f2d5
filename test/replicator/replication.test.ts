import assert from 'node:assert/strict';
import type { Consumer } from '../../client/index.js';
import { regionTag } from '../../lib/metadata/stamps.js';
import { RawClient } from '../broker/raw-client.js';
import { eventually } from '../support/eventually.js';
import { numbered, owed, readAll, receiveMany, sendAll, texts } from '../support/messages.js';
import { peer, startSide, type Side } from '../support/peering.js';

describe('replication between two regions', () => {
  let east: Side;
  let west: Side;
  let topic = '';
  let topics = 0;

  before(async () => {
    [east, west] = await Promise.all([startSide('east'), startSide('west')]);
    await peer(east, west);
  });
  beforeEach(() => (topic = `acme/geo/topic-${topics++}`));
  after(() => Promise.all([east.region.stop(), west.region.stop()]));

  async function caughtUp() {
    await eventually(async () => {
      for (const { admin } of [east, west]) {
        const [feed] = Object.values((await admin.stats(topic)).replication);
        assert(feed?.connected && feed.replicationBacklog === 0, JSON.stringify(feed));
      }
    });
  }

  async function whileCutOff(work: () => Promise<void>) {
    await west.replicator.stop();
    try {
      await work();
    } finally {
      west.replicator = await west.region.startReplicator(west.replicator.address);
      await west.replicator.addPeer('east', east.replicator.address);
    }
  }

  const unloadBoth = () =>
    Promise.all([east, west].map(({ admin }) => admin.write('PUT', `persistent/${topic}/unload`)));

  async function ackWhere({ client }: Side, count: number, isAcked: (text: string, index: number) => boolean) {
    const consumer = await client.subscribe({ topic, subscription: 's', type: 'Shared', initialPosition: 'earliest' });
    const messages = await receiveMany(consumer, count);
    await Promise.all(
      messages.filter((one, index) => isAcked(one.data.toString(), index)).map((one) => consumer.ack(one)),
    );
    await consumer.close();
  }

  it('shares tenants, namespaces and topics both ways, and keeps local ones local', async () => {
    await west.admin.write('PUT', 'namespaces/acme/local');
    await west.admin.write('PUT', 'namespaces/acme/shared', { replication_clusters: ['east', 'west'] });
    await west.admin.write('PUT', 'persistent/acme/shared/wide/partitions', 3);
    await west.admin.write('PUT', 'persistent/acme/shared/empty');
    await west.admin.write('PUT', 'namespaces/acme/shared/offloadDeletionLagMs', 5);
    await eventually(async () => {
      assert.deepEqual(await east.admin.get('persistent/acme/shared/wide/partitions'), { partitions: 3 });
      assert.equal((await east.admin.get<string[]>('persistent/acme/shared')).length, 4);
      assert.equal(await east.admin.get('namespaces/acme/shared/offloadDeletionLagMs'), 5);
    });
    assert.deepEqual(await east.admin.get('namespaces/acme'), ['acme/geo', 'acme/shared']);
    assert.deepEqual(await west.admin.get('namespaces/public/default/replication'), ['west']);
    assert.deepEqual(await west.admin.get('tenants/public'), { adminRoles: [], allowedClusters: ['east', 'west'] });
  });

  it("holds each region's messages once and in order in both, when both write through unloads", async () => {
    for (let round = 0; round < 5; round++) {
      await Promise.all([
        sendAll(east.client, topic, numbered(200, 'e', 200 * round), round % 2 === 0),
        sendAll(west.client, topic, numbered(200, 'w', 200 * round)),
      ]);
      await (round % 2 ? east : west).admin.write('PUT', `persistent/${topic}/unload`);
    }
    await caughtUp();
    for (const { client } of [east, west]) {
      const all = await readAll(client, topic);
      for (const prefix of ['e', 'w'])
        assert.deepEqual(
          all.filter((text) => text.startsWith(prefix)),
          numbered(1000, prefix),
        );
    }
  });

  it('resumes a subscription exactly, holes inside batches included', async () => {
    await sendAll(east.client, topic, numbered(3000), true);
    await ackWhere(east, 3000, (_, index) => index % 7 !== 3);
    await caughtUp();
    await unloadBoth();
    assert.deepEqual(
      await owed(west.client, topic, 's'),
      numbered(3000).filter((_, index) => index % 7 === 3),
    );
  });

  it('merges what both sides did while they were cut off, though the topic was unloaded meanwhile', async () => {
    await sendAll(east.client, topic, numbered(6, 'both'));
    await caughtUp();
    await whileCutOff(async () => {
      await sendAll(east.client, topic, numbered(2, 'east'));
      await sendAll(west.client, topic, numbered(2, 'west'));
      await ackWhere(east, 8, (text) => ['both0', 'both3', 'east0'].includes(text));
      await ackWhere(west, 8, (text) => ['both1', 'both3', 'west1'].includes(text));
      await unloadBoth();
      assert.equal((await east.admin.stats(topic)).replication.west?.entryBacklog, 2);
      await unloadBoth();
    });
    // Only west is asked, so east's topic has to be woken by its replicator.
    await eventually(async () => {
      assert.equal((await west.admin.internalStats(topic)).numberOfEntries, 10);
    });
    await caughtUp();
    assert.deepEqual(await owed(east.client, topic, 's'), ['both2', 'both4', 'both5', 'east1', 'west0']);
    await caughtUp();
    assert.deepEqual(await owed(west.client, topic, 's'), ['both2', 'both4', 'both5', 'west0', 'east1']);
  });

  it('takes a cumulative ack to cover what came before it in the order of the region that got it', async () => {
    await sendAll(east.client, topic, ['first']);
    await caughtUp();
    await whileCutOff(async () => {
      await sendAll(east.client, topic, numbered(2, 'east'));
      await sendAll(west.client, topic, numbered(2, 'west'));
    });
    await caughtUp();
    const consumer = await east.client.subscribe({ topic, subscription: 's', initialPosition: 'earliest' });
    const messages = await receiveMany(consumer, 4);
    assert.deepEqual(texts(messages), ['first', 'east0', 'east1', 'west0']);
    await consumer.ackCumulative(messages[3] ?? assert.fail());
    await consumer.close();
    await caughtUp();
    assert.deepEqual(await owed(west.client, topic, 's'), ['west1']);
  });

  it('lets no cumulative ack cover entries that were owed only to the other side of a cut', async () => {
    await sendAll(east.client, topic, numbered(2, 'old'));
    await caughtUp();
    let consumer: Consumer | undefined;
    await whileCutOff(async () => {
      await ackWhere(east, 2, () => false);
      consumer = await west.client.subscribe({ topic, subscription: 's', initialPosition: 'latest' });
      await sendAll(west.client, topic, ['new']);
    });
    assert(consumer);
    const message = await consumer.receive();
    await caughtUp();
    await consumer.ackCumulative(message);
    await consumer.close();
    await caughtUp();
    assert.deepEqual(await owed(east.client, topic, 's'), ['old0', 'old1']);
  });

  it('stops writes in a region that is taken off a namespace, and keeps its data until it is deleted there', async () => {
    await east.admin.write('PUT', 'namespaces/acme/leaving', { replication_clusters: ['east', 'west'] });
    topic = 'acme/leaving/t';
    await sendAll(east.client, topic, ['kept']);
    await caughtUp();
    await RawClient.producer(west.broker.serviceUrl, topic).then(async (producer) => {
      await east.admin.write('POST', 'namespaces/acme/leaving/replication', ['east']);
      await producer.next('closeProducer');
    });
    await assert.rejects(west.client.createProducer({ topic }), /west is not among the replication clusters/);
    await east.admin.write('DELETE', `persistent/${topic}`);
    await east.admin.write('DELETE', 'namespaces/acme/leaving');
    await eventually(async () => {
      assert.deepEqual(await east.admin.get('namespaces/acme/leaving/replication'), ['west']);
    });
    assert.deepEqual(await readAll(west.client, topic), ['kept']);
    await west.admin.write('DELETE', `persistent/${topic}`);
    await west.admin.write('DELETE', 'namespaces/acme/leaving');
    await eventually(() => east.admin.refuses(404, /does not exist/, 'GET', 'namespaces/acme/leaving'));
  });

  it('follows a seek and an unsubscribe', async () => {
    await sendAll(east.client, topic, numbered(3));
    await ackWhere(east, 3, () => true);
    await caughtUp();
    await west.admin.write('POST', `persistent/${topic}/subscription/s/resetcursor/0`);
    await caughtUp();
    assert.deepEqual(await owed(east.client, topic, 's'), numbered(3));
    await east.admin.write('DELETE', `persistent/${topic}/subscription/s`);
    await caughtUp();
    await unloadBoth();
    await caughtUp();
    for (const { admin } of [east, west]) assert.deepEqual(await admin.get(`persistent/${topic}/subscriptions`), []);
  });

  it('keeps a subscription that is deleted in one region while the other is consuming it', async () => {
    await sendAll(east.client, topic, numbered(2));
    const consumer = await west.client.subscribe({ topic, subscription: 's', initialPosition: 'earliest' });
    await consumer.ack(await consumer.receive());
    await caughtUp();
    await east.admin.write('DELETE', `persistent/${topic}/subscription/s`);
    await caughtUp();
    await caughtUp();
    assert.deepEqual(await owed(east.client, topic, 's'), ['m1']);
    await consumer.close();
  });

  it('back-fills from the bucket when replication is switched on later', async () => {
    await east.admin.write('PUT', 'namespaces/acme/late', { offload_deletion_lag_ms: 0 });
    topic = 'acme/late/t';
    await sendAll(east.client, topic, numbered(500));
    await ackWhere(east, 500, (text) => text !== 'm7');
    await east.admin.write('PUT', `persistent/${topic}/unload`);
    await eventually(async () => {
      assert(!(await east.region.region.segments.list()).some(({ value }) => value.topic.endsWith(topic)));
    });
    await east.admin.write('POST', 'namespaces/acme/late/replication', ['east', 'west']);
    await eventually(async () => {
      assert.deepEqual(await readAll(west.client, topic), numbered(500));
    });
    assert.deepEqual(await owed(west.client, topic, 's'), ['m7']);
  });

  it('refuses a peer whose ids could be taken for its own', async () => {
    const twin = numbered(20_000, 'region-').find((name) => regionTag(name) === regionTag('east')) ?? assert.fail();
    await assert.rejects(east.replicator.addPeer(twin, west.replicator.address), /cannot tell regions .* apart/);
  });
});
