import { crc32c } from '@node-rs/crc32';
import { readUint53, writeUint53 } from '../../lib/runtime/uint53.js';
import { IndexDamageError, type KeyRange } from './disk.js';
import { Ledger } from './ledger.js';

/*
 * The index is a LevelDB in index/. Keys are big-endian and values little-endian. Every value starts with a u32, the
 * CRC32C of its key and the rest of the value.
 *
 * "c"                               the checkpoint: u32 format version, u64 first journal generation that it does not
 *                                   cover, u64 highest ledger id ever collected plus 1, u32 sum of the checksums of
 *                                   all ledger records, u64 highest revision seen of the metadata store
 * "r"                               u64 revision of the bookie's last report in that store; missing before the first
 * "l", u64 ledger                   a ledger: u32 flags (1 fenced, 2 doubted, 4 kept), i32 last add confirmed, u32 run
 *                                   count, the runs (u32 first entry, u32 last entry), then to the end its shares of
 *                                   entry logs (u64 log id, u32 bytes)
 * "x", u64 ledger, u32 last entry   an extent: u32 first entry, u64 log id, u32 offset, u32 size
 */
const FORMAT_VERSION = 1;
const LEDGER_TAG = 0x6c;
const EXTENT_TAG = 0x78;
const FENCED = 1;
const DOUBTED = 2;
const KEPT = 4;
const WORD = 2 ** 32;

export const ENTRY_MAX = WORD - 1;
export const CHECKPOINT_KEY = Buffer.from('c');
export const REPORT_KEY = Buffer.from('r');
export const LEDGER_KEYS: KeyRange = { gte: ledgerKey(0), lte: ledgerKey(Number.MAX_SAFE_INTEGER) };

export interface Checkpoint {
  readonly generation: number;
  readonly collectedBelow: number;
  /** LevelDB can drop damaged records without a word. This sum shows it. */
  readonly ledgersChecksum: number;
  readonly storeRevision: number;
}

/** Consecutive blocks of one ledger, end to end in one entry log. */
export interface Extent {
  readonly firstEntry: number;
  readonly lastEntry: number;
  readonly logId: number;
  readonly offset: number;
  readonly sizeBytes: number;
}

export const checksumOf = (value: Buffer): number => value.readUInt32LE(0);

function seal(key: Buffer, value: Buffer): Buffer {
  value.writeUInt32LE(crc32c(value.subarray(4), crc32c(key)), 0);
  return value;
}

function verify(key: Buffer, value: Buffer): void {
  if (value.length < 4 || checksumOf(value) !== crc32c(value.subarray(4), crc32c(key))) {
    throw new IndexDamageError(`the index is damaged at key ${key.toString('hex')}`);
  }
}

function keyOf(tag: number, ledgerId: number, sizeBytes: number): Buffer {
  const key = Buffer.allocUnsafe(sizeBytes);
  key[0] = tag;
  key.writeUInt32BE(Math.floor(ledgerId / WORD), 1);
  key.writeUInt32BE(ledgerId >>> 0, 5);
  return key;
}

export function ledgerKey(ledgerId: number): Buffer {
  return keyOf(LEDGER_TAG, ledgerId, 9);
}

export function extentKey(ledgerId: number, lastEntry: number): Buffer {
  const key = keyOf(EXTENT_TAG, ledgerId, 13);
  key.writeUInt32BE(lastEntry, 9);
  return key;
}

/** The ledger's extents that end at or after the entry. */
export function extentKeys(ledgerId: number, fromEntry = 0): KeyRange {
  return { gte: extentKey(ledgerId, fromEntry), lte: extentKey(ledgerId, ENTRY_MAX) };
}

export function encodeCheckpoint(checkpoint: Checkpoint): Buffer {
  const value = Buffer.allocUnsafe(36);
  value.writeUInt32LE(FORMAT_VERSION, 4);
  writeUint53(value, 8, checkpoint.generation);
  writeUint53(value, 16, checkpoint.collectedBelow);
  value.writeUInt32LE(checkpoint.ledgersChecksum, 24);
  writeUint53(value, 28, checkpoint.storeRevision);
  return seal(CHECKPOINT_KEY, value);
}

export function decodeCheckpoint(value: Buffer): Checkpoint {
  verify(CHECKPOINT_KEY, value);
  const version = value.readUInt32LE(4);
  if (version !== FORMAT_VERSION) throw new Error(`the index has format ${version}: upgrade Geminga`);
  return {
    generation: readUint53(value, 8),
    collectedBelow: readUint53(value, 16),
    ledgersChecksum: value.readUInt32LE(24),
    storeRevision: readUint53(value, 28),
  };
}

export function encodeReport(revision: number): Buffer {
  const value = Buffer.allocUnsafe(12);
  writeUint53(value, 4, revision);
  return seal(REPORT_KEY, value);
}

export function decodeReport(value: Buffer): number {
  verify(REPORT_KEY, value);
  return readUint53(value, 4);
}

export function encodeLedger(key: Buffer, ledger: Ledger): Buffer {
  const { runs, shares } = ledger;
  const value = Buffer.allocUnsafe(16 + runs.length * 8 + shares.length * 12);
  value.writeUInt32LE(
    (ledger.isFenced ? FENCED : 0) | (ledger.isDoubted ? DOUBTED : 0) | (ledger.isKept ? KEPT : 0),
    4,
  );
  value.writeInt32LE(ledger.lastAddConfirmed, 8);
  let at = value.writeUInt32LE(runs.length, 12);
  for (const { first, last } of runs) at = value.writeUInt32LE(last, value.writeUInt32LE(first, at));
  for (const { logId, sizeBytes } of shares) {
    writeUint53(value, at, logId);
    at = value.writeUInt32LE(sizeBytes, at + 8);
  }
  return seal(key, value);
}

export function decodeLedger(key: Buffer, value: Buffer): Ledger {
  verify(key, value);
  const flags = value.readUInt32LE(4);
  const ledger = new Ledger(key.readUInt32BE(1) * WORD + key.readUInt32BE(5), (flags & DOUBTED) !== 0);
  ledger.isFenced = (flags & FENCED) !== 0;
  ledger.isKept = (flags & KEPT) !== 0;
  ledger.lastAddConfirmed = value.readInt32LE(8);
  ledger.recordChecksum = checksumOf(value);
  const sharesAt = 16 + value.readUInt32LE(12) * 8;
  for (let at = 16; at < sharesAt; at += 8) ledger.hold(value.readUInt32LE(at), value.readUInt32LE(at + 4));
  for (let at = sharesAt; at < value.length; at += 12)
    ledger.addShare(readUint53(value, at), value.readUInt32LE(at + 8));
  return ledger;
}

export function encodeExtent(key: Buffer, extent: Extent): Buffer {
  const value = Buffer.allocUnsafe(24);
  value.writeUInt32LE(extent.firstEntry, 4);
  writeUint53(value, 8, extent.logId);
  value.writeUInt32LE(extent.offset, 16);
  value.writeUInt32LE(extent.sizeBytes, 20);
  return seal(key, value);
}

export function decodeExtent(key: Buffer, value: Buffer): Extent {
  verify(key, value);
  return {
    firstEntry: value.readUInt32LE(4),
    lastEntry: key.readUInt32BE(9),
    logId: readUint53(value, 8),
    offset: value.readUInt32LE(16),
    sizeBytes: value.readUInt32LE(20),
  };
}
