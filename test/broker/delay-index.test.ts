import assert from 'node:assert/strict';
import { syncBuiltinESMExports } from 'node:module';
import { mock } from 'node:test';
import fc from 'fast-check';
import { Cursor, FIRST_EPOCH } from '../../services/broker/cursors/cursor.js';
import { DELAY_LIMITS } from '../../services/broker/delay/delay-budget.js';
import { chooseMerge } from '../../services/broker/delay/merge-choice.js';
import type { DueEntry, DueStream } from '../../services/broker/dispatch/sources.js';
import { DelayRig, ORIGINS, type LoggedEntry } from './delay-rig.js';

const HOUR_MS = 3_600_000;
const TINY = {
  checkpointRowsMax: 3,
  tableRowsMax: 6,
  unsavedLogBytesMax: 3000,
  brokerTableRowsMax: 100,
  rowsAPage: 3,
  streamBytesMax: 1500,
  brokerStreamBytesMax: 3000,
};

/** Dispatch at its plainest. It goes on only when it is woken, or told that the log has grown. */
class Follower {
  readonly cursor = new Cursor('s', FIRST_EPOCH, new Map());
  /** Since it last began. */
  received: number[] = [];
  blocksWalked = 0;
  isStalled = false;
  #stream: DueStream | undefined;
  #offset = 0;
  #isSkipping = false;

  constructor(
    private readonly rig: DelayRig,
    private readonly acks: (offset: number) => boolean = () => true,
  ) {}

  begin() {
    this.end();
    [this.received, this.#offset, this.#isSkipping, this.blocksWalked] = [[], 0, false, 0];
    this.#stream = this.rig.delays.follow(this, this.dispatch);
    this.dispatch();
    return this;
  }

  end() {
    this.#stream?.close();
    this.#stream = undefined;
  }

  /** The entries that are due and held, and that it has neither been sent nor acknowledged. */
  get owed() {
    const received = new Set(this.received);
    return [...this.rig.entries.entries()].flatMap(([offset, { origin, sequence, dueMs }]) => {
      const isOwed = offset >= this.rig.heldFromOffset && dueMs <= Date.now() && !this.cursor.isAcked(origin, sequence);
      return this.#stream && isOwed && !received.has(offset) ? [offset] : [];
    });
  }

  readonly dispatch = () => {
    const stream = this.#stream;
    if (!stream || this.isStalled) return;
    for (let due: DueEntry | undefined; (due = stream.peek());) {
      const { origin, sequence }: LoggedEntry = this.rig.entries[due.offset] ?? assert.fail();
      assert.deepEqual([due.block.origin, due.block.sequenceAt(due.offset), due.block.stamp], [origin, sequence, 7]);
      this.#deliver(due.offset);
      stream.advance();
    }
    if (this.#isSkipping || this.#offset >= this.rig.entries.length) return;
    this.#isSkipping = true;
    void Promise.resolve(stream.skip(Math.max(this.#offset, this.rig.heldFromOffset))).then((next) => {
      if (stream !== this.#stream) return;
      const endOffset = this.rig.entries[next]?.block.endOffset ?? next;
      if (endOffset > next) this.blocksWalked++;
      for (this.#offset = next; this.#offset < endOffset; this.#offset++) {
        const { dueMs } = this.rig.entries[this.#offset] ?? assert.fail();
        if (dueMs === 0 || !stream.defers(this.#offset, dueMs)) this.#deliver(this.#offset);
      }
      this.#isSkipping = false;
      this.dispatch();
    });
  };

  #deliver(offset: number) {
    const { origin, sequence, dueMs } = this.rig.entries[offset] ?? assert.fail();
    if (this.cursor.isAcked(origin, sequence)) return;
    this.received.push(offset);
    if (dueMs > Date.now()) this.rig.warnings.push(`early: ${offset}`);
    if (this.acks(offset)) this.cursor.ack(origin, sequence, sequence + 1);
  }
}

const delay = fc.oneof(
  fc.constant(0),
  fc.nat(5).map((hours) => hours * HOUR_MS),
  fc.nat(2000),
  fc.nat(40 * HOUR_MS),
);
const step = fc.oneof(
  { weight: 8, arbitrary: fc.record({ append: fc.array(delay, { minLength: 1, maxLength: 12 }), origin: fc.nat(1) }) },
  { weight: 3, arbitrary: fc.record({ waitMs: fc.oneof(fc.nat(2000), fc.nat(6 * HOUR_MS)) }) },
  { weight: 3, arbitrary: fc.record({ follower: fc.nat(2), does: fc.constantFrom('begin', 'begin', 'end', 'stall') }) },
  {
    weight: 5,
    arbitrary: fc.record({ topic: fc.constantFrom('sweep', 'sweep', 'checkpoint', 'check', 'kill', 'unload') }),
  },
  { weight: 1, arbitrary: fc.record({ fault: fc.constantFrom('lose', 'blank', 'full', 'trim'), pick: fc.nat(100) }) },
);

describe('the index of delayed entries', () => {
  beforeEach(() => {
    mock.timers.enable({ apis: ['setTimeout', 'Date'], now: 1e12 });
    syncBuiltinESMExports();
  });

  afterEach(() => {
    mock.timers.reset();
    syncBuiltinESMExports();
  });

  async function started(limits = DELAY_LIMITS, tickMs = 0) {
    const rig = new DelayRig(limits, tickMs);
    await rig.takeOver();
    return rig;
  }

  async function waitFor(rig: DelayRig, timeMs: number) {
    mock.timers.tick(timeMs);
    await rig.settle();
  }

  it('gives each entry once and never early, through merges, stalls, takeovers and lost annexes', async () => {
    const steps = fc.array(fc.tuple(step, fc.nat(4)), { maxLength: 90, size: 'max' });
    const property = fc.asyncProperty(steps, fc.boolean(), async (plan, hasTwoOrigins) => {
      const rig = await started(TINY);
      const followers = [1, 2, 100].map((every) => new Follower(rig, (offset) => offset % every === 0));
      const checkOnce = () => {
        for (const { received } of followers) assert.equal(new Set(received).size, received.length);
      };
      const checkAll = async () => {
        rig.failsWrites = false;
        for (const follower of followers) follower.isStalled = false;
        for (const follower of followers) follower.dispatch();
        // Time is let pass only for the pauses after failures, so an entry that waits for a lost alarm still shows.
        for (let tries = 0; tries < 30 && followers.some(({ owed }) => owed.length > 0); tries++) {
          rig.delays.sweep();
          await waitFor(rig, tries === 0 ? 0 : 500);
        }
        assert.deepEqual(
          followers.flatMap(({ owed }) => owed),
          [],
        );
      };
      for (const [action, turns] of plan) {
        checkOnce();
        if ('append' in action) {
          rig.append(action.append, ORIGINS[hasTwoOrigins ? action.origin : 0]);
          for (const follower of followers) follower.dispatch();
        } else if ('waitMs' in action) {
          mock.timers.tick(action.waitMs);
        } else if ('follower' in action) {
          const follower = followers[action.follower] ?? assert.fail();
          if (action.does === 'stall') follower.isStalled = true;
          else follower[action.does]();
        } else if ('fault' in action) {
          const [annex, bodies] = [...rig.annexes][action.pick % rig.annexes.size] ?? [];
          if (action.fault === 'full') rig.failsWrites = true;
          else if (action.fault === 'trim')
            rig.heldFromOffset = rig.entries[rig.heldFromOffset]?.block.endOffset ?? rig.heldFromOffset;
          else if (action.fault === 'lose' && annex) rig.annexes.delete(annex);
          else if (bodies) bodies[action.pick % bodies.length] = Buffer.alloc(0);
        } else if (action.topic === 'sweep') {
          rig.delays.sweep();
        } else if (action.topic === 'checkpoint') {
          rig.checkpoint();
        } else if (action.topic === 'check') {
          await checkAll();
        } else {
          for (const follower of followers) follower.end();
          if (action.topic === 'unload') await rig.delays.close().then(rig.checkpoint.bind(rig));
          await rig.takeOver();
          followers[turns]?.begin();
        }
        for (let turn = 0; turn < turns * turns; turn++) await new Promise(setImmediate);
      }
      await checkAll();
      followers[2]?.begin();
      mock.timers.tick(41 * HOUR_MS);
      await checkAll();
      checkOnce();
      assert.deepEqual(
        rig.warnings.filter((warning) => !/rebuilding|full|deleted|lost/.test(warning)),
        [],
      );
      for (const follower of followers) follower.end();
      await rig.settle();
      rig.delays.sweep();
      await rig.settle();
      assert.deepEqual([rig.delays.checkpoint(), rig.budget.streamBytes, rig.budget.largeTableRows], [null, 0, 0]);
      assert.equal(rig.annexes.size, 0);
    });
    await fc.assert(property, { seed: 5, numRuns: 100 });
  });

  for (const origins of [1, 2]) {
    it(`reads only the ends of a log of ${origins} origins in which pending and acknowledged entries alternate`, async () => {
      const rig = await started({ ...DELAY_LIMITS, tableRowsMax: 500, rowsAPage: 64 });
      const follower = new Follower(rig).begin();
      for (let block = 0; block < 50; block++) {
        rig.append(
          Array.from({ length: 200 }, (_, at) => (at % 2) * (HOUR_MS + 1000 * at + block)),
          ORIGINS[block % origins],
        );
        follower.dispatch();
        await rig.settle();
      }
      assert.equal(follower.received.length, 5000);
      assert(rig.annexes.size <= 3);
      rig.checkpoint();
      rig.entriesRead = 0;
      await rig.takeOver();
      rig.append([0]);
      follower.begin();
      await rig.settle();
      assert.deepEqual([follower.received, follower.blocksWalked, rig.entriesRead], [[10_000], 2, 0]);
      assert.equal(await rig.delays.countPending(), 5000);
      await waitFor(rig, HOUR_MS + 3010);
      assert.equal(follower.received.length, 1 + 50 + 11);
      assert.equal(await rig.delays.countPending(), 5000 - 50 - 11);
    });
  }

  it('loses nothing for a subscription that begins at any moment while due rows are being dropped', async () => {
    for (let turns = 0, isOver = false; !isOver; turns++) {
      const rig = await started(TINY);
      rig.append([1, 1, 1, 1, 1, 1, HOUR_MS, HOUR_MS]);
      await rig.settle();
      // This leaves the old run's marks in the cache.
      const earlier = new Follower(rig).begin();
      await rig.settle();
      earlier.end();
      mock.timers.tick(1);
      rig.delays.sweep();
      for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate);
      isOver = !rig.delays.isBusy;
      const [eager, stalled] = [new Follower(rig).begin(), new Follower(rig)];
      stalled.isStalled = true;
      stalled.begin();
      await rig.settle();
      stalled.isStalled = false;
      stalled.dispatch();
      await rig.settle();
      await waitFor(rig, 1000);
      for (const { received } of [eager, stalled]) assert.deepEqual(received.toSorted(), [0, 1, 2, 3, 4, 5]);
    }
  });

  it('keeps a handful in the checkpoint, with no annex and nothing to read again', async () => {
    const rig = await started();
    rig.append([0, 3 * HOUR_MS, HOUR_MS, 0, 2 * HOUR_MS]);
    await rig.delays.close();
    rig.checkpoint();
    await rig.takeOver();
    assert.deepEqual([rig.annexes.size, rig.entriesRead], [0, 0]);
    const follower = new Follower(rig).begin();
    await rig.settle();
    await waitFor(rig, 3 * HOUR_MS);
    assert.deepEqual(follower.received, [0, 3, 2, 4, 1]);
  });

  it('looks for due entries at most once a tick', async () => {
    const rig = await started(DELAY_LIMITS, 1000);
    const follower = new Follower(rig).begin();
    rig.append([100, 300, 200, 1101]);
    for (const [waitMs, received] of [
      [99, []],
      [1, [0]],
      [999, [0]],
      [1, [0, 2, 1]],
      [1000, [0, 2, 1, 3]],
    ] as const) {
      await waitFor(rig, waitMs);
      assert.deepEqual(follower.received, received);
    }
  });

  it('goes on, and repeats nothing, after a clock that was far ahead has been put right', async () => {
    const rig = await started();
    const follower = new Follower(rig, () => false).begin();
    const rightMs = Date.now();
    rig.append([HOUR_MS, 100 * HOUR_MS]);
    await waitFor(rig, 50 * HOUR_MS);
    mock.timers.setTime(rightMs);
    rig.append([1000, 2 * HOUR_MS]);
    for (const [waitMs, received] of [
      [999, [0]],
      [1, [0, 2]],
      [2 * HOUR_MS, [0, 2, 3]],
      [98 * HOUR_MS, [0, 2, 3, 1]],
    ] as const) {
      await waitFor(rig, waitMs);
      assert.deepEqual(follower.received, received);
    }
  });

  it("rebuilds a run that cannot be read, though retention has removed the log's end", async () => {
    const rig = await started(TINY);
    rig.append(Array<number>(6).fill(HOUR_MS));
    rig.append([0]);
    await rig.settle();
    rig.heldEndOffset = 6;
    assert.equal(rig.annexes.size, 1);
    for (const annex of rig.annexes.keys()) rig.unreadable.add(annex);
    const follower = new Follower(rig).begin();
    await waitFor(rig, HOUR_MS);
    for (let tries = 0; tries < 30; tries++) await waitFor(rig, 10_000);
    assert.deepEqual(
      follower.received.filter((offset) => offset < 6),
      [0, 1, 2, 3, 4, 5],
    );
  });

  it('holds a bounded table while no run can be written, and catches up from the log', async () => {
    const rig = await started({ ...DELAY_LIMITS, checkpointRowsMax: 10, brokerTableRowsMax: 50 });
    rig.failsWrites = true;
    for (let block = 0; block < 100; block++) rig.append(Array<number>(10).fill(HOUR_MS));
    await rig.settle();
    const heldRows = rig.budget.largeTableRows;
    assert.equal(heldRows, 200);
    rig.failsWrites = false;
    rig.delays.sweep();
    await rig.settle();
    assert(rig.budget.largeTableRows <= 50);
    assert.equal(await rig.delays.countPending(), 1000);
  });

  it('keeps its runs few, and writes each row only a few times, whatever their sizes', () => {
    fc.assert(
      fc.property(fc.array(fc.constantFrom(1, 30, 300, 1000), { minLength: 1, maxLength: 9 }), (sizes) => {
        const runs: { rowCount: number; quarterMs: number; lastMs: number }[] = [];
        let [added, written] = [0, 0];
        for (let flush = 0; flush < 400; flush++) {
          const run = { rowCount: sizes[flush % sizes.length] ?? 0, quarterMs: 1, lastMs: 1 };
          added += run.rowCount;
          runs.push(run);
          for (let places; (places = chooseMerge(runs, 1000, 0));) {
            const rowCount = runs.slice(...places).reduce((total, part) => total + part.rowCount, 0);
            runs.splice(places[0], places[1] - places[0], { ...run, rowCount });
            written += rowCount;
          }
          assert(runs.length <= 24);
        }
        // A run of less than a table is rewritten with each flush.
        assert(written <= 4 * added + 400 * 1000);
      }),
      { seed: 6, numRuns: 30 },
    );
  });
});
