import type { ArchiveRoot } from '../../proto/generated/geminga/ArchiveRoot.js';
import type { SegmentRecord } from '../../proto/generated/geminga/SegmentRecord.js';
import type { Region } from './region.js';
import { stampName } from './stamps.js';
import { commit } from './store.js';
import type { Row } from './table.js';

export const EMPTY_ROOT: ArchiveRoot = {
  end: null,
  lastLedgerId: 0,
  sizeBytes: 0,
  segmentCount: 0,
  page: '',
  gaps: [],
  topic: '',
  prunedEntries: 0,
};

/** The ledgers that one life of a topic has on the bookies, oldest first. */
export function listSegments(region: Region, origin: number): Promise<Row<SegmentRecord>[]> {
  return region.segments.list(`${stampName(origin)}/`);
}

/** Deletes a segment or an annex, and its ledger, whose data the bookies then collect. False if it has changed. */
export async function dropSegment(region: Region, segment: Row<{ ledgerId: number }>): Promise<boolean> {
  const deletes = [segment.key, region.ledgers.key(stampName(segment.value.ledgerId))];
  return (await commit(region.store, { guards: [segment], deletes })) !== undefined;
}

/** For a deleted topic. It can be repeated, and several may do it at once. */
export async function dropAllSegments(region: Region, origin: number): Promise<void> {
  for (;;) {
    const lists = await Promise.all([listSegments(region, origin), region.annexes.list(`${stampName(origin)}/`)]);
    const segments = lists.flat();
    if (segments.length === 0) return;
    for (const segment of segments) await dropSegment(region, segment);
  }
}
