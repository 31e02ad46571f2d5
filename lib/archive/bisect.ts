import type { PositionRecord } from '../../proto/generated/geminga/PositionRecord.js';
import { isPast, positionFromRecord, type Target } from '../log/position.js';
import { bisect } from '../runtime/bisect.js';

/** The index of the first item whose position is past the target, or else the number of items. */
export function firstPast<Item>(
  items: readonly Item[],
  positionOf: (item: Item) => PositionRecord | null,
  target: Target,
): number {
  return bisect(items.length, (index) => isPast(positionFromRecord(positionOf(items[index] as Item)), target));
}
