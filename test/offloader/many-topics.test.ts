import assert from 'node:assert/strict';
import { mock } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { segmentName } from '../../lib/metadata/region.js';
import { TableFeed } from '../../lib/metadata/table-feed.js';
import { deferred, type Deferred } from '../../lib/runtime/async.js';
import { SharedRuns } from '../../lib/runtime/shared-runs.js';
import { SegmentIndex } from '../../services/offloader/segment-index.js';
import { transferLanes } from '../../services/offloader/transfer-lanes.js';
import { WakeTimes } from '../../services/offloader/wake-times.js';
import { eventually } from '../support/eventually.js';
import { Cluster } from './cluster.js';

describe('an offloader with many topics', () => {
  let cluster: Cluster;
  let stopper: AbortController;
  beforeEach(async () => {
    cluster = await Cluster.start();
    stopper = new AbortController();
  });
  afterEach(() => {
    stopper.abort();
    mock.restoreAll();
    return cluster.stop();
  });

  /** Pages of these tables are read, and then held back. */
  function holdScans(...prefixes: string[]) {
    const { store } = cluster.region;
    const [reached, opened] = [deferred(), deferred()];
    const page = store.page.bind(store);
    mock.method(store, 'page', async (prefix: string, from: string, limit: number) => {
      const read = await page(prefix, from, limit);
      if (!prefixes.includes(prefix)) return read;
      reached.resolve();
      return opened.promise.then(() => read);
    });
    return { reached: reached.promise, open: opened.resolve };
  }

  it('reads and uploads before it has listed anything, and then finds the older work', async () => {
    const first = await cluster.startOffloader();
    const cold = await (await cluster.topic('cold')).addSegments(2);
    await cold.settles(2);
    await first.stop();
    const old = await (await cluster.topic('old')).addSegments(1);
    const scans = holdScans(cluster.region.segments.prefix, cluster.region.archives.prefix);
    await (await cluster.startOffloader()).readsBack(cold);
    await (await (await cluster.topic('new')).addSegments(1)).settles(1);
    scans.open();
    await old.settles(1);
  });

  it('uploads small ledgers 32 at a time', async () => {
    const topics = [];
    for (let count = 0; count < 34; count++) topics.push(await (await cluster.topic(`t${count}`)).addSegments(1, 1));
    const opened = deferred();
    let begun = 0;
    await cluster.startOffloader({
      bucket: (method, [key], proceed) => {
        if (method !== 'put' || !String(key).endsWith('.segment')) return proceed();
        begun++;
        return opened.promise.then(proceed);
      },
    });
    await eventually(() => {
      assert.equal(begun, 32);
    }).finally(opened.resolve);
    for (const topic of topics) await topic.settles(1);
  });

  it('lets small ledgers pass the large ones that wait', async () => {
    const lanes = transferLanes(2, stopper.signal);
    const begun: number[] = [];
    for (const sizeBytes of [2e6, 3e6, 4e6, 100]) {
      void lanes(sizeBytes, () => new Promise(() => begun.push(sizeBytes)));
    }
    await nextTurn();
    assert.deepEqual(new Set(begun), new Set([2e6, 3e6, 100]));
  });

  it('keeps no offloaded segment in its index', async () => {
    const { region } = cluster;
    const puts = [0, 5, 5].map((offloadedAtMs, origin) =>
      region.segments.put(segmentName(origin, 9), { origin, ledgerId: 9, sealedAtMs: 1, offloadedAtMs }),
    );
    await region.store.transact({ puts });
    const index = new SegmentIndex(region, stopper.signal);
    const told: number[] = [];
    index.follow((origin) => told.push(origin));
    await index.start();
    await eventually(() => {
      assert.deepEqual(told, [0, 1, 2]);
    });
    assert.deepEqual([...index.origins('')], [0]);
    assert.deepEqual(index.oldestWaiting(0), await region.segments.get(segmentName(0, 9)));
  });

  it('is not told by a slow page of a row that has been deleted since', async () => {
    const { store, archives } = cluster.region;
    await store.transact({ puts: ['a', 'b'].map((name) => archives.put(name, { topic: name })) });
    const scans = holdScans(archives.prefix);
    const told: string[] = [];
    const note = (name: string, row: unknown) => told.push(`${name} ${row ? 'exists' : 'is gone'}`);
    await new TableFeed(archives, { forget: () => (told.length = 0), note }, stopper.signal).start();
    await scans.reached;
    await store.transact({ deletes: [archives.key('a')] });
    scans.open();
    await eventually(() => {
      assert.deepEqual(told, ['a is gone', 'b exists']);
    });
  });

  it('has no timer for each life that waits', async () => {
    const woken = deferred<number>();
    const times = new WakeTimes(woken.resolve);
    const timers = mock.method(globalThis, 'setTimeout');
    for (let origin = 0; origin < 1000; origin++) times.add(origin, 60_000 + origin);
    assert.equal(timers.mock.callCount(), 1);
    times.add(7, 1);
    assert.equal(await woken.promise, 7);
    times.clear();
  });

  it("shares a folder's sync, but never one that began before the request", async () => {
    const runs: Deferred<void>[] = [];
    const syncs = new SharedRuns(() => (runs[runs.length] = deferred()).promise);
    const first = syncs.request('folder');
    let served = 0;
    const later = Array.from({ length: 30 }, () => syncs.request('folder').then(() => served++));
    runs[0]?.reject(new Error('the disk failed'));
    await assert.rejects(first, /the disk failed/);
    await nextTurn();
    assert.deepEqual([runs.length, served], [2, 0]);
    runs[1]?.resolve();
    await Promise.all(later);
    assert.deepEqual([runs.length, served], [2, 30]);
  });
});
