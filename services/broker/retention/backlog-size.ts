import type { Policies } from '../../../lib/metadata/policies.js';
import type { Subscription } from '../topic/subscription.js';
import type { Topic } from '../topic/topic.js';
import { confirmPolicies } from './confirm-policies.js';
import { expireBefore, watchCursor } from './expiry.js';
import { entriesIn } from './extents.js';
import type { Piece } from './size-marks.js';

/** Eviction leaves this much of the limit, so that it need not run again at the next send. */
const SHARE_LEFT = 0.9;

/**
 * Each unacknowledged entry counts as the average of its piece, so a hole counts as one entry. Entries in none of the
 * pieces count as `otherEntryBytes`.
 */
export function backlogBytes(subscription: Subscription, pieces: readonly Piece[], otherEntryBytes = 0): number {
  let uncounted = subscription.backlog;
  let bytes = 0;
  // Most backlogs are at the end.
  for (let index = pieces.length - 1, piece; uncounted > 0 && (piece = pieces[index]); index--) {
    const entries = subscription.cursor.backlog(piece.end.vector, piece.start.vector);
    bytes += (entries * piece.sizeBytes) / entriesIn(piece);
    uncounted -= entries;
  }
  return Math.round(bytes + uncounted * otherEntryBytes);
}

/** Gives up the oldest entries of a backlog that is over the limit. */
export async function evictBySize(
  topic: Topic,
  subscription: Subscription,
  pieces: readonly Piece[],
  policies: Policies,
): Promise<void> {
  const limitBytes = policies.sizeQuota.limit;
  if (backlogBytes(subscription, pieces) <= limitBytes) return;
  const isUnmoved = watchCursor(topic, subscription);
  const { cursor } = subscription;
  let roomBytes = limitBytes * SHARE_LEFT;
  for (const piece of pieces.toReversed()) {
    const { start, end } = piece;
    const entryBytes = piece.sizeBytes / entriesIn(piece);
    const bytes = cursor.backlog(end.vector, start.vector) * entryBytes;
    if (bytes <= roomBytes) {
      roomBytes -= bytes;
      continue;
    }
    let keptFrom = end.offset;
    for (let low = start.offset; low < keptFrom;) {
      const middle = Math.floor((low + keptFrom) / 2);
      if (cursor.backlog(end.vector, await topic.reader.vectorAt(middle)) * entryBytes <= roomBytes) keptFrom = middle;
      else low = middle + 1;
    }
    await confirmPolicies(topic, policies);
    await expireBefore(topic, subscription, keptFrom, isUnmoved);
    return;
  }
}
