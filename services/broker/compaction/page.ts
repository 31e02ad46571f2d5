import { blockSize } from '../../../lib/ledger/block.js';
import type { NewEntry } from '../../../lib/log/entry.js';
import { entryOf, memoryBlock } from '../../../lib/log/memory-block.js';
import type { Position } from '../../../lib/log/position.js';
import { TopicBlock } from '../../../lib/log/topic-block.js';
import { contentsOf, keepMembers } from './contents.js';

/*
 * A page is one entry of a view's annex. It stands for the log from where the page before it ends. Little-endian.
 *
 *    0  u8   format, from 0
 *    1  u48  the offset at which it ends
 *    7       for each run of survivors: u8 flags, then a topic block under the stamp of the ledger that first held it
 *
 * Flag 1 marks a block of one entry whose tombstones and keyless messages are hidden from a reader that starts afresh.
 */
const FORMAT = 0;
const END_OFFSET_AT = 1;
const BLOCKS_AT = 7;
const HAS_HIDDEN = 1;
const PAGE_BYTES_TARGET = 256 << 10;

export interface Page {
  readonly endOffset: number;
  /** In order. */
  readonly blocks: readonly TopicBlock[];
}

function withoutHidden(block: TopicBlock): TopicBlock | undefined {
  const entry = entryOf(block, block.firstOffset);
  const contents = contentsOf(entry.payload, entry.batchSize);
  if (contents.kind !== 'batch') return undefined;
  const isKept = contents.members.map(({ key, isEmpty }) => key !== undefined && !isEmpty);
  if (!isKept.includes(true)) return undefined;
  const payload = keepMembers(entry.payload, contents, isKept);
  return payload ? memoryBlock(block, block.start, [{ ...entry, payload }]) : block;
}

export function pageEndOffset(body: Buffer): number {
  if (body[0] !== FORMAT) throw new Error('a compacted view has a later format: upgrade Geminga');
  return body.readUIntLE(END_OFFSET_AT, 6);
}

export function encodePage(endOffset: number, parts: readonly Buffer[] = []): Buffer {
  const header = Buffer.alloc(BLOCKS_AT, FORMAT);
  header.writeUIntLE(endOffset, END_OFFSET_AT, 6);
  return Buffer.concat([header, ...parts]);
}

export function decodePage(body: Buffer, showsHidden: boolean): Page {
  const endOffset = pageEndOffset(body);
  const blocks: TopicBlock[] = [];
  for (let at = BLOCKS_AT; at < body.length; at += 1 + blockSize(body, at + 1)) {
    const stored = new TopicBlock(body.subarray(at + 1, at + 1 + blockSize(body, at + 1)));
    const block = showsHidden || body[at] !== HAS_HIDDEN ? stored : withoutHidden(stored);
    if (block) blocks.push(block);
  }
  return { endOffset, blocks };
}

interface Run {
  readonly source: TopicBlock;
  readonly start: Position;
  readonly hasHidden: boolean;
  readonly entries: NewEntry[];
}

/** Gathers survivors, in order, into pages. */
export class PageBuilder {
  #parts: Buffer[] = [];
  #bytes = 0;
  #run: Run | undefined;

  get isFull(): boolean {
    return this.#bytes >= PAGE_BYTES_TARGET;
  }

  /** A reader unpacks a page's batches that have hidden members all in one turn, so `unpackedBytes` fills a page too. */
  add(source: TopicBlock, offset: number, entry: NewEntry, hasHidden: boolean, unpackedBytes: number): void {
    const run = this.#run;
    const follows = run?.source === source && run.start.offset + run.entries.length === offset;
    this.#bytes += Math.max(entry.payload.length, hasHidden ? unpackedBytes : 0);
    if (follows && !hasHidden && !run.hasHidden) {
      run.entries.push(entry);
      return;
    }
    this.#endRun();
    // The count of messages and the time stay those of the block's start, since nothing searches a view by them.
    const { start } = source;
    const vector = new Map(start.vector).set(source.origin, source.sequenceAt(offset) - 1);
    this.#run = { source, start: { ...start, offset, vector }, hasHidden, entries: [entry] };
  }

  take(endOffset: number): Buffer {
    this.#endRun();
    const page = encodePage(endOffset, this.#parts);
    this.#parts = [];
    this.#bytes = 0;
    return page;
  }

  #endRun(): void {
    if (!this.#run) return;
    const { source, start, hasHidden, entries } = this.#run;
    const block = memoryBlock(source, start, entries).bytes;
    this.#parts.push(Buffer.of(hasHidden ? HAS_HIDDEN : 0), block);
    this.#bytes += entries.reduce((overhead, { payload }) => overhead - payload.length, block.length);
    this.#run = undefined;
  }
}
