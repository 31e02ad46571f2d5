import assert from 'node:assert/strict';
import fc from 'fast-check';
import { gapAt, joinGaps, type Gap } from '../../lib/log/gaps.js';
import { positionToRecord } from '../../lib/log/position.js';
import { stampAt } from '../../lib/metadata/stamps.js';
import type { Offloaders } from '../../services/broker/log/offloaders.js';
import type { TopicLog } from '../../services/broker/log/topic-log.js';
import { coarsen, Extents, type Extent } from '../../services/broker/retention/extents.js';
import { GAPS_MAX, planTrim } from '../../services/broker/retention/trim-plan.js';

const MEGABYTE = 1 << 20;
const at = (offset: number) => ({ offset, messages: offset, time: 0, vector: new Map([[1, offset]]) });

/** One entry each, and one a minute. */
function extentsOf(megabytes: number[]): Extent[] {
  return megabytes.map((size, index) => {
    const bounds = { start: at(index), end: at(index + 1), ledgerId: index + 1, writtenAtMs: index * 60_000 };
    return { ...bounds, sizeBytes: size * MEGABYTE, segmentCount: 1, isSealed: true };
  });
}

describe('the plan for a trim', () => {
  const limit = fc.integer({ min: -1, max: 30 });

  it('removes exactly what is past a limit and not needed, and nothing more until it is due', () => {
    const segments = fc.array(fc.record({ size: fc.integer({ min: 1, max: 5 }), isNeeded: fc.boolean() }));
    const property = fc.property(segments, limit, limit, fc.nat(40), (log, minutes, megabytes, nowMinutes) => {
      const extents = extentsOf(log.map(({ size }) => size));
      const neededUntilMs = ({ start }: Extent) => (log[start.offset]?.isNeeded ? Infinity : 0);
      const facts = { extents, gaps: [], retention: { minutes, megabytes }, keptMsMin: 0, neededUntilMs };
      const { removed, dueAtMs } = planTrim({ ...facts, nowMs: nowMinutes * 60_000 });
      log.forEach(({ isNeeded }, index) => {
        const after = log.slice(index + 1).reduce((sum, { size }) => sum + size, 0);
        const isOld = minutes >= 0 && index + minutes <= nowMinutes;
        const isSurplus = megabytes >= 0 && after >= megabytes && index <= nowMinutes;
        assert.equal(gapAt(removed, index) !== undefined, !isNeeded && (isOld || isSurplus));
      });
      assert(dueAtMs > nowMinutes * 60_000);
      assert.deepEqual(planTrim({ ...facts, nowMs: Math.min(dueAtMs - 1, 1e12) }).removed, removed);
    });
    fc.assert(property, { seed: 5, numRuns: 500 });
  });

  it('is not held up by a segment that was written while the clock was far ahead', () => {
    const extents = extentsOf([1, 1, 1]).map((one, index) => (index === 0 ? { ...one, writtenAtMs: 1e12 } : one));
    const facts = { extents, gaps: [], keptMsMin: 0, nowMs: 1e9, neededUntilMs: () => 0 };
    const { removed } = planTrim({ ...facts, retention: { minutes: 1, megabytes: -1 } });
    assert.deepEqual(removed, [{ start: at(1), end: at(3), lastLedgerId: 3 }]);
  });

  it("dates a segment of an older manifest before the next ledger, whatever its producer's clock said", async () => {
    const createdMs = [Date.now() - 9e6, Date.now() - 6e6, Date.now() - 3e6];
    const listed = createdMs.map((timeMs, index) => ({
      ledgerId: stampAt(timeMs),
      startOffset: index,
      end: positionToRecord({ ...at(index + 1), time: 1e15 }),
      sizeBytes: 1,
      writtenAtMs: 0,
    }));
    const log = { end: at(3), segments: { all: [], gaps: [], lastStamp: listed[2]?.ledgerId } } as unknown as TopicLog;
    const offloaders = { listSegments: () => Promise.resolve(listed) } as unknown as Offloaders;
    const times = (await new Extents({ topic: 't', origin: 1 }, log, offloaders).learn()).map((one) => one.writtenAtMs);
    assert.deepEqual(times.slice(0, 2), createdMs.slice(1));
    assert((times[2] ?? Infinity) <= Date.now());
  });

  it('makes no more gaps than its limit, and still widens and joins them there', () => {
    const all = extentsOf(Array<number>(2 * GAPS_MAX + 20).fill(1));
    let gaps: Gap[] = [];
    const trim = (isNeeded: (offset: number) => boolean) => {
      const extents = all.filter(({ start }) => !gapAt(gaps, start.offset));
      const neededUntilMs = ({ start }: Extent) => (isNeeded(start.offset) ? Infinity : 0);
      const retention = { minutes: 0, megabytes: 0 };
      gaps = joinGaps([
        ...gaps,
        ...planTrim({ extents, gaps, retention, keptMsMin: 0, nowMs: 1e12, neededUntilMs }).removed,
      ]);
      return [gaps.length, gaps.at(-1)?.end.offset];
    };
    assert.deepEqual(
      trim((offset) => offset % 2 === 1),
      [GAPS_MAX, 2 * GAPS_MAX - 1],
    );
    assert.deepEqual(
      trim((offset) => offset % 2 === 1 && offset > 1),
      [GAPS_MAX, 2 * GAPS_MAX + 1],
    );
    assert.deepEqual(
      trim(() => false),
      [1, all.length],
    );
  });

  it('is made from a bounded list, which loses no bytes and bridges no gap', () => {
    const extents = extentsOf(Array<number>(1000).fill(1)).filter(({ start }) => start.offset !== 500);
    const joined = coarsen(extents, 100);
    assert(joined.length < 50);
    assert(
      joined.every(
        ({ start, end, sizeBytes, ledgerId }) =>
          sizeBytes === (end.offset - start.offset) * MEGABYTE && ledgerId === end.offset,
      ),
    );
    assert.equal(
      joined.reduce((count, { segmentCount }) => count + segmentCount, 0),
      999,
    );
  });
});
