import assert from 'node:assert/strict';
import { mock } from 'node:test';
import { deferred } from '../../lib/runtime/async.js';
import { TopicRegistry } from '../../services/broker/ownership/topic-registry.js';
import { FeedService, WAKES_WAITING_MAX } from '../../services/broker/replication/feed-service.js';
import { eventually } from '../support/eventually.js';
import { peer, startSide } from '../support/peering.js';

describe('the waking of replicated topics', () => {
  afterEach(() => {
    mock.restoreAll();
  });

  it('names no more to a broker than it has room for, and in the end all', async () => {
    const [east, west] = await Promise.all([startSide('east'), startSide('west')]);
    const loads = deferred();
    try {
      await peer(east, west);
      await east.replicator.stop();
      const { store, topics } = east.region.region;
      const paths = Array.from({ length: 2 * WAKES_WAITING_MAX }, (_, index) => `acme/geo/idle-${index}`);
      await store.transact({ puts: paths.map((path, index) => topics.put(path, { origin: index + 1 })) });
      const woken = new Set<string>();
      mock.method(TopicRegistry.prototype, 'wake', ({ path }: { path: string }) =>
        loads.promise.then(() => woken.add(path)),
      );
      const frames = mock.method(FeedService.prototype, 'onFrame');
      east.replicator = await east.region.startReplicator(east.replicator.address);
      await east.replicator.addPeer('west', west.replicator.address);
      await eventually(() => {
        const named = frames.mock.calls.flatMap(({ arguments: [frame] }) => frame.wakeTopics);
        assert.equal(named.length, WAKES_WAITING_MAX);
      });
      loads.resolve();
      await eventually(() => {
        assert.equal(woken.size, paths.length);
      });
    } finally {
      loads.resolve();
      await Promise.all([east.region.stop(), west.region.stop()]);
    }
  });
});
