import type { PositionRecord } from '../../proto/generated/geminga/PositionRecord.js';
import { isPast, positionFromRecord, type Target } from '../log/position.js';

/** The index of the first item whose position is past the target, or else the number of items. */
export function firstPast<Item>(
  items: readonly Item[],
  positionOf: (item: Item) => PositionRecord | null,
  target: Target,
): number {
  let low = 0;
  for (let high = items.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (isPast(positionFromRecord(positionOf(items[middle] as Item)), target)) high = middle;
    else low = middle + 1;
  }
  return low;
}
