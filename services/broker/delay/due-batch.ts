import { entryOf, memoryBlock } from '../../../lib/log/memory-block.js';
import type { Position } from '../../../lib/log/position.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { bisect } from '../../../lib/runtime/bisect.js';
import type { DueEntry } from '../dispatch/sources.js';
import type { DelayBudget } from './delay-budget.js';
import type { DelayHost } from './delay-host.js';
import { ROW_BYTES, type Rows } from './rows.js';

const READS_AT_ONCE = 4;
/** Entries that are this close are likely to come with one read. */
const NEAR_ENTRIES = 256;
const NEAR_READ_BYTES = 128 << 10;
/** What an entry that has been read costs beyond its bytes. */
const ENTRY_OVERHEAD_BYTES = 300;

export interface BatchListener {
  /** False once the entry has been acknowledged or removed. */
  isOwed(rows: Rows, index: number): boolean;
  onRead(): void;
  /** Resolves when it is time to try again. */
  onFailure(error: unknown): Promise<void>;
}

/** A block with just the one entry, so that it does not keep its neighbours in memory. */
function excerpt(block: TopicBlock, start: Position, offset: number): TopicBlock {
  const vector = new Map(start.vector).set(block.origin, block.sequenceAt(offset) - 1);
  return memoryBlock(block, { ...start, offset, vector }, [entryOf(block, offset)]);
}

/** Reads the entries of some due rows, which may be anywhere in the log, and hands them out in the rows' order. */
export class DueBatch {
  /** Undefined until it has been read. Null if it has been handed out, or is no longer owed. */
  readonly #entries: (DueEntry | null | undefined)[];
  readonly #byOffset: number[];
  /** The offsets that are being read. */
  readonly #reading = new Set<number>();
  #head = 0;
  /** The rows before this one have been read, or are being read. */
  #unread = 0;
  #heldBytes = 0;
  #isClosed = false;

  constructor(
    private readonly host: DelayHost,
    private readonly budget: DelayBudget,
    private readonly rows: Rows,
    private readonly listener: BatchListener,
  ) {
    this.#entries = Array.from({ length: rows.count });
    this.#byOffset = rows.indexesByOffset();
    this.#hold(2 * ROW_BYTES * rows.count);
  }

  get isSpent(): boolean {
    return this.#head === this.rows.count;
  }

  peek(): DueEntry | undefined {
    for (; !this.isSpent; this.#head++) {
      this.#readOn();
      const entry = this.#entries[this.#head];
      if (entry !== null) return entry;
    }
    return undefined;
  }

  advance(): void {
    this.#hold(-(this.#entries[this.#head]?.block.bytes.length ?? 0) - ENTRY_OVERHEAD_BYTES);
    this.#entries[this.#head++] = null;
  }

  close(): void {
    this.#isClosed = true;
    this.#hold(-this.#heldBytes);
  }

  get #hasRoom(): boolean {
    const { streamBytes, limits } = this.budget;
    return this.#heldBytes < limits.streamBytesMax && streamBytes < limits.brokerStreamBytesMax;
  }

  #hold(bytes: number): void {
    this.#heldBytes += bytes;
    this.budget.streamBytes += bytes;
  }

  /** The first entry is read even if there is no room, so that no subscription can stop another. */
  #readOn(): void {
    const { rows } = this;
    for (; this.#unread < rows.count; this.#unread++) {
      const index = this.#unread;
      if (this.#entries[index] !== undefined) continue;
      if (this.#reading.size >= READS_AT_ONCE || (index > this.#head && !this.#hasRoom)) return;
      const offset = rows.offsetAt(index);
      for (const other of this.#reading) if (Math.abs(offset - other) < NEAR_ENTRIES) return;
      const block = this.host.reader.cached(offset);
      if (!this.listener.isOwed(rows, index)) this.#entries[index] = null;
      else if (block) this.#take([block], index);
      else void this.#read(index);
    }
  }

  async #read(index: number): Promise<void> {
    const { rows, listener } = this;
    const offset = rows.offsetAt(index);
    const toNext = rows.offsetAt(index + 1) - offset;
    this.#reading.add(offset);
    try {
      this.#take(await this.#fetch(offset, toNext > 0 && toNext < NEAR_ENTRIES ? NEAR_READ_BYTES : 1), index);
    } catch (error) {
      if (!this.#isClosed && listener.isOwed(rows, index)) await listener.onFailure(error);
      this.#unread = Math.min(this.#unread, index);
    }
    this.#reading.delete(offset);
    if (!this.#isClosed) listener.onRead();
  }

  #fetch(offset: number, bytesMax: number): Promise<readonly TopicBlock[]> {
    const { host, budget } = this;
    return budget.blockReads.get(`${host.life.origin} ${offset}`, async () => {
      const blocks = await budget.limitEntryReads(() => host.stored.read({ kind: 'offset', value: offset }, bytesMax));
      return { value: blocks, sizeBytes: blocks.reduce((total, { bytes }) => total + bytes.length, 0) };
    });
  }

  /** Takes the row's entry and those that directly follow it. While there is room, it takes the later ones too. */
  #take(blocks: readonly TopicBlock[], firstIndex: number): void {
    if (this.#isClosed) return;
    const { rows } = this;
    const byOffset = this.#byOffset;
    const [firstOffset = 0, endOffset = 0] = [blocks[0]?.firstOffset, blocks.at(-1)?.endOffset];
    let endIndex = firstIndex;
    while (endIndex < rows.count && rows.offsetAt(endIndex) >= firstOffset && rows.offsetAt(endIndex) < endOffset) {
      endIndex++;
    }
    let place = bisect(rows.count, (at) => rows.offsetAt(byOffset[at] ?? 0) >= firstOffset);
    for (const block of blocks) {
      let start: Position | undefined;
      for (let index; (index = byOffset[place]) !== undefined && rows.offsetAt(index) < block.endOffset; place++) {
        if (this.#entries[index] !== undefined || (index >= endIndex && !this.#hasRoom)) continue;
        const offset = rows.offsetAt(index);
        const entry = { block: excerpt(block, (start ??= block.start), offset), offset };
        this.#entries[index] = entry;
        this.#hold(entry.block.bytes.length + ENTRY_OVERHEAD_BYTES);
      }
    }
  }
}
