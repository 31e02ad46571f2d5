import type { GapRecord } from '../../proto/generated/geminga/GapRecord.js';
import { isPast, positionFromRecord, positionToRecord, type Position, type Target } from './position.js';

/** Entries that retention has removed. A log's gaps are in order, never touch, and only ever grow. */
export interface Gap {
  readonly start: Position;
  readonly end: Position;
  /** The last ledger that held entries before the end, which the next one names as its predecessor. 0 if none did. */
  readonly lastLedgerId: number;
}

export function gapsFromRecords(records: readonly GapRecord[] = []): Gap[] {
  return records.map((gap) => ({ ...gap, start: positionFromRecord(gap.start), end: positionFromRecord(gap.end) }));
}

export function gapsToRecords(gaps: readonly Gap[]): GapRecord[] {
  return gaps.map((gap) => ({ ...gap, start: positionToRecord(gap.start), end: positionToRecord(gap.end) }));
}

/** Takes gaps in any order, and makes one of those that touch or overlap. */
export function joinGaps(gaps: readonly Gap[]): Gap[] {
  const joined: Gap[] = [];
  for (const gap of gaps.toSorted((one, other) => one.start.offset - other.start.offset)) {
    const last = joined.at(-1);
    if (!last || last.end.offset < gap.start.offset) joined.push(gap);
    else if (last.end.offset < gap.end.offset) joined[joined.length - 1] = { ...gap, start: last.start };
  }
  return joined;
}

/** It rises with every change, so it also tells the later of two lists. */
export function countRemoved(gaps: readonly Gap[]): number {
  return gaps.reduce((count, { start, end }) => count + end.offset - start.offset, 0);
}

export function gapAt(gaps: readonly Gap[], offset: number): Gap | undefined {
  for (const gap of gaps) if (offset < gap.end.offset) return offset < gap.start.offset ? undefined : gap;
  return undefined;
}

export function gapHolding(gaps: readonly Gap[], target: Target): Gap | undefined {
  const gap = gaps.find(({ end }) => isPast(end, target));
  return gap && !isPast(gap.start, target) ? gap : undefined;
}

/** The first offset from this one on that is in no gap. */
export function heldFrom(gaps: readonly Gap[], offset: number): number {
  return gapAt(gaps, offset)?.end.offset ?? offset;
}
