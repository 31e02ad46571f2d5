import assert from 'node:assert/strict';
import fc from 'fast-check';
import { mergeSettings, settingValue } from '../../lib/metadata/settings.js';

const field = fc.record(
  {
    name: fc.constantFrom('partitions', 'offloadDeletionLagMs'),
    json: fc.nat(12).map(String),
    timeMs: fc.nat(2),
    region: fc.constantFrom('east', 'west'),
  },
  { noNullPrototype: true },
);
const setting = fc.record({
  fields: fc.uniqueArray(field, { selector: ({ name }) => name, maxLength: 2 }),
  audience: fc.subarray(['east', 'west']),
});

describe('shared settings', () => {
  it('merge to the same record in any order, however often', () => {
    const property = fc.property(setting, setting, setting, (one, two, three) => {
      const merged = mergeSettings(mergeSettings(one, two), three);
      assert.deepEqual(mergeSettings(two, mergeSettings(three, one)), merged);
      assert.deepEqual(mergeSettings(merged, one), merged);
    });
    fc.assert(property, { seed: 8, numRuns: 1000 });
  });

  it('take the later write of a field, but never fewer partitions', () => {
    const written = (timeMs: number, json: string) => ({
      fields: ['partitions', 'offloadDeletionLagMs'].map((name) => ({ name, json, timeMs, region: 'east' })),
      audience: [],
    });
    const merged = mergeSettings(written(1, '10'), written(2, '9'));
    assert.deepEqual(settingValue('partitioned', merged), { offloadDeletionLagMs: 9, partitions: 10 });
  });
});
