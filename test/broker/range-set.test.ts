import assert from 'node:assert/strict';
import fc from 'fast-check';
import { RangeSet } from '../../services/broker/cursors/range-set.js';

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

describe('a range set', () => {
  it('agrees with a plain set, across pages', () => {
    const length = fc.oneof({ weight: 30, arbitrary: fc.nat(3) }, { weight: 1, arbitrary: fc.nat(1500) });
    const step = fc.record({ adds: fc.boolean(), start: fc.nat(4000), length });
    fc.assert(
      fc.property(fc.boolean(), fc.array(step, { maxLength: 400, size: 'max' }), (startsCombed, steps) => {
        const [set, model] = [new RangeSet(), new Set<number>()];
        for (let value = 0; startsCombed && value < 4000; value += 4) {
          set.add(value, value + 3);
          for (const member of [value, value + 1, value + 2]) model.add(member);
        }
        for (const { adds, start, length } of steps) {
          const sizeBefore = model.size;
          for (let value = start; value < start + length; value++) model[adds ? 'add' : 'delete'](value);
          assert.equal(set[adds ? 'add' : 'remove'](start, start + length), Math.abs(model.size - sizeBefore));
        }
        check(set, model, 5600);
      }),
      { seed: 1, numRuns: 60 },
    );
  });

  it('closes up into one range when every hole is filled, in any order', () => {
    const set = new RangeSet();
    const count = 100_003;
    for (let index = 0; index < count; index++) set.add((index * 7919) % count);
    assert.deepEqual([...set.ranges()], [[0, count]]);
  });
});
