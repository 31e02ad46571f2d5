import assert from 'node:assert/strict';
import { deferred } from '../../lib/runtime/async.js';
import type { RunningReplicator } from '../../services/replicator/replicator.js';
import { payloadOf, RawClient } from '../broker/raw-client.js';
import { eventually } from '../support/eventually.js';
import { owed, readAll } from '../support/messages.js';
import { KEEP_NOTHING, passTime, Scene } from './scene.js';

describe('retention and quotas between regions', () => {
  let east: Scene;
  let west: Scene;
  let eastReplicator: RunningReplicator;
  let westReplicator: RunningReplicator;
  let count = 0;

  before(async () => {
    [east, west] = await Promise.all([Scene.start('east'), Scene.start('west')]);
    [eastReplicator, westReplicator] = await Promise.all([east.home.startReplicator(), west.home.startReplicator()]);
    await eastReplicator.addPeer('west', westReplicator.address);
    await westReplicator.addPeer('east', eastReplicator.address);
    await east.admin.write('PUT', 'tenants/acme', { allowedClusters: ['east', 'west'] });
  });
  beforeEach(async () => {
    east.namespace = west.namespace = `acme/n${count++}`;
    east.topic = west.topic = `${east.namespace}/t`;
    await east.admin.write('PUT', `namespaces/${east.namespace}`, { replication_clusters: ['east'] });
  });
  after(() => Promise.all([east.stop(), west.stop()]));

  async function replicate() {
    await east.setPolicy('replication', ['east', 'west']);
    await eventually(() => west.admin.get(`namespaces/${west.namespace}`));
  }

  function caughtUp() {
    return eventually(async () => {
      for (const { admin, topic } of [east, west]) {
        const [feed] = Object.values((await admin.stats(topic)).replication);
        assert(feed?.connected && feed.replicationBacklog === 0, JSON.stringify(feed));
      }
    });
  }

  it('keeps what a peer lacks, until it has it', async () => {
    await replicate();
    await east.sendSegments(['a']);
    await caughtUp();
    await westReplicator.stop();
    await east.sendSegments(['b']);
    await east.post('retention', KEEP_NOTHING);
    await east.post('trim');
    assert.deepEqual(await east.gaps(), [[0, 1]]);
    westReplicator = await west.home.startReplicator(westReplicator.address);
    await westReplicator.addPeer('east', eastReplicator.address);
    await caughtUp();
    await east.post('trim');
    assert.deepEqual(await east.gaps(), [[0, 2]]);
    assert.deepEqual(await readAll(west.client, west.topic), ['a', 'b']);
  });

  it('gives a peer that is added later what is left, once, with gaps in place of the rest', async () => {
    await east.sendSegments(['a', 'b'], ['c'], ['d', 'e'], ['f'], ['g']);
    await east.ack(7, (text) => text !== 'c' && text !== 'f');
    await east.post('retention', KEEP_NOTHING);
    await east.post('trim');
    await replicate();
    await caughtUp();
    assert.deepEqual(await west.gaps(), await east.gaps());
    await west.send('w');
    await caughtUp();
    await west.killBroker();
    await west.startBroker();
    await east.send('h');
    await caughtUp();
    assert.deepEqual(await readAll(west.client, west.topic), ['c', 'f', 'w', 'h']);
    assert.deepEqual(await owed(west.client, west.topic, 's'), ['c', 'f', 'w', 'h']);
  });

  it("stores a send that comes while a peer's gap is being made, after the gap", async () => {
    await east.sendSegments(['a', 'b']);
    await east.post('retention', KEEP_NOTHING);
    await east.post('trim');
    const [reached, released] = [deferred(), deferred()];
    west.beforeWrite = async ({ puts }) => {
      if (!puts?.[0]?.key.startsWith(west.region.archives.prefix)) return;
      reached.resolve();
      await released.promise;
    };
    await replicate();
    await reached.promise;
    const raw = await RawClient.open(west.broker.serviceUrl);
    await raw.ask({ producer: { topic: west.topic, producerId: 1, requestId: 1 } }, 'producerSuccess');
    raw.send(0, payloadOf(0, 'w'));
    await raw.ask({ ping: {} }, 'pong');
    released.resolve();
    assert.deepEqual(await raw.receipts(1), [2]);
    raw.socket.destroy();
    await caughtUp();
    for (const { client, topic } of [east, west]) assert.deepEqual(await readAll(client, topic), ['w']);
  });

  it('reads, seeks and expires in a log of two origins that has gaps', async () => {
    await replicate();
    for (const side of [east, west, east, west]) {
      await side.send(`${side.region.name}-${count++}`);
      await caughtUp();
      await east.unload();
    }
    const [, second = '', , fourth = ''] = await readAll(east.client, east.topic);
    await east.ack(4, (text) => text.startsWith('east'));
    await caughtUp();
    await east.post('retention', KEEP_NOTHING);
    await east.post('trim');
    await east.unload();
    await east.post('subscription/s/resetcursor/0');
    assert.equal(await east.backlog(), 2);
    assert.deepEqual(await readAll(east.client, east.topic), [second, fourth]);
    passTime(20_000);
    await west.send('young');
    await caughtUp();
    await east.post('subscription/s/expireMessages/10');
    await caughtUp();
    assert.deepEqual([await east.backlog(), await west.backlog()], [1, 5]);
  });
});
