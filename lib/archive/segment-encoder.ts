import { archiveRecords } from '../../proto/archive.js';
import type { IndexPoint } from '../../proto/generated/geminga/IndexPoint.js';
import type { SegmentFooter } from '../../proto/generated/geminga/SegmentFooter.js';
import { blockFirstEntry, blockLedgerId } from '../ledger/block.js';
import { positionFromRecord, positionToRecord } from '../log/position.js';
import { decodeLedgerHeader, FIRST_TOPIC_ENTRY, TopicBlock } from '../log/topic-block.js';
import { wrap } from './envelope.js';

/** The most that lies between two index points, unless it is a single block. */
export const CHUNK_BYTES = 1 << 20;

export type SegmentIdentity = Pick<SegmentFooter, 'topic' | 'origin' | 'ledgerId' | 'start' | 'end'>;

/** Is shown a ledger's blocks in order, checks that they are the segment, and makes the footer that follows them. */
export class SegmentEncoder {
  headerBytes = 0;
  blocksBytes = 0;
  readonly #index: IndexPoint[] = [];
  readonly #startOffset: number;
  #nextOffset: number;

  constructor(
    private readonly segment: SegmentIdentity,
    private readonly chunkBytes = CHUNK_BYTES,
  ) {
    this.#startOffset = this.#nextOffset = positionFromRecord(segment.start).offset;
  }

  add(block: Buffer): void {
    this.#expect('ledger id', blockLedgerId(block), this.segment.ledgerId);
    if (this.blocksBytes === 0) this.#addHeader(block);
    else this.#addEntries(block);
    this.blocksBytes += block.length;
  }

  finish(): Buffer {
    this.#expect('end offset', this.#nextOffset, positionFromRecord(this.segment.end).offset);
    const footer = { ...this.segment, blocksBytes: this.blocksBytes, index: this.#index };
    return wrap('footer', archiveRecords.SegmentFooter.serialize(footer));
  }

  #addHeader(block: Buffer): void {
    this.#expect('entry', blockFirstEntry(block), 0);
    this.#expect('origin', decodeLedgerHeader(block).origin, this.segment.origin);
    this.headerBytes = block.length;
  }

  #addEntries(block: Buffer): void {
    this.#expect('entry', blockFirstEntry(block), FIRST_TOPIC_ENTRY + this.#nextOffset - this.#startOffset);
    const entries = new TopicBlock(block);
    this.#expect('offset', entries.firstOffset, this.#nextOffset);
    this.#nextOffset = entries.endOffset;
    const chunkAt = this.#index.at(-1)?.at ?? -Infinity;
    if (this.blocksBytes + block.length - chunkAt > this.chunkBytes) {
      this.#index.push({ at: this.blocksBytes, position: positionToRecord(entries.start) });
    }
  }

  #expect(what: string, found: number, expected: number): void {
    if (found === expected) return;
    const { ledgerId, topic } = this.segment;
    throw new Error(`ledger ${ledgerId} of ${topic} has ${what} ${found} where its record calls for ${expected}`);
  }
}
