import { listSegments } from '../../../lib/metadata/segments.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import type { Topic } from '../topic/topic.js';

/** About how much of the log lies from the offset on. A ledger's entries, and the archive's, are taken to be of one size. */
export async function logBytesFrom({ tenure: { region }, life, log }: Topic, offset: number): Promise<number> {
  const share = (sizeBytes: number, first: number, end: number): number =>
    end > offset && end > first ? (sizeBytes * (end - Math.max(first, offset))) / (end - first) : 0;
  const rows = await listSegments(region, life.origin);
  const root = (await region.archives.get(stampName(life.origin)))?.value;
  let endOffset = root?.end?.offset ?? 0;
  let bytes = share(root?.sizeBytes ?? 0, 0, endOffset);
  for (const { value } of rows) {
    if (!value.end || value.end.offset <= endOffset) continue;
    endOffset = value.end.offset;
    bytes += share(value.sizeBytes, value.start?.offset ?? 0, endOffset);
  }
  return bytes + share(log.openLedgerBytes, endOffset, log.end.offset);
}
