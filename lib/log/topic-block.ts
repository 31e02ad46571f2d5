import assert from 'node:assert';
import type { LedgerHeader } from '../../proto/generated/geminga/LedgerHeader.js';
import { records } from '../../proto/records.js';
import { BLOCK_HEADER_BYTES, blockAround, blockBody, blockEntryCount, blockLedgerId } from '../ledger/block.js';
import { readUint53, writeUint53 } from '../runtime/uint53.js';
import {
  ENTRY_HEADER_BYTES,
  entryMessageCount,
  entryPublishTime,
  entrySize,
  isHiddenEntry,
  isVoidEntry,
  writeEntry,
  type NewEntry,
} from './entry.js';
import type { Position, Target } from './position.js';
import { sequenceIn } from './vector.js';

/*
 * Entry 0 of a topic's ledger is a block of its own, whose body is a LedgerHeader. Every other block holds consecutive
 * entries of one origin. It starts with its position in the log, so any one block gives the topic's vector there.
 *
 *    0  u64  origin            16  u64  messages before the block       32  u16  origins in the vector
 *    8  u64  first offset      24  u64  greatest publish time before    34  u16  format of this body, from 0
 *   36       u64 origin, u64 sequence for each origin, and then the entries
 */
const ORIGIN_AT = BLOCK_HEADER_BYTES;
const OFFSET_AT = ORIGIN_AT + 8;
const MESSAGES_AT = ORIGIN_AT + 16;
const TIME_AT = ORIGIN_AT + 24;
const VECTOR_LENGTH_AT = ORIGIN_AT + 32;
const FORMAT_AT = ORIGIN_AT + 34;
const FORMAT = 0;
const VECTOR_AT = ORIGIN_AT + 36;
const VECTOR_ITEM_BYTES = 16;

/** The ledger entry that holds a segment's first offset. */
export const FIRST_TOPIC_ENTRY = 1;

export function encodeLedgerHeader(header: LedgerHeader): Buffer {
  return blockAround(records.LedgerHeader.serialize(header));
}

export function decodeLedgerHeader(block: Buffer): LedgerHeader {
  return records.LedgerHeader.deserialize(blockBody(block));
}

/** Leaves the block's own header for the ledger writer to fill in. */
export function encodeTopicBlock(start: Position, origin: number, entries: readonly NewEntry[]): Buffer {
  let size = VECTOR_AT + start.vector.size * VECTOR_ITEM_BYTES;
  for (const entry of entries) size += ENTRY_HEADER_BYTES + entry.payload.length;
  const block = Buffer.allocUnsafe(size);
  writeUint53(block, ORIGIN_AT, origin);
  writeUint53(block, OFFSET_AT, start.offset);
  writeUint53(block, MESSAGES_AT, start.messages);
  writeUint53(block, TIME_AT, start.time);
  block.writeUInt16LE(start.vector.size, VECTOR_LENGTH_AT);
  block.writeUInt16LE(FORMAT, FORMAT_AT);
  let at = VECTOR_AT;
  for (const [vectorOrigin, sequence] of start.vector) {
    writeUint53(block, at, vectorOrigin);
    writeUint53(block, at + 8, sequence);
    at += VECTOR_ITEM_BYTES;
  }
  for (const entry of entries) at = writeEntry(block, at, entry);
  return block;
}

/** A view of a sealed block of entries. */
export class TopicBlock {
  readonly stamp: number;
  readonly origin: number;
  readonly firstOffset: number;
  readonly endOffset: number;
  readonly firstSequence: number = 1;
  readonly #entriesAt: number;
  // Entries are mostly visited in order, so the last one found is where the next search starts.
  #visitedOffset: number;
  #visitedAt: number;

  constructor(readonly bytes: Buffer) {
    this.stamp = blockLedgerId(bytes);
    if (bytes.readUInt16LE(FORMAT_AT) !== FORMAT)
      throw new Error(`ledger ${this.stamp} has a later format: upgrade Geminga`);
    this.origin = readUint53(bytes, ORIGIN_AT);
    this.firstOffset = readUint53(bytes, OFFSET_AT);
    this.endOffset = this.firstOffset + blockEntryCount(bytes);
    this.#entriesAt = VECTOR_AT + bytes.readUInt16LE(VECTOR_LENGTH_AT) * VECTOR_ITEM_BYTES;
    for (let at = VECTOR_AT; at < this.#entriesAt; at += VECTOR_ITEM_BYTES) {
      if (readUint53(bytes, at) === this.origin) this.firstSequence = readUint53(bytes, at + 8) + 1;
    }
    this.#visitedOffset = this.firstOffset;
    this.#visitedAt = this.#entriesAt;
  }

  sequenceAt(offset: number): number {
    return this.firstSequence + offset - this.firstOffset;
  }

  /** Where in `bytes` the entry starts. */
  entryAt(offset: number): number {
    if (offset < this.#visitedOffset) {
      assert(offset >= this.firstOffset);
      this.#visitedOffset = this.firstOffset;
      this.#visitedAt = this.#entriesAt;
    }
    for (; this.#visitedOffset < offset; this.#visitedOffset++)
      this.#visitedAt += entrySize(this.bytes, this.#visitedAt);
    return this.#visitedAt;
  }

  isVoidAt(offset: number): boolean {
    return isVoidEntry(this.bytes, this.entryAt(offset));
  }

  isHiddenAt(offset: number): boolean {
    return isHiddenEntry(this.bytes, this.entryAt(offset));
  }

  /** Whether consumers are sent the entry: it is neither void nor hidden. */
  isShownAt(offset: number): boolean {
    return !this.isVoidAt(offset) && !this.isHiddenAt(offset);
  }

  /** The position before the entry at this offset, or after the block at its `endOffset`. */
  positionAt(offset: number): Position {
    const { bytes } = this;
    const vector = new Map<number, number>();
    for (let at = VECTOR_AT; at < this.#entriesAt; at += VECTOR_ITEM_BYTES) {
      vector.set(readUint53(bytes, at), readUint53(bytes, at + 8));
    }
    let messages = readUint53(bytes, MESSAGES_AT);
    let time = readUint53(bytes, TIME_AT);
    for (let passed = this.firstOffset, at = this.#entriesAt; passed < offset; passed++, at += entrySize(bytes, at)) {
      messages += entryMessageCount(bytes, at);
      time = Math.max(time, entryPublishTime(bytes, at));
    }
    if (offset > this.firstOffset) vector.set(this.origin, this.sequenceAt(offset - 1));
    return { offset, messages, time, vector };
  }

  get start(): Position {
    return this.positionAt(this.firstOffset);
  }

  get end(): Position {
    return this.positionAt(this.endOffset);
  }

  /** For a target that is in this block. */
  offsetOf(target: Target): number {
    switch (target.kind) {
      case 'offset':
        return target.value;
      case 'vector':
        return this.firstOffset + Math.max(0, sequenceIn(target.covered, this.origin) + 1 - this.firstSequence);
      case 'time': {
        let offset = this.firstOffset;
        while (offset < this.endOffset && entryPublishTime(this.bytes, this.entryAt(offset)) < target.value) offset++;
        return offset;
      }
    }
  }
}
