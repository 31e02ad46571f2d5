import { crc32c } from '@node-rs/crc32';
import { readUint53, writeUint53 } from '../runtime/uint53.js';

/*
 * A block is consecutive entries of one ledger. It is the same bytes on the wire, in a journal, in an entry log and in
 * the bucket. Numbers are little-endian.
 *
 *    0  u32  CRC32C of everything after it      20  u32  entry count
 *    4  u32  size, with this header             24  i32  last add confirmed when the block was first sent
 *    8  u64  ledger id                          28  u16  format version
 *   16  u32  first entry                        30  u16  flags: 1 if it may use a read-only bookie's reserve
 *                                               32  u64  size of the ledger's blocks up to and including this one
 *   40       body, which only its writer and readers interpret
 */
export const BLOCK_HEADER_BYTES = 40;
/** Room for the largest message, which gets a block to itself. */
export const BLOCK_BYTES_MAX = 6 << 20;
const FORMAT_VERSION = 1;
const MAY_USE_RESERVE = 1;

export interface BlockHeader {
  readonly ledgerId: number;
  readonly firstEntry: number;
  readonly entryCount: number;
  readonly lastAddConfirmed: number;
  readonly ledgerBytes: number;
  readonly mayUseReserve?: boolean;
}

export class DamagedBlockError extends Error {
  override readonly name = 'DamagedBlockError';
}

// Each takes the block's place in `bytes`, so that a frame is walked with no allocation.
export const blockChecksum = (bytes: Buffer, at = 0): number => bytes.readUInt32LE(at);
export const blockSize = (bytes: Buffer, at = 0): number => bytes.readUInt32LE(at + 4);
export const blockLedgerId = (bytes: Buffer, at = 0): number => readUint53(bytes, at + 8);
export const blockFirstEntry = (bytes: Buffer, at = 0): number => bytes.readUInt32LE(at + 16);
export const blockEntryCount = (bytes: Buffer, at = 0): number => bytes.readUInt32LE(at + 20);
export const blockLastEntry = (bytes: Buffer, at = 0): number =>
  blockFirstEntry(bytes, at) + blockEntryCount(bytes, at) - 1;
export const blockLastAddConfirmed = (bytes: Buffer, at = 0): number => bytes.readInt32LE(at + 24);
export const blockMayUseReserve = (bytes: Buffer, at = 0): boolean =>
  (bytes.readUInt16LE(at + 30) & MAY_USE_RESERVE) !== 0;
export const blockLedgerBytes = (bytes: Buffer, at = 0): number => readUint53(bytes, at + 32);
export const blockBody = (block: Buffer): Buffer => block.subarray(BLOCK_HEADER_BYTES);

/** A copy of the body, behind room for the header. */
export function blockAround(body: Buffer): Buffer {
  const block = Buffer.allocUnsafe(BLOCK_HEADER_BYTES + body.length);
  body.copy(block, BLOCK_HEADER_BYTES);
  return block;
}

/** Fills in the header. From here on the block never changes. */
export function sealBlock(block: Buffer, header: BlockHeader): void {
  block.writeUInt32LE(block.length, 4);
  writeUint53(block, 8, header.ledgerId);
  block.writeUInt32LE(header.firstEntry, 16);
  block.writeUInt32LE(header.entryCount, 20);
  block.writeInt32LE(header.lastAddConfirmed, 24);
  block.writeUInt16LE(FORMAT_VERSION, 28);
  block.writeUInt16LE(header.mayUseReserve ? MAY_USE_RESERVE : 0, 30);
  writeUint53(block, 32, header.ledgerBytes);
  block.writeUInt32LE(crc32c(block.subarray(4)), 0);
}

/** Whether a block's size fits inside `bytes`, so that the next one can be found. */
export function isFramed(bytes: Buffer, at: number): boolean {
  if (at + BLOCK_HEADER_BYTES > bytes.length) return false;
  const size = blockSize(bytes, at);
  return size >= BLOCK_HEADER_BYTES && size <= BLOCK_BYTES_MAX && at + size <= bytes.length;
}

export function isIntact(bytes: Buffer, at = 0): boolean {
  return (
    isFramed(bytes, at) &&
    bytes.readUInt16LE(at + 28) === FORMAT_VERSION &&
    blockEntryCount(bytes, at) > 0 &&
    crc32c(bytes.subarray(at + 4, at + blockSize(bytes, at))) === blockChecksum(bytes, at)
  );
}

/** Views of the blocks laid end to end in `bytes`, each verified. */
export function splitBlocks(bytes: Buffer): Buffer[] {
  const blocks: Buffer[] = [];
  for (let at = 0; at < bytes.length; at += blockSize(bytes, at)) {
    if (!isIntact(bytes, at)) throw new DamagedBlockError(`the block at byte ${at} is damaged`);
    blocks.push(bytes.subarray(at, at + blockSize(bytes, at)));
  }
  return blocks;
}
