import type { CursorLogEntry } from '../../../proto/generated/geminga/CursorLogEntry.js';
import type { TopicChange } from '../../../proto/generated/geminga/TopicChange.js';
import { records } from '../../../proto/records.js';
import { blockAround, blockBody, blockLastEntry } from '../../../lib/ledger/block.js';
import type { Ledgers } from '../../../lib/ledger/ledgers.js';
import { estimateIdsBytes } from '../failover/stored-ids.js';
import { estimateRecordBytes } from './cursor.js';

// In a delta or snapshot ledger, each block is one entry: a CursorLogEntry.
const FORMAT_VERSION = 1;
const ENTRY_BYTES_TARGET = 256 << 10;
const READ_BYTES = 1 << 20;

export function encodeEntry(entry: Partial<CursorLogEntry>): Buffer {
  return blockAround(records.CursorLogEntry.serialize({ formatVersion: FORMAT_VERSION, ...entry }));
}

export function estimateChangeBytes(change: TopicChange): number {
  const marks = [...(change.checkpoint?.producers ?? []), ...(change.checkpoint?.admission?.sequences ?? [])];
  const spanCount = change.checkpoint?.twins?.origins.reduce((count, { spans }) => count + spans.length, 0) ?? 0;
  return (
    40 * (spanCount + (change.twins?.runs.length ?? 0)) +
    change.cursors.reduce((bytes, record) => bytes + estimateRecordBytes(record), 16) +
    change.forgottenCursors.reduce((bytes, name) => bytes + name.length, 0) +
    (change.checkpoint?.delays?.table?.rows.length ?? 0) +
    (change.ids ? estimateIdsBytes(change.ids) : 0) +
    marks.reduce((bytes, mark) => bytes + 32 + mark.name.length, 0)
  );
}

/** Packs changes, in order, into as few blocks as hold them. */
export function encodeChanges(changes: readonly TopicChange[]): Buffer[] {
  const blocks: Buffer[] = [];
  let first = 0;
  let bytes = 0;
  changes.forEach((change, index) => {
    bytes += estimateChangeBytes(change);
    if (bytes < ENTRY_BYTES_TARGET && index < changes.length - 1) return;
    blocks.push(encodeEntry({ changes: changes.slice(first, index + 1) }));
    first = index + 1;
    bytes = 0;
  });
  return blocks;
}

export async function* readEntries(
  ledgers: Ledgers,
  ledgerId: number,
  from: number,
  lastEntry: number,
): AsyncGenerator<CursorLogEntry> {
  for (let firstEntry = from; firstEntry <= lastEntry;) {
    for (const block of await ledgers.read(ledgerId, { firstEntry, lastEntry, bytesMax: READ_BYTES })) {
      const entry = records.CursorLogEntry.deserialize(blockBody(block));
      if (entry.formatVersion !== FORMAT_VERSION) {
        throw new Error(`cursor ledger ${ledgerId} has format ${entry.formatVersion}: upgrade Geminga`);
      }
      yield entry;
      firstEntry = blockLastEntry(block) + 1;
    }
  }
}
