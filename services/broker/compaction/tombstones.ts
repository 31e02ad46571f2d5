import { LOG_START } from '../../../lib/log/position.js';
import { sequenceIn } from '../../../lib/log/vector.js';
import { Cursor } from '../cursors/cursor.js';
import type { Topic } from '../topic/topic.js';
import type { FoldPlan } from './fold.js';
import type { Summary } from './summary.js';

/** Covers a reader that is between two connections, and an older value that is on its way from another region. */
export const TOMBSTONE_GRACE_MS = 24 * 3_600_000;

type Aging = Pick<Summary, 'agedOffset' | 'agedSinceMs'>;

/** Whether it starts where the log does, and has acknowledged nothing. */
export function isUntouched(cursor: Cursor, { vector }: Topic['reader']): boolean {
  const untouched = new Cursor(cursor.name, cursor.epoch, LOG_START.vector);
  untouched.twins = cursor.twins;
  return (
    cursor.backlog(vector) === untouched.backlog(vector) &&
    cursor.toRecords().every(({ batches }) => batches.length === 0)
  );
}

/** Whether every subscription that may have seen an earlier value has come past an entry. */
function passedByAll({ subscriptions, reader }: Topic): FoldPlan['mayForget'] {
  const passed = new Map(reader.vector);
  let passedOffset = Infinity;
  for (const { cursor, group, isDurable } of subscriptions.all) {
    if (!isDurable) {
      // Not every reader acknowledges.
      if (group?.active?.identity.readsCompacted) passedOffset = Math.min(passedOffset, group.dispatcher.neededFrom);
    } else if (group || !isUntouched(cursor, reader)) {
      for (const [origin, sequence] of cursor.ackedRuns(reader.vector, LOG_START.vector))
        passed.set(origin, Math.min(sequence, sequenceIn(passed, origin)));
    }
  }
  return (block, offset) => offset < passedOffset && block.sequenceAt(offset) <= sequenceIn(passed, block.origin);
}

/** Which tombstones the next view can do without, and the aging to store in it, given where it ends. */
export function ageTombstones(
  topic: Topic,
  previous: Aging | undefined,
  nowMs: number,
): { mayForget: FoldPlan['mayForget']; agingAt: (endOffset: number) => Aging } {
  const restart = (agedOffset: number): Aging => ({ agedOffset, agedSinceMs: nowMs });
  if (!previous || !topic.feeds.all.every((feed) => feed.isConnected))
    return { mayForget: () => false, agingAt: restart };
  const { agedOffset, agedSinceMs } = previous;
  if (nowMs - agedSinceMs < TOMBSTONE_GRACE_MS)
    return { mayForget: () => false, agingAt: () => ({ agedOffset, agedSinceMs }) };
  const isPassed = passedByAll(topic);
  return { mayForget: (block, offset) => offset < agedOffset && isPassed(block, offset), agingAt: restart };
}
