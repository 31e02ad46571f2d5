import assert from 'node:assert';
import type { StandIn } from '../../proto/generated/geminga/StandIn.js';
import { blockBody } from '../ledger/block.js';
import { ENTRY_HEADER_BYTES } from './entry.js';
import type { Position } from './position.js';
import { encodeTopicBlock } from './topic-block.js';
import { sequenceIn } from './vector.js';

/** Keeps a block under 1 MiB. */
const RUN_ENTRIES_MAX = 32_768;
const BATCH_SIZE_MAX = 2 ** 32 - 1;

/** Where the log would be after this many more entries of one origin, about which nothing else is known. */
export function positionAfter(from: Position, origin: number, entryCount: number): Position {
  const vector = new Map(from.vector).set(origin, sequenceIn(from.vector, origin) + entryCount);
  return { offset: from.offset + entryCount, messages: from.messages + entryCount, time: from.time, vector };
}

/**
 * Blocks of void entries that lead from one position towards another, for `entryCount` entries of the way. The first
 * entry accounts for the lost batches' further messages and latest publish time, so that no search falls between two
 * blocks. The other entries are all zeros.
 */
export function voidRuns(
  from: Position,
  towards: Position,
  firstEntry: number,
  entryCount: number,
): { standIns: StandIn[]; end: Position } {
  const standIns: StandIn[] = [];
  const endOffset = from.offset + entryCount;
  let at = from;
  for (const [origin, lastSequence] of [...towards.vector].sort(([one], [other]) => one - other)) {
    for (;;) {
      const count = Math.min(lastSequence - sequenceIn(at.vector, origin), endOffset - at.offset, RUN_ENTRIES_MAX);
      if (count <= 0) break;
      const surplus = Math.min(towards.messages - at.messages - (towards.offset - at.offset), BATCH_SIZE_MAX - 1);
      const batchSize = surplus > 0 ? surplus + 1 : 0;
      const first = { payload: Buffer.alloc(0), batchSize, originTime: 0, publishTime: towards.time };
      standIns.push({
        firstEntry: firstEntry + at.offset - from.offset,
        entryCount: count,
        head: blockBody(encodeTopicBlock(at, origin, [first])),
        zeroBytes: (count - 1) * ENTRY_HEADER_BYTES,
      });
      at = { ...positionAfter(at, origin, count), messages: at.messages + count + surplus, time: towards.time };
    }
  }
  assert.equal(at.offset, endOffset, 'the positions around lost entries account for them');
  return { standIns, end: at };
}
