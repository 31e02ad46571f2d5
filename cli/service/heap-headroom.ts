import { constants, PerformanceObserver, type NodeGCPerformanceDetail, type PerformanceEntry } from 'node:perf_hooks';
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';

/** V8 counts short-lived buffers against it. With less, those of one busy second set off several full collections. */
export const USUAL_HEADROOM_BYTES = 80 << 20;
/** It uses its buffers again. */
export const BOOKIE_HEADROOM_BYTES = 12 << 20;
/** A full collection costs in proportion to the heap, so a large heap needs them to be rarer. */
const GROWTH_PERCENT_MIN = 50;

type Collection = PerformanceEntry & { detail: NodeGCPerformanceDetail };

function isFull({ detail }: Collection): boolean {
  return detail.kind === constants.NODE_PERFORMANCE_GC_MAJOR;
}

function setGrowth(headroomBytes: number): void {
  const oldSpaces = getHeapSpaceStatistics().filter(({ space_name }) => !space_name.startsWith('new_'));
  const heldBytes = oldSpaces.reduce((total, space) => total + space.space_used_size, 0);
  const percent = Math.max(GROWTH_PERCENT_MIN, Math.round((100 * headroomBytes) / heldBytes));
  setFlagsFromString(`--heap-growing-percent=${percent}`);
}

/**
 * Has about the same amount of garbage gather between full collections, whatever is alive. V8 takes only a share of
 * the heap for that, so the share is worked out anew after each.
 */
export function steadyHeapHeadroom(headroomBytes: number): void {
  setGrowth(headroomBytes);
  new PerformanceObserver((list) => {
    if ((list.getEntries() as Collection[]).some(isFull)) setGrowth(headroomBytes);
  }).observe({ type: 'gc' });
}
