import assert from 'node:assert/strict';
import fc from 'fast-check';
import { standInAt } from '../../lib/ledger/stand-ins.js';
import type { Position } from '../../lib/log/position.js';
import { TopicBlock } from '../../lib/log/topic-block.js';
import { positionAfter, voidRuns } from '../../lib/log/void-runs.js';
import { records } from '../../proto/records.js';

describe('the void entries for a gap', () => {
  it('lead from the position before it to the one after, even if it is split between two ledgers', () => {
    const counts = fc.array(fc.oneof(fc.nat(3), fc.nat(70_000)), { minLength: 1, maxLength: 3 });
    fc.assert(
      fc.property(counts, fc.nat(1000), fc.nat(1000), fc.nat(), (byOrigin, batched, laterMs, split) => {
        const from: Position = { offset: 9, messages: 12, time: 500, vector: new Map([[2, 9]]) };
        const passed = byOrigin.reduce((at, count, index) => (count ? positionAfter(at, 3 - index, count) : at), from);
        const total = passed.offset - from.offset;
        fc.pre(total > 0);
        const to = { ...passed, messages: passed.messages + batched, time: from.time + laterMs };
        let at = from;
        for (const entryCount of [split % total, total - (split % total)]) {
          const { standIns, end } = voidRuns(at, to, 1, entryCount);
          const record = records.LedgerRecord.deserialize(records.LedgerRecord.serialize({ standIns }));
          for (let entry = 1; entry <= entryCount;) {
            const block = new TopicBlock(standInAt(7, record, entry) ?? assert.fail());
            assert.deepEqual(block.start, at);
            assert(block.isVoidAt(block.firstOffset) && block.isVoidAt(block.endOffset - 1));
            entry += block.endOffset - block.firstOffset;
            at = block.end;
          }
          assert.deepEqual(at, end);
        }
        assert.deepEqual(at, to);
      }),
    );
  });
});
