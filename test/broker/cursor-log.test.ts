import assert from 'node:assert/strict';
import { mock } from 'node:test';
import fc from 'fast-check';
import pLimit from 'p-limit';
import { openLedgers } from '../../lib/ledger/ledger-client.js';
import { LedgerError, type Ledgers } from '../../lib/ledger/ledgers.js';
import { atTurnEnd } from '../../lib/runtime/turn.js';
import { CursorLog } from '../../services/broker/cursors/cursor-log.js';
import { TopicCursors } from '../../services/broker/cursors/topic-cursors.js';
import { TestRegion } from '../support/test-region.js';

describe('the cursor log', () => {
  let east: TestRegion;
  let ledgers: Ledgers;
  let nextShard = 0;
  const limitSheds = pLimit(1);
  const shedsEnded = () => limitSheds(() => undefined);

  before(async () => {
    east = await TestRegion.start();
    ledgers = await openLedgers({ ...east.context, writeQuorum: 1, ackQuorum: 1 });
  });
  after(async () => {
    ledgers.stop();
    await east.stop();
  });

  async function takeOver(shard: number, deltaBytesMax = 300) {
    const { region } = east;
    const put = region.shards.put(String(shard), { broker: 'test' });
    const guard = { key: put.key, revision: (await region.store.transact({ puts: [put] })) ?? assert.fail() };
    const tenure = { region, ledgers, shard, guard, signal: new AbortController().signal };
    const log = await CursorLog.open(tenure, {
      saveClock: atTurnEnd,
      deltaBytesMax,
      limitSheds,
      onFailure: () => undefined,
    });
    const load = async (origin: number) => new TopicCursors(await log.load(origin), log, 'east', () => undefined);
    return { log, load };
  }

  function ack(cursors: TopicCursors, sequence: number) {
    const cursor = cursors.get('s') ?? cursors.create('s', new Map());
    cursor.ack(1, sequence, sequence + 1);
    cursors.changesTo(cursor).ack(1, sequence, sequence + 1);
  }

  function acked(cursors: TopicCursors) {
    const cursor = cursors.get('s');
    return cursor && Array.from({ length: 60 }, (_, at) => at + 1).filter((sequence) => cursor.isAcked(1, sequence));
  }

  it('keeps exactly what was saved, through snapshots, unloads and takeovers', async () => {
    const step = fc.record({
      action: fc.constantFrom('ack', 'ack', 'ack', 'ack', 'ack', 'ack', 'unload', 'unload', 'unsubscribe', 'takeOver'),
      origin: fc.integer({ min: 1, max: 4 }),
      sequence: fc.integer({ min: 1, max: 60 }),
    });
    const property = fc.asyncProperty(fc.array(step, { minLength: 80, maxLength: 80 }), async (steps) => {
      const shard = nextShard++;
      let owner = await takeOver(shard);
      const loaded = new Map<number, TopicCursors>();
      const model = new Map<number, Set<number>>();
      const open = async (origin: number) => {
        const cursors = loaded.get(origin) ?? (await owner.load(origin));
        loaded.set(origin, cursors);
        const expected = model.get(origin);
        assert.deepEqual(acked(cursors), expected && [...expected].sort((one, other) => one - other));
        return cursors;
      };
      for (const { action, origin, sequence } of [...steps, { action: 'takeOver', origin: 1, sequence: 1 }]) {
        const cursors = await open(origin);
        if (action === 'ack') {
          ack(cursors, sequence);
          model.set(origin, (model.get(origin) ?? new Set<number>()).add(sequence));
        } else if (action === 'unsubscribe') {
          cursors.unsubscribe('s', false);
          model.delete(origin);
        } else if (action === 'unload') {
          cursors.release();
          loaded.delete(origin);
        } else {
          owner = await takeOver(shard);
          loaded.clear();
        }
        await owner.log.save();
      }
      for (const origin of [1, 2, 3, 4]) await open(origin);
      await owner.log.close();
      assert.notEqual((await east.region.cursorLogs.get(String(shard)))?.value.snapshotLedgerId, 0);
    });
    await fc.assert(property, { seed: 3, numRuns: 6, endOnFailure: true });
  });

  it('carries small and large topics that no one has loaded from snapshot to snapshot', async () => {
    const rounds = fc.array(fc.uniqueArray(fc.integer({ min: 1, max: 12 }), { minLength: 1, maxLength: 4 }), {
      minLength: 8,
      maxLength: 8,
    });
    const property = fc.asyncProperty(rounds, async (touched) => {
      const shard = nextShard++;
      const model = new Map<number, string[]>();
      const snapshots = new Set<number | undefined>();
      for (const [round, origins] of touched.entries()) {
        const { log, load } = await takeOver(shard, 0);
        for (const origin of origins) {
          const cursors = await load(origin);
          // From a part of an entry to several entries.
          const names = Array.from({ length: origin ** 2 }, (_, at) => `${round} ${at}`.padEnd(200, '.'));
          for (const name of names) cursors.create(name, new Map());
          model.set(origin, [...(model.get(origin) ?? []), ...names]);
        }
        await log.save();
        await log.fold();
        await log.close();
        snapshots.add((await east.region.cursorLogs.get(String(shard)))?.value.snapshotLedgerId);
      }
      assert(snapshots.size >= 3);
      const { log } = await takeOver(shard);
      for (let origin = 1; origin <= 12; origin++)
        assert.deepEqual([...(await log.load(origin)).cursors.keys()].sort(), model.get(origin)?.sort() ?? []);
    });
    await fc.assert(property, { seed: 5, numRuns: 4, endOnFailure: true });
  });

  it('keeps a bounded number of ledgers, however long it runs', async () => {
    const shard = nextShard++;
    for (let round = 0; round < 12; round++) {
      const { log, load } = await takeOver(shard);
      ack(await load(1), round + 1);
      await log.close();
    }
    const referrer = east.region.cursorLogs.key(String(shard));
    const kept = (await east.region.ledgers.list()).filter(({ value }) => value.referrer === referrer);
    assert(kept.length <= 5, `${kept.length} ledgers`);
    assert.equal(acked(await (await takeOver(shard)).load(1))?.length, 12);
  });

  it('folds its deltas for a handover, unless they are few', async () => {
    const shard = nextShard++;
    const { log, load } = await takeOver(shard, 1 << 20);
    const isFolded = async () => {
      await log.save();
      await log.fold();
      return (await east.region.cursorLogs.get(String(shard)))?.value.snapshotLedgerId !== 0;
    };
    ack(await load(1), 7);
    assert.equal(await isFolded(), false);
    for (let origin = 2; origin < 1500; origin++) ack(await load(origin), 9);
    assert.equal(await isFolded(), true);
    const next = await takeOver(shard);
    assert.deepEqual([acked(await next.load(1)), acked(await next.load(1499))], [[7], [9]]);
  });

  describe('with many unloaded topics', () => {
    const snapshotOf = async (shard: number) =>
      (await east.region.cursorLogs.get(String(shard)))?.value.snapshotLedgerId;

    /** In no order of origins. Resolves to the states, by origin. */
    async function useAndUnload({ log, load }: Awaited<ReturnType<typeof takeOver>>, from: number, count: number) {
      const states = new Map<number, unknown>();
      for (let at = from; at < from + count; at++) {
        const cursors = await load(2 ** 52 + ((at * 389) % 1009));
        ack(cursors, (cursors.state.origin % 60) + 1);
        cursors.release();
        log.shedUnloaded(() => true);
        states.set(cursors.state.origin, cursors.state);
      }
      await log.save();
      await shedsEnded();
      return states;
    }

    it('waits for its turn, and gives that up if the shard has begun to leave', async () => {
      const shard = nextShard++;
      const { log, load } = await takeOver(shard, 1 << 20);
      for (let origin = 1; origin <= 200; origin++) {
        const cursors = await load(origin);
        ack(cursors, 1);
        cursors.release();
      }
      await log.save();
      const before = await snapshotOf(shard);
      let isStaying = true;
      void limitSheds(() => (isStaying = false));
      log.shedUnloaded(() => isStaying);
      await shedsEnded();
      assert.equal(await snapshotOf(shard), before);
      log.shedUnloaded(() => true);
      await shedsEnded();
      assert.notEqual(await snapshotOf(shard), before);
    });

    it('lets go of their states, and loses no ack', async () => {
      const shard = nextShard++;
      const owner = await takeOver(shard, 1 << 20);
      const inUse = await owner.load(1);
      const states = await useAndUnload(owner, 0, 400);
      ack(inUse, 5);
      await inUse.save();
      let held = 0;
      for (const [origin, state] of states) if ((await owner.log.load(origin)) === state) held++;
      assert(held <= 128, `${held} states`);
      const { load } = await takeOver(shard);
      for (const origin of states.keys()) assert.deepEqual(acked(await load(origin)), [(origin % 60) + 1]);
      assert.deepEqual(
        [acked(await load(1)), acked(await load(2)), acked(await load(2 ** 53 - 1))],
        [[5], undefined, undefined],
      );
    });

    it('reads a group of a snapshot once for all its topics', async () => {
      const shard = nextShard++;
      const first = await takeOver(shard, 1 << 20);
      const names = Array.from('abcdefg', (letter) => letter.repeat(50));
      for (let origin = 1; origin <= 200; origin++) {
        const cursors = await first.load(origin);
        for (const name of names) cursors.create(name, new Map());
        cursors.release();
      }
      await first.log.save();
      first.log.shedUnloaded(() => true);
      await shedsEnded();
      await first.log.close();
      const { load } = await takeOver(shard);
      const read = mock.method(ledgers, 'read');
      try {
        for (let origin = 1; origin <= 200; origin++)
          assert.deepEqual([...(await load(origin)).state.cursors.keys()], names);
        assert(read.mock.callCount() > 1 && read.mock.callCount() < 40, `${read.mock.callCount()} reads`);
      } finally {
        read.mock.restore();
      }
    });

    it('counts those that the last owner left, and not those in use', async () => {
      const shard = nextShard++;
      const first = await takeOver(shard, 1 << 20);
      for (let origin = 1; origin <= 20; origin++) ack(await first.load(origin), 1);
      await useAndUnload(first, 0, 128);
      await first.log.close();
      const second = await takeOver(shard, 1 << 20);
      assert.equal(await snapshotOf(shard), 0);
      await useAndUnload(second, 128, 1);
      await second.log.close();
      assert.notEqual(await snapshotOf(shard), 0);
    });
  });

  for (const isFull of [false, true]) {
    it(`folds a few dozen KiB of deltas ${isFull ? 'while' : 'only while'} the bookies are full`, async () => {
      const shard = nextShard++;
      const { log, load } = await takeOver(shard, 1 << 20);
      const cursors = await load(1);
      const whyFull = ledgers.whyFull.bind(ledgers);
      if (isFull) ledgers.whyFull = () => new LedgerError('full', 'the disks are full');
      try {
        for (let count = 0; count < 200; count++) cursors.create(String(count).padEnd(200, '-'), new Map());
        await log.close();
      } finally {
        ledgers.whyFull = whyFull;
      }
      assert.equal((await east.region.cursorLogs.get(String(shard)))?.value.snapshotLedgerId !== 0, isFull);
    });
  }

  it('gives an owner that has been replaced no receipt', async () => {
    const shard = nextShard++;
    const old = await takeOver(shard);
    const cursors = await old.load(1);
    ack(cursors, 1);
    await cursors.save();
    const { load } = await takeOver(shard);
    ack(cursors, 2);
    await assert.rejects(cursors.save(), { code: 'fenced' });
    assert.deepEqual(acked(await load(1)), [1]);
  });

  it('tells an owner that has been replaced so, even if it has nothing to save', async () => {
    const shard = nextShard++;
    const cursors = await (await takeOver(shard)).load(1);
    await cursors.confirmOwnership();
    await takeOver(shard);
    await cursors.save();
    await assert.rejects(cursors.confirmOwnership(), { code: 'fenced' });
  });
});
