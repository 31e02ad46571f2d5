import type { CursorRecord } from '../../../proto/generated/geminga/CursorRecord.js';
import type { TopicCursors } from '../cursors/topic-cursors.js';

/*
 * A deleted subscription leaves a tombstone, whose epoch is the time of the deletion. After a week it no longer counts
 * between regions. It is kept a day longer, so that no peer still heeds its own when a namesake starts from the first epoch.
 */
const DAY_MS = 24 * 60 * 60_000;
const HEEDED_MS = 7 * DAY_MS;
const KEPT_MS = HEEDED_MS + DAY_MS;
const TOMBSTONES_MAX = 10_000;

const hasLapsed = (deletedAtMs: number): boolean => Date.now() - deletedAtMs > HEEDED_MS;

/** Says whether a peer's record is to be merged, and clears a lapsed tombstone out of its way. */
export function makeWayFor(record: CursorRecord, cursors: TopicCursors): boolean {
  if (record.unsubscribed) return !hasLapsed(record.epochCounter);
  const ours = cursors.state.cursors.get(record.name);
  if (ours?.unsubscribed && hasLapsed(ours.epoch.counter)) cursors.unsubscribe(record.name, false);
  return true;
}

export function forgetOldTombstones(cursors: TopicCursors, nowMs: number): void {
  const tombstones = [...cursors.state.cursors.values()].filter((cursor) => cursor.unsubscribed);
  tombstones.sort((one, other) => other.epoch.counter - one.epoch.counter);
  tombstones.forEach(({ name, epoch }, newerCount) => {
    if (newerCount >= TOMBSTONES_MAX || nowMs - epoch.counter > KEPT_MS) cursors.unsubscribe(name, false);
  });
}
