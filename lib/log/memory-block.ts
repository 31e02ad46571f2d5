import { sealBlock } from '../ledger/block.js';
import { entryBatchSize, entryOriginTime, entryPayload, entryPublishTime, type NewEntry } from './entry.js';
import type { Position } from './position.js';
import { encodeTopicBlock, TopicBlock } from './topic-block.js';

/** A sealed block that has no place in a ledger. Its messages' ids bear the stamp. */
export function memoryBlock(
  { stamp, origin }: Pick<TopicBlock, 'stamp' | 'origin'>,
  start: Position,
  entries: readonly NewEntry[],
): TopicBlock {
  const bytes = encodeTopicBlock(start, origin, entries);
  sealBlock(bytes, {
    ledgerId: stamp,
    firstEntry: 0,
    entryCount: entries.length,
    lastAddConfirmed: -1,
    ledgerBytes: 0,
  });
  return new TopicBlock(bytes);
}

/** An entry as it would be put in another block. It shares the block's bytes. */
export function entryOf(block: TopicBlock, offset: number): NewEntry {
  const [bytes, at] = [block.bytes, block.entryAt(offset)];
  return {
    payload: entryPayload(bytes, at),
    batchSize: entryBatchSize(bytes, at),
    originTime: entryOriginTime(bytes, at),
    publishTime: entryPublishTime(bytes, at),
  };
}
