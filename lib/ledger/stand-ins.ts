import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import type { StandIn } from '../../proto/generated/geminga/StandIn.js';
import { BLOCK_HEADER_BYTES, sealBlock } from './block.js';
import type { ReadRange } from './ledgers.js';

export function findStandIn({ standIns }: LedgerRecord, entry: number): StandIn | undefined {
  return standIns.find(({ firstEntry, entryCount }) => firstEntry <= entry && entry < firstEntry + entryCount);
}

/** The block that is read in place of a lost entry, if the entry is one. */
export function standInAt(ledgerId: number, record: LedgerRecord, entry: number): Buffer | undefined {
  const standIn = findStandIn(record, entry);
  if (!standIn) return undefined;
  const { firstEntry, entryCount, head, zeroBytes } = standIn;
  const block = Buffer.alloc(BLOCK_HEADER_BYTES + head.length + zeroBytes);
  head.copy(block, BLOCK_HEADER_BYTES);
  sealBlock(block, { ledgerId, firstEntry, entryCount, lastAddConfirmed: firstEntry - 1, ledgerBytes: 0 });
  return block;
}

/** The part of the range before any lost entry. */
export function untilStandIn({ standIns }: LedgerRecord, range: ReadRange): ReadRange {
  const next = standIns.find(({ firstEntry }) => firstEntry > range.firstEntry);
  return next ? { ...range, lastEntry: Math.min(range.lastEntry, next.firstEntry - 1) } : range;
}
