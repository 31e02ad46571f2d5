import type { SegmentRecord } from '../../proto/generated/geminga/SegmentRecord.js';
import type { Region } from './region.js';
import { stampName } from './stamps.js';
import { commit } from './store.js';
import type { Row } from './table.js';

/** The ledgers that one life of a topic has on the bookies, oldest first. */
export function listSegments(region: Region, origin: number): Promise<Row<SegmentRecord>[]> {
  return region.segments.list(`${stampName(origin)}/`);
}

/** Deletes a segment and its ledger, whose data the bookies then collect. False if the segment has changed. */
export async function dropSegment(region: Region, segment: Row<SegmentRecord>): Promise<boolean> {
  const deletes = [segment.key, region.ledgers.key(stampName(segment.value.ledgerId))];
  return (await commit(region.store, { guards: [segment], deletes })) !== undefined;
}

/** For a deleted topic. It can be repeated, and several may do it at once. */
export async function dropAllSegments(region: Region, origin: number): Promise<void> {
  for (;;) {
    const segments = await listSegments(region, origin);
    if (segments.length === 0) return;
    for (const segment of segments) await dropSegment(region, segment);
  }
}
