import assert from 'node:assert/strict';
import { mock } from 'node:test';
import { deferred } from '../../lib/runtime/async.js';
import { Slices } from '../../lib/runtime/slices.js';
import { PATIENCE_MS, Shares } from '../../services/offloader/shares.js';
import { WorkQueue } from '../../services/offloader/work-queue.js';
import { eventually } from '../support/eventually.js';
import { Cluster, outage, type Interceptor } from './cluster.js';

describe('several offloaders', () => {
  let cluster: Cluster;
  beforeEach(async () => (cluster = await Cluster.start()));
  afterEach(() => cluster.stop());

  async function recording() {
    const written: string[] = [];
    const bucket: Interceptor = (method, [key], proceed) => {
      if (method !== 'read' && !String(key).endsWith('.marker')) written.push(String(key));
      return proceed();
    };
    return { written, offloader: await cluster.startOffloader({ bucket }) };
  }

  it('each upload, prune and remove their own topics, and no others', async () => {
    for (const { offloader, written } of [await recording(), await recording()]) {
      const topic = await (await cluster.topicOf(offloader)).addSegments(3);
      await topic.settles(3);
      await topic.trim(0, 6);
      await eventually(async () => {
        assert.equal((await topic.root())?.prunedEntries, 6);
      });
      const keys = await topic.keys();
      await topic.delete();
      await topic.vanishes();
      for (const key of keys) assert.equal(written.filter((one) => one === key).length, 2, key);
      assert(written.every((key) => key.startsWith(topic.folder)));
    }
  });

  it('say so while they make progress, and wait for one that does until it stops', async () => {
    const stopper = new AbortController();
    const { region } = cluster;
    try {
      for (const id of ['one', 'other']) await region.register('offloader', id, { address: id });
      const [one, other] = await Promise.all([
        Shares.open(region, 'one', stopper.signal),
        Shares.open(region, 'other', stopper.signal),
      ]);
      const [first, second] = one.waitMs(1, 0) === 0 ? [one, other] : [other, one];
      assert.deepEqual([first.waitMs(1, 0), second.waitMs(1, 0), second.waitMs(1, PATIENCE_MS)], [0, PATIENCE_MS, 0]);
      first.allowFor(2 ** 30);
      await eventually(() => {
        assert.equal(second.waitMs(1, PATIENCE_MS), Infinity);
      });
      const told = deferred();
      second.onChange(told.resolve);
      first.noteFailure();
      await told.promise;
      assert.equal(second.waitMs(1, PATIENCE_MS), 0);
    } finally {
      stopper.abort();
    }
  });

  it('let other work run between steps that need no I/O', async () => {
    const stopper = new AbortController();
    const { region, logger } = cluster.contextOf();
    const shares = await Shares.open(region, 'alone', stopper.signal);
    mock.method(shares, 'waitMs', () => 0);
    const waits = mock.method(Slices.prototype, 'next');
    const lives = 200;
    let steps = 0;
    const queue = new WorkQueue({ shares, logger }, 4, {
      step: () => {
        for (const endMs = performance.now() + 1; performance.now() < endMs;);
        steps++;
        return Promise.resolve(undefined);
      },
      failed: () => assert.fail(),
    });
    try {
      for (let origin = 1; origin <= lives; origin++) queue.wake(origin);
      await new Promise(setImmediate);
      assert(steps < lives, `${steps} steps in a turn`);
      const waiting = waits.mock.calls.map((call) => call.this);
      assert.equal(waiting.length, new Set(waiting).size, 'the four places wait for the next turn as one pass');
      await eventually(() => {
        assert.equal(steps, lives);
      });
    } finally {
      waits.mock.restore();
      stopper.abort();
      await queue.stop();
    }
  });

  it('forget the work that they have left to another once it is done', async () => {
    const stopper = new AbortController();
    const { region, logger } = cluster.contextOf();
    const leave = await region.register('offloader', 'listed', { address: 'listed' });
    const shares = await Shares.open(region, 'unlisted', stopper.signal);
    mock.method(shares, 'waitMs', () => (shares.nodes.get('listed') ? Infinity : 0));
    const unfinished = new Set([1, 2]);
    const first = deferred<number>();
    const queue = new WorkQueue({ shares, logger }, 1, {
      hasWork: (origin) => unfinished.has(origin),
      step: (origin) => {
        first.resolve(origin);
        return Promise.resolve(undefined);
      },
      failed: () => undefined,
    });
    try {
      for (const origin of unfinished) queue.wake(origin);
      unfinished.delete(1);
      queue.wake(1);
      await leave();
      assert.equal(await first.promise, 2);
    } finally {
      stopper.abort();
      await queue.stop();
    }
  });

  it('take over from one that is listed, but is frozen or cut off from the bucket', async () => {
    const thawed = deferred();
    let isStuck = false;
    const frozen = await cluster.startOffloader({
      bucket: (_method, _args, proceed) => (isStuck ? thawed.promise.then(proceed) : proceed()),
    });
    const cutOff = await cluster.startOffloader({
      bucket: (method, [key], proceed) => (isStuck && method === 'put' ? outage(key) : proceed()),
    });
    const healthy = await cluster.startOffloader();
    isStuck = true;
    const topics = [await cluster.topicOf(frozen, 'one'), await cluster.topicOf(cutOff, 'other')];
    try {
      for (const topic of topics) await topic.addSegments(2);
      for (const topic of topics) await topic.settles(2);
    } finally {
      thawed.resolve();
    }
    for (const topic of topics) await healthy.readsBack(topic);
  });

  it('log only a few of the failures while the bucket is down, and catch up afterwards', async () => {
    const topics = [];
    for (let count = 0; count < 10; count++) topics.push(await (await cluster.topic(`t${count}`)).addSegments(1, 1));
    let failuresLeft = 30;
    const startedMs = performance.now();
    await cluster.startOffloader({
      bucket: (_method, [key], proceed) =>
        String(key).endsWith('.segment') && failuresLeft-- > 0 ? outage(key) : proceed(),
    });
    for (const topic of topics) await topic.settles(1);
    const spells = Math.ceil((performance.now() - startedMs) / 10_000);
    assert(cluster.warnings.length <= 6 * spells, cluster.warnings.join('\n'));
    assert.match(cluster.warnings[0] ?? '', /cannot offload.*the bucket is down/);
  });
});
