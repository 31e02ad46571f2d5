import type { Subscription } from '../topic/subscription.js';
import type { Topic } from '../topic/topic.js';
import { expireBefore, watchCursor } from './expiry.js';
import { entriesIn, type Extent } from './extents.js';

/** Eviction leaves this much of the limit, so that it need not run again at the next send. */
const SHARE_LEFT = 0.9;

/**
 * Each unacknowledged entry counts as the average of its segment, so a hole counts as one entry. Entries in none of the
 * extents count as `otherEntryBytes`.
 */
export function backlogBytes(subscription: Subscription, extents: readonly Extent[], otherEntryBytes = 0): number {
  let uncounted = subscription.backlog;
  let bytes = 0;
  // Most backlogs are at the end.
  for (let index = extents.length - 1, extent; uncounted > 0 && (extent = extents[index]); index--) {
    const entries = subscription.cursor.backlog(extent.end.vector, extent.start.vector);
    bytes += (entries * extent.sizeBytes) / entriesIn(extent);
    uncounted -= entries;
  }
  return Math.round(bytes + uncounted * otherEntryBytes);
}

/** Gives up the oldest entries of a backlog that is over the limit. */
export async function evictBySize(
  topic: Topic,
  subscription: Subscription,
  extents: readonly Extent[],
  limitBytes: number,
): Promise<void> {
  if (backlogBytes(subscription, extents) <= limitBytes) return;
  const isUnmoved = watchCursor(topic, subscription);
  const { cursor } = subscription;
  let roomBytes = limitBytes * SHARE_LEFT;
  for (const extent of extents.toReversed()) {
    const { start, end } = extent;
    const entryBytes = extent.sizeBytes / entriesIn(extent);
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
    await expireBefore(topic, subscription, keptFrom, isUnmoved);
    return;
  }
}
