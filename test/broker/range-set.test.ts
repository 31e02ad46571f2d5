import assert from 'node:assert/strict';
import fc from 'fast-check';
import { PackedRanges } from '../../services/broker/cursors/packed-ranges.js';
import { boundsOf, RangeSet } from '../../services/broker/cursors/range-set.js';

function check(set: RangeSet, model: Set<number>, limit: number) {
  const ranges = [...set.ranges()];
  assert.deepEqual(
    ranges.flatMap(([start, end]) => Array.from({ length: end - start }, (_, index) => start + index)),
    [...model].sort((one, other) => one - other),
  );
  assert(ranges.every(([start, end], index) => start < end && start > (ranges[index - 1]?.[1] ?? -1)));
  assert.equal(set.size, model.size);
  assert.equal(set.first, ranges[0]?.[0]);
  for (let value = limit, missing = limit; value >= 0; value--) {
    if (!model.has(value)) missing = value;
    assert.equal(set.has(value), model.has(value));
    assert.equal(set.firstMissing(value), missing);
  }
  assert.equal(set.countIn(100, 2000), [...model].filter((value) => value >= 100 && value < 2000).length);
}

/** Lengths of ranges and of holes in turn, mostly short, so that pages take both packed forms. */
const lengths = fc
  .constantFrom(1, 3, 40, 300)
  .chain((max) => fc.array(fc.integer({ min: 1, max }), { minLength: 2, maxLength: 120, size: 'max' }));

function boundsFrom(start: number, steps: number[]): number[] {
  let bound = start;
  return steps.slice(steps.length % 2).map((step) => (bound += step));
}

/** Every page is packed, and has been through its stored form. */
function packedSet(bounds: number[]): RangeSet {
  const set = new RangeSet();
  for (let at = 0; at < bounds.length; at += 22) {
    const { start, bytes } = PackedRanges.of(bounds.slice(at, at + 22));
    set.addPage(new PackedRanges(start, bytes));
  }
  return set;
}

describe('a range set', () => {
  it('reads and changes packed pages as it does open ones', () => {
    const step = fc.record({ adds: fc.boolean(), start: fc.nat(2500), length: fc.nat(200) });
    fc.assert(
      fc.property(lengths, fc.array(step, { maxLength: 6 }), (steps, changes) => {
        const bounds = boundsFrom(0, steps);
        const set = packedSet(bounds);
        assert.deepEqual(set.pages.flatMap(boundsOf), bounds);
        const model = new Set(set.values());
        for (const { adds, start, length } of changes) {
          set[adds ? 'add' : 'remove'](start, start + length);
          for (let value = start; value < start + length; value++) model[adds ? 'add' : 'delete'](value);
        }
        check(set, model, Math.max(2800, bounds.at(-1) ?? 0));
      }),
      { seed: 3, numRuns: 100 },
    );
  });

  it('finds the first number that two sets both lack, however far they alternate', () => {
    fc.assert(
      fc.property(fc.constantFrom(0, 2 ** 40 + 3), lengths, fc.nat(), (start, steps, pick) => {
        const bounds = boundsFrom(start, Array.from({ length: 30 }, () => steps).flat());
        const [one, other] = [packedSet(bounds), packedSet(bounds.slice(1, -1))];
        const [first = 0, end = 0] = [bounds[0], bounds.at(-1)];
        assert.equal(one.firstMissingFromBoth(other, first), end);
        const hole = first + (pick % (end - first));
        for (const set of [one, other]) set.remove(hole);
        assert.equal(one.firstMissingFromBoth(other, first), hole);
        assert.equal(other.firstMissingFromBoth(one, hole + 1), end);
      }),
      { seed: 4, numRuns: 100 },
    );
  });

  it('keeps nearly all of a million holes packed, and fills them in any order', () => {
    const set = new RangeSet();
    const count = 1_000_003;
    for (let index = 0; index <= count; index++) set.add(2 * index);
    const filled = Array.from({ length: 5000 }, (_, index) => 2 * ((index * 7919) % count) + 1);
    for (const hole of filled) assert.equal(set.add(hole), 1);
    assert(set.pages.filter((page) => Array.isArray(page)).length <= 20);
    assert(filled.every((hole) => set.firstMissing(hole) > hole + 1));
    assert.equal(set.size, count + 1 + filled.length);
    for (const end of [5000, 1_900_000]) {
      assert.equal(set.countIn(1000, end), (end - 1000) / 2 + filled.filter((at) => at > 1000 && at < end).length);
    }
  });

  it('agrees with a plain set, across pages', () => {
    const length = fc.oneof({ weight: 30, arbitrary: fc.nat(3) }, { weight: 1, arbitrary: fc.nat(6000) });
    const step = fc.record({ adds: fc.boolean(), start: fc.nat(16_000), length });
    fc.assert(
      fc.property(fc.boolean(), fc.array(step, { maxLength: 400, size: 'max' }), (startsCombed, steps) => {
        const [set, model] = [new RangeSet(), new Set<number>()];
        for (let value = 0; startsCombed && value < 16_000; value += 4) {
          set.add(value, value + 3);
          for (const member of [value, value + 1, value + 2]) model.add(member);
        }
        for (const { adds, start, length } of steps) {
          const sizeBefore = model.size;
          for (let value = start; value < start + length; value++) model[adds ? 'add' : 'delete'](value);
          assert.equal(set[adds ? 'add' : 'remove'](start, start + length), Math.abs(model.size - sizeBefore));
        }
        check(set, model, 22_400);
      }),
      { seed: 1, numRuns: 30 },
    );
  });

  it('closes up into one range when every hole is filled, in any order', () => {
    const set = new RangeSet();
    const count = 100_003;
    for (let index = 0; index < count; index++) set.add((index * 7919) % count);
    assert.deepEqual([...set.ranges()], [[0, count]]);
  });
});
