import assert from 'node:assert/strict';
import fc from 'fast-check';
import {
  listSchemas,
  mergeHistories,
  NO_SCHEMAS,
  withAllDeleted,
  withSchema,
} from '../../lib/metadata/schema-history.js';

const entry = (version: number, region: string, timeMs: number) => ({ version, region, timeMs, sizeBytes: 1 });

describe("a topic's history of schemas", () => {
  it('comes out the same in every region, whatever the clocks and the order of arrival', () => {
    const region = fc.nat(2);
    const step = fc.record({
      kind: fc.constantFrom('add', 'delete', 'hear'),
      region,
      other: region,
      number: fc.nat(5),
    });
    fc.assert(
      fc.property(fc.array(step, { maxLength: 30 }), (steps) => {
        const histories = [NO_SCHEMAS, NO_SCHEMAS, NO_SCHEMAS];
        for (const { kind, region, other, number } of steps) {
          const history = histories[region] ?? assert.fail();
          if (kind === 'hear') histories[region] = mergeHistories(history, histories[other] ?? assert.fail());
          else if (kind === 'delete') histories[region] = withAllDeleted(history);
          else histories[region] = withSchema(history, entry(number, `r${region}`, 1 + other));
        }
        const merged = histories.reduce(mergeHistories);
        assert.deepEqual(histories.reduceRight(mergeHistories), merged);
        for (const history of histories) assert.deepEqual(mergeHistories(merged, history), merged);
      }),
      { seed: 1, numRuns: 500 },
    );
  });

  it('loses to a deletion only what the deleter had seen, and takes a deleted schema again', () => {
    const shared = withSchema(NO_SCHEMAS, entry(1, 'east', 900));
    const merged = mergeHistories(withAllDeleted(shared), withSchema(shared, entry(2, 'west', 5)));
    const again = mergeHistories(shared, withSchema(merged, entry(1, 'east', 5)));
    assert.deepEqual(
      listSchemas(again).map(({ version }) => version),
      [2, 1],
    );
  });
});
