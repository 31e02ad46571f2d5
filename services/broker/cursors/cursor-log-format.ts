import assert from 'node:assert';
import type { CursorLogEntry } from '../../../proto/generated/geminga/CursorLogEntry.js';
import type { TopicChange } from '../../../proto/generated/geminga/TopicChange.js';
import { records } from '../../../proto/records.js';
import { blockAround, blockBody, blockLastEntry } from '../../../lib/ledger/block.js';
import type { Ledgers } from '../../../lib/ledger/ledgers.js';
import { DELIMITED, FieldReader, tag, VARINT } from '../../../lib/wire/field-reader.js';
import { estimateIdsBytes } from '../failover/stored-ids.js';
import { estimateRecordBytes } from './cursor.js';

// In a delta or snapshot ledger, each block is one entry: a CursorLogEntry.
const FORMAT_VERSION = 1;
const ENTRY_BYTES_TARGET = 256 << 10;
const READ_BYTES = 1 << 20;
const VERSION_TAG = tag(1, VARINT);
const CHANGE_TAG = tag(2, DELIMITED);
const ORIGIN_TAG = tag(1, VARINT);

export function encodeEntry(entry: Partial<CursorLogEntry>): Buffer {
  return blockAround(records.CursorLogEntry.serialize({ formatVersion: FORMAT_VERSION, ...entry }));
}

function estimateChangeBytes(change: TopicChange): number {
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

/** A change as a field of an entry. Fields can be joined into other entries, and are never decoded for that. */
export interface PackedChange {
  readonly origin: number;
  readonly field: Buffer;
}

export function packChange(change: TopicChange): PackedChange {
  return { origin: change.origin, field: records.CursorLogEntry.serialize({ changes: [change] }) };
}

export function unpackChange(field: Buffer): TopicChange {
  return records.CursorLogEntry.deserialize(field).changes[0] ?? assert.fail('the field holds no change');
}

export function joinChanges(changes: readonly PackedChange[]): Buffer {
  const version = records.CursorLogEntry.serialize({ formatVersion: FORMAT_VERSION });
  return blockAround(Buffer.concat([version, ...changes.map(({ field }) => field)]));
}

function checkVersion(ledgerId: number, version: number): void {
  if (version !== FORMAT_VERSION) throw new Error(`cursor ledger ${ledgerId} has format ${version}: upgrade Geminga`);
}

/** 0 if the rest of the message lacks the field. */
function numberIn(reader: FieldReader, wanted: number): number {
  while (reader.at < reader.end) {
    const fieldTag = reader.number();
    if (fieldTag === wanted) return reader.number();
    reader.skip(fieldTag);
  }
  return 0;
}

async function* readBodies(
  ledgers: Ledgers,
  ledgerId: number,
  from: number,
  lastEntry: number,
): AsyncGenerator<Buffer> {
  for (let firstEntry = from; firstEntry <= lastEntry;) {
    for (const block of await ledgers.read(ledgerId, { firstEntry, lastEntry, bytesMax: READ_BYTES })) {
      yield blockBody(block);
      firstEntry = blockLastEntry(block) + 1;
    }
  }
}

export async function* readEntries(
  ledgers: Ledgers,
  ledgerId: number,
  from: number,
  lastEntry: number,
): AsyncGenerator<CursorLogEntry> {
  for await (const body of readBodies(ledgers, ledgerId, from, lastEntry)) {
    const entry = records.CursorLogEntry.deserialize(body);
    checkVersion(ledgerId, entry.formatVersion);
    yield entry;
  }
}

/** The changes of each entry. */
export async function* readPacked(
  ledgers: Ledgers,
  ledgerId: number,
  from: number,
  lastEntry: number,
): AsyncGenerator<PackedChange[]> {
  const [entry, change] = [new FieldReader(), new FieldReader()];
  for await (const body of readBodies(ledgers, ledgerId, from, lastEntry)) {
    checkVersion(ledgerId, numberIn(entry.reset(body, 0, body.length), VERSION_TAG));
    const changes: PackedChange[] = [];
    for (entry.at = 0; entry.at < entry.end;) {
      const start = entry.at;
      const fieldTag = entry.number();
      if (fieldTag !== CHANGE_TAG) {
        entry.skip(fieldTag);
        continue;
      }
      const end = entry.delimitedEnd();
      changes.push({
        origin: numberIn(change.reset(body, entry.at, end), ORIGIN_TAG),
        field: body.subarray(start, end),
      });
      entry.at = end;
    }
    yield changes;
  }
}
