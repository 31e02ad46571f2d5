import type { AnnexRecord } from '../../../proto/generated/geminga/AnnexRecord.js';
import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import type { SegmentRecord } from '../../../proto/generated/geminga/SegmentRecord.js';
import type { Region } from '../../../lib/metadata/region.js';
import type { Row } from '../../../lib/metadata/table.js';
import type { LedgerReport } from '../admin/storage-reports.js';

export type LedgerUse =
  | { readonly kind: 'topic'; readonly segment: Row<SegmentRecord> }
  | { readonly kind: 'annex'; readonly annex: Row<AnnexRecord> }
  | { readonly kind: 'cursors'; readonly shard: number };

/** Undefined if the ledger has just been deleted. */
export async function useOf(region: Region, { referrer }: LedgerRecord): Promise<LedgerUse | undefined> {
  const { cursorLogs, segments, annexes } = region;
  if (referrer.startsWith(cursorLogs.prefix)) {
    return { kind: 'cursors', shard: Number(referrer.slice(cursorLogs.prefix.length)) };
  }
  if (referrer.startsWith(annexes.prefix)) {
    const annex = await annexes.get(referrer.slice(annexes.prefix.length));
    return annex && { kind: 'annex', annex };
  }
  const segment = await segments.get(referrer.slice(segments.prefix.length));
  return segment && { kind: 'topic', segment };
}

export function describeLedger(ledgerId: number, use: LedgerUse): LedgerReport {
  if (use.kind === 'annex') return { ledgerId, topic: use.annex.value.topic, annex: use.annex.value.kind };
  return { ledgerId, ...(use.kind === 'topic' ? { topic: use.segment.value.topic } : { shard: use.shard }) };
}
