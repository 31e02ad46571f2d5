import assert from 'node:assert/strict';
import fc from 'fast-check';
import type { SettingRecord } from '../../proto/generated/geminga/SettingRecord.js';
import { mergeFieldsAt, mergeSettings, TOMBSTONE_GRACE_MS } from '../../lib/metadata/setting-record.js';
import { settingValue } from '../../lib/metadata/settings.js';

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

describe('a merge of settings', () => {
  const at = (timeMs: number, values: object, region = 'east') =>
    mergeFieldsAt({ fields: [], audience: [] }, values, region, timeMs);
  const bothWays = (one: SettingRecord, other: SettingRecord) => {
    assert.deepEqual(mergeSettings(one, other), mergeSettings(other, one));
    return settingValue('namespaces', mergeSettings(one, other));
  };

  it('lets a partition count start again from less once it has been deleted', () => {
    const again = mergeSettings(at(2, { cleared: true, deleted: true }), at(3, { deleted: false, partitions: 2 }));
    assert.deepEqual(bothWays(at(1, { deleted: false, partitions: 8 }), again), { partitions: 2 });
  });

  it("joins the regions that two defaults allow, and takes a real write's as they are", () => {
    const stale = at(0, { allowedClusters: ['east', 'west'] }, 'west');
    const allowedClusters = ['east', 'north', 'west'];
    assert.deepEqual(bothWays(stale, at(0, { allowedClusters })), { allowedClusters });
    assert.deepEqual(bothWays(stale, at(1, { allowedClusters: ['east'] })), { allowedClusters: ['east'] });
  });

  it('gives a new setting nothing of a tombstone that comes after it had been removed', () => {
    const tombstone = at(1, { deleted: true, messageTtlSeconds: 5 });
    assert.deepEqual(bothWays(tombstone, at(2 * TOMBSTONE_GRACE_MS, { deleted: false })), {});
  });
});
