import { crc32c } from '@node-rs/crc32';
import { blockChecksum, blockSize, isFramed, isIntact } from '../../lib/ledger/block.js';
import { readUint53, writeUint53 } from '../../lib/runtime/uint53.js';
import { joinChecksums } from './crc-join.js';
import { DamageError, type Pair, type Side } from './disk.js';

/*
 * The journal is two files, journal/0 and journal/1, overwritten in turn. A generation is what is written between two
 * checkpoints; generation G is in file G mod 2. Numbers are little-endian. The checksums of both kinds of header start
 * from the CRC32C of the folder's id, so that neither another bookie's file nor a message's bytes can pass for one.
 *
 * File header                                   Batch, end to end from byte 20; then zeros or older generations
 *    0  u32  CRC32C of bytes 4 to 20               0  u32  CRC32C of bytes 4 to 36
 *    4  4 B  "GMJF"                                4  4 B  "GMJB"
 *    8  u32  format version                        8  u64  generation
 *   12  u64  generation                           16  u32  sequence number in the generation, from 0
 *                                                 20  u32  offset to which this file was synced before this write
 * Fence record                                    24  u32  offset at which the previous generation ended, all synced
 *    0  u32  0                                    28  u32  size of the records
 *    4  u32  16, a size that no block has         32  u32  CRC32C of the records
 *    8  u64  ledger id                            36       records: blocks (lib/ledger/block.ts) and fences
 *
 * Once a batch is synced, journal/synced is overwritten with a mark: u32 CRC32C of the rest, "GMJM", u64 generation, u32
 * the batch's end. It tells the loss of the last batches from a torn write. It is never synced itself, so after a power
 * cut it may be stale or damaged, and then proves nothing.
 */
export const JOURNAL_FILES: Pair<string> = ['0', '1'];
export const MARK_FILE = 'synced';
export const FILE_HEADER_BYTES = 20;
export const BATCH_HEADER_BYTES = 36;
export const MARK_BYTES = 20;
export const FENCE_BYTES = 16;
const FILE_MAGIC = Buffer.from('GMJF').readUInt32LE();
const BATCH_MAGIC = Buffer.from('GMJB').readUInt32LE();
const MARK_MAGIC = Buffer.from('GMJM').readUInt32LE();
const FORMAT_VERSION = 1;
const JOINED_BYTES_MIN = 8 << 10;

export interface BatchPlace {
  readonly generation: number;
  readonly sequence: number;
  readonly start: number;
  readonly end: number;
  readonly previousEnd: number;
}

export interface JournalRecords {
  readonly generation: number;
  readonly bytes: Buffer;
  /** The offset of each record. */
  readonly records: number[];
}

export interface JournalContents extends JournalRecords {
  /** Where the last whole batch ends. */
  readonly end: number;
  /** Where its batches say that the previous generation ended, or 0 if there are none. */
  readonly previousEnd: number;
}

export const sideOf = (generation: number): Side => (generation % 2) as Side;
export const isFence = (bytes: Buffer, at: number): boolean => blockSize(bytes, at) === FENCE_BYTES;

export function fenceRecord(ledgerId: number): Buffer {
  const record = Buffer.alloc(FENCE_BYTES);
  record.writeUInt32LE(FENCE_BYTES, 4);
  writeUint53(record, 8, ledgerId);
  return record;
}

/** Each block was verified on its way in, so a large one's own checksum can stand for its bytes. */
function checksumOfRecords(records: Buffer): number {
  let checksum = 0;
  let summedEnd = 0;
  for (let at = 0, sizeBytes; at < records.length; at += sizeBytes) {
    sizeBytes = blockSize(records, at);
    if (sizeBytes < JOINED_BYTES_MIN) continue;
    checksum = crc32c(records.subarray(summedEnd, at + 4), checksum);
    checksum = joinChecksums(checksum, blockChecksum(records, at), sizeBytes - 4);
    summedEnd = at + sizeBytes;
  }
  return summedEnd < records.length ? crc32c(records.subarray(summedEnd), checksum) : checksum;
}

export class JournalFormat {
  readonly #seed: number;

  constructor(folderId: string) {
    this.#seed = crc32c(folderId);
  }

  fileHeader(generation: number): Buffer {
    const header = Buffer.alloc(FILE_HEADER_BYTES);
    header.writeUInt32LE(FILE_MAGIC, 4);
    header.writeUInt32LE(FORMAT_VERSION, 8);
    writeUint53(header, 12, generation);
    header.writeUInt32LE(this.#checksum(header, 0, FILE_HEADER_BYTES), 0);
    return header;
  }

  generationOf(bytes: Buffer, side: Side): number {
    if (!this.#isHeader(bytes, 0, FILE_HEADER_BYTES, FILE_MAGIC)) {
      throw new DamageError(`journal/${side} has a damaged header, or is another bookie's`);
    }
    const version = bytes.readUInt32LE(8);
    if (version !== FORMAT_VERSION) throw new Error(`journal/${side} has format ${version}: upgrade Geminga`);
    return readUint53(bytes, 12);
  }

  /** Fills in the header. A batch is written only once all before it are synced, so its start is the synced offset. */
  sealBatch(bytes: Buffer, { generation, sequence, start, end, previousEnd }: BatchPlace): void {
    const records = bytes.subarray(start + BATCH_HEADER_BYTES, end);
    bytes.writeUInt32LE(BATCH_MAGIC, start + 4);
    writeUint53(bytes, start + 8, generation);
    bytes.writeUInt32LE(sequence, start + 16);
    bytes.writeUInt32LE(start, start + 20);
    bytes.writeUInt32LE(previousEnd, start + 24);
    bytes.writeUInt32LE(records.length, start + 28);
    bytes.writeUInt32LE(checksumOfRecords(records), start + 32);
    bytes.writeUInt32LE(this.#checksum(bytes, start, BATCH_HEADER_BYTES), start);
  }

  sealMark(mark: Buffer, { generation, end }: BatchPlace): void {
    mark.writeUInt32LE(MARK_MAGIC, 4);
    writeUint53(mark, 8, generation);
    mark.writeUInt32LE(end, 16);
    mark.writeUInt32LE(this.#checksum(mark, 0, MARK_BYTES), 0);
  }

  parseMark(mark: Buffer): Pick<BatchPlace, 'generation' | 'end'> | undefined {
    const isWhole = this.#isHeader(mark, 0, MARK_BYTES, MARK_MAGIC);
    return isWhole ? { generation: readUint53(mark, 8), end: mark.readUInt32LE(16) } : undefined;
  }

  /** Leaves out a torn tail. Throws if a later batch shows that the damaged bytes had been synced. */
  parse(bytes: Buffer, generation: number): JournalContents {
    const records: number[] = [];
    let end = FILE_HEADER_BYTES;
    let previousEnd = 0;
    for (let sequence = 0; this.#isBatchHeader(bytes, end, generation); sequence++) {
      previousEnd = bytes.readUInt32LE(end + 24);
      const first = end + BATCH_HEADER_BYTES;
      const next = first + bytes.readUInt32LE(end + 28);
      const isWhole = next <= bytes.length && crc32c(bytes.subarray(first, next)) === bytes.readUInt32LE(end + 32);
      if (!isWhole || bytes.readUInt32LE(end + 16) !== sequence) break;
      for (let at = first; at < next; at += blockSize(bytes, at)) records.push(at);
      end = next;
    }
    if (this.#isSyncedPast(bytes, end, generation)) {
      throw new DamageError(`journal/${sideOf(generation)} is damaged in the synced batch at byte ${end}`);
    }
    return { generation, bytes, records, end, previousEnd };
  }

  /** The intact blocks of every batch, of any generation, whose header is whole. */
  salvage(bytes: Buffer): JournalRecords {
    const records: number[] = [];
    let generation = this.#isHeader(bytes, 0, FILE_HEADER_BYTES, FILE_MAGIC) ? readUint53(bytes, 12) : -1;
    for (let found = bytes.indexOf('GMJB', 4); found >= 0; found = bytes.indexOf('GMJB', found + 1)) {
      const start = found - 4;
      if (!this.#isHeader(bytes, start, BATCH_HEADER_BYTES, BATCH_MAGIC)) continue;
      generation = Math.max(generation, readUint53(bytes, start + 8));
      const batch = bytes.subarray(0, start + BATCH_HEADER_BYTES + bytes.readUInt32LE(start + 28));
      for (let at = start + BATCH_HEADER_BYTES; at + FENCE_BYTES <= batch.length; at += blockSize(batch, at)) {
        if (isIntact(batch, at)) records.push(at);
        else if (!isFence(batch, at) && !isFramed(batch, at)) break;
      }
    }
    return { generation, bytes, records };
  }

  #isSyncedPast(bytes: Buffer, offset: number, generation: number): boolean {
    const mark = Buffer.alloc(12);
    mark.writeUInt32LE(BATCH_MAGIC, 0);
    writeUint53(mark, 4, generation);
    for (let found = bytes.indexOf(mark, offset + 4); found >= 0; found = bytes.indexOf(mark, found + 1)) {
      const at = found - 4;
      if (this.#isBatchHeader(bytes, at, generation) && bytes.readUInt32LE(at + 20) > offset) return true;
    }
    return false;
  }

  #isBatchHeader(bytes: Buffer, at: number, generation: number): boolean {
    return this.#isHeader(bytes, at, BATCH_HEADER_BYTES, BATCH_MAGIC) && readUint53(bytes, at + 8) === generation;
  }

  #isHeader(bytes: Buffer, at: number, sizeBytes: number, magic: number): boolean {
    return (
      at + sizeBytes <= bytes.length &&
      bytes.readUInt32LE(at + 4) === magic &&
      bytes.readUInt32LE(at) === this.#checksum(bytes, at, sizeBytes)
    );
  }

  #checksum(bytes: Buffer, at: number, sizeBytes: number): number {
    return crc32c(bytes.subarray(at + 4, at + sizeBytes), this.#seed);
  }
}
