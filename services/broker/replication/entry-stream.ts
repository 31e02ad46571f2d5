import type { EntryRun } from '../../../proto/generated/geminga/EntryRun.js';
import { entryMessageCount, entrySize } from '../../../lib/log/entry.js';
import { gapAt, type Gap } from '../../../lib/log/gaps.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { sequenceIn } from '../../../lib/log/vector.js';
import type { LogReader } from '../log/log-reader.js';
import type { Meter } from '../topic/meter.js';

export interface EntryStreamHost {
  readonly readerName: string;
  readonly meter: Meter;
  /** The sequence through which the peer holds an origin. Infinity for one that is not to be sent now. */
  heldThrough(origin: number): number;
  /** Where the entries of a block that may be sent end. `heldThrough` then holds back the rest of their origin. */
  sendableEnd(block: TopicBlock, fromOffset: number): number;
  /** A read has ended, with this error if it failed. */
  onRead(error?: unknown): void;
}

/** What the notice of a gap counts for. */
const GAP_BYTES = 256;
const READ_AHEAD_BYTES = { min: 1 << 20, max: 4 << 20 };

function countMessages(entries: Buffer): number {
  let count = 0;
  for (let at = 0; at < entries.length; at += entrySize(entries, at)) count += entryMessageCount(entries, at);
  return count;
}

/** One session's walk through the log, in its order, for the entries that a peer lacks. */
export class EntryStream {
  /** Undefined until it has been derived from what the peer holds. */
  #nextOffset: number | undefined;
  #reading: Promise<unknown> | undefined;
  /** The last sequence of each origin that has been taken. */
  readonly #taken = new Map<number, number>();
  /** The end of the last gap that the peer was told of. */
  #toldGapEnd = 0;
  /** The last block had nothing for the peer, so a search may spare reading many like it. */
  #isPassing = false;

  constructor(
    private readonly reader: LogReader,
    private readonly host: EntryStreamHost,
  ) {}

  /** The first offset that it still needs. */
  get neededFrom(): number {
    return this.#nextOffset ?? 0;
  }

  /** For when there are more origins to send. */
  rewind(): void {
    this.#nextOffset = this.#reading = undefined;
    this.#toldGapEnd = 0;
  }

  /** Steps over a new block that is next, and has nothing for the peer. Says whether it did. */
  passOver(block: TopicBlock): boolean {
    if (this.#nextOffset !== block.firstOffset || this.#firstLacked(block) < block.endOffset) return false;
    this.#nextOffset = block.endOffset;
    return true;
  }

  /** Returns how many bytes it took. */
  take(into: EntryRun[], bytesTarget: number): number {
    const { reader, host } = this;
    let bytes = 0;
    while (!this.#reading && bytes < bytesTarget) {
      const offset = this.#nextOffset;
      if (offset !== undefined && offset >= reader.endOffset) break;
      const gap = offset === undefined ? undefined : gapAt(reader.gaps, offset);
      if (gap) {
        if (this.#lackedIn(gap).length > 0) return bytes || this.#takeGap(gap, into);
        this.#nextOffset = gap.end.offset;
        continue;
      }
      const block = offset === undefined ? undefined : reader.cached(offset);
      if (block) bytes += this.#takeBlock(block, into);
      else if (offset === undefined || this.#isPassing) this.#search();
      else this.#read(reader.fetchHeld(offset, host.readerName));
    }
    return bytes;
  }

  /** A busy topic reads more at a time: one read is under way at once, and has to outrun the producers. */
  get #readAheadBytes(): number {
    return Math.min(READ_AHEAD_BYTES.max, Math.max(READ_AHEAD_BYTES.min, Math.floor(this.host.meter.bytes / 4)));
  }

  #sentThrough(origin: number): number {
    return Math.max(this.host.heldThrough(origin), sequenceIn(this.#taken, origin));
  }

  #firstLacked(block: TopicBlock): number {
    return block.firstOffset + Math.max(0, this.#sentThrough(block.origin) + 1 - block.firstSequence);
  }

  #takeBlock(block: TopicBlock, into: EntryRun[]): number {
    const { origin } = block;
    const offset = this.#firstLacked(block);
    const endOffset = this.host.sendableEnd(block, offset);
    this.#nextOffset = block.endOffset;
    this.#isPassing = offset >= endOffset;
    if (this.#isPassing) return 0;
    this.reader.readAhead(offset, this.host.readerName, this.#readAheadBytes);
    const endAt = endOffset < block.endOffset ? block.entryAt(endOffset) : undefined;
    const entries = block.bytes.subarray(block.entryAt(offset), endAt);
    into.push({ origin, firstSequence: block.sequenceAt(offset), entries, removedCount: 0 });
    this.#taken.set(origin, block.sequenceAt(endOffset - 1));
    this.host.meter.add(countMessages(entries), entries.length);
    return entries.length;
  }

  /** The origins of which the peer lacks entries that were in the gap, each with its last sequence there. */
  #lackedIn({ start, end }: Gap): [origin: number, sequence: number][] {
    return [...end.vector].filter(
      ([origin, last]) => last > Math.max(sequenceIn(start.vector, origin), this.host.heldThrough(origin)),
    );
  }

  /** For a peer that came after the removal. It takes a while to make a gap there, so no entries follow until it has. */
  #takeGap(gap: Gap, into: EntryRun[]): number {
    if (this.#toldGapEnd === gap.end.offset) return 0;
    this.#toldGapEnd = gap.end.offset;
    for (const [origin, last] of this.#lackedIn(gap)) {
      const before = sequenceIn(gap.start.vector, origin);
      into.push({ origin, firstSequence: before + 1, entries: Buffer.alloc(0), removedCount: last - before });
    }
    return GAP_BYTES;
  }

  #search(): void {
    const { vector } = this.reader;
    const covered = new Map([...vector].map(([origin, last]) => [origin, Math.min(last, this.#sentThrough(origin))]));
    this.#isPassing = false;
    this.#read(this.reader.find({ kind: 'vector', covered }), (offset) => {
      this.#nextOffset = Math.max(offset, this.#nextOffset ?? 0);
    });
  }

  #read<Result>(reading: Promise<Result>, use?: (result: Result) => void): void {
    this.#reading = reading;
    reading.then(
      (result) => {
        if (this.#reading !== reading) return;
        this.#reading = undefined;
        use?.(result);
        this.host.onRead();
      },
      (error: unknown) => {
        if (this.#reading === reading) this.host.onRead(error);
      },
    );
  }
}
