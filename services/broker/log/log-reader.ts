import assert from 'node:assert';
import { gapAt, heldFrom, type Gap } from '../../../lib/log/gaps.js';
import { isPast, LOG_START, type Target } from '../../../lib/log/position.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { sequenceIn, type Vector } from '../../../lib/log/vector.js';
import type { TopicCache } from './block-cache.js';
import { RunIndex, type Run } from './run-index.js';
import { FETCH_BYTES, RemovedError, type StoredBlocks } from './stored-blocks.js';
import type { TopicLog } from './topic-log.js';

/** The reading end of a topic: cached blocks, searches, and the translation of offsets into origins and sequences. */
export class LogReader {
  readonly #runs = new RunIndex();
  readonly #fetches = new Map<number, Promise<TopicBlock>>();
  /** Covers the whole log for as long as that has one origin, which spares most topics every look-up. */
  #onlyRun: Run | undefined;
  #newest: TopicBlock | undefined;
  #isClosed = false;

  constructor(
    private readonly log: TopicLog,
    private readonly stored: StoredBlocks,
    private readonly cache: TopicCache,
    /** The first offset that any consumer or peer still needs. */
    private readonly neededFrom: () => number,
  ) {}

  get endOffset(): number {
    return this.log.end.offset;
  }

  /** It is replaced, never changed in place. */
  get gaps(): readonly Gap[] {
    return this.log.segments.gaps;
  }

  /** Every entry that can be read, or has been removed. It moves in place. */
  get vector(): Vector {
    return this.log.end.vector;
  }

  /** The first offset from this one on that is in no gap. */
  heldFrom(offset: number): number {
    return heldFrom(this.gaps, offset);
  }

  /** For a block that was read from elsewhere, so that acks of its entries need no read. */
  learn(block: TopicBlock): void {
    if (this.vector.size > 1) this.#runs.learn(block);
  }

  /** Makes a newly confirmed block readable, until `keepFrom` decides whether anyone still needs it. */
  offer(block: TopicBlock): void {
    this.#newest = block;
    if (this.vector.size === 1) return;
    const only = this.#onlyRun;
    if (only) {
      const endOffset = sequenceIn(block.start.vector, only.origin);
      // The second origin may have begun with a gap, and then the first may have gone on after that.
      if (endOffset === block.firstOffset) this.#runs.startWith({ ...only, endOffset });
    }
    this.#onlyRun = undefined;
    this.#runs.learn(block);
  }

  /** Caches the tail only for readers that are behind, so that a block which all have had dies young. */
  keepFrom(offset: number): void {
    if (this.#newest && offset < this.#newest.endOffset) this.cache.addToTail(this.#newest);
    this.cache.dropTailBefore(offset);
    this.#newest = undefined;
  }

  cached(offset: number): TopicBlock | undefined {
    const block = this.#newest && offset >= this.#newest.firstOffset ? this.#newest : this.cache.blockAt(offset);
    if (block) this.cache.shared.hits++;
    return block;
  }

  /** The block that holds an offset. Those after it are cached too. `reader` names one who goes on in sequence. */
  fetch(offset: number, reader = '', bytes = FETCH_BYTES): Promise<TopicBlock> {
    const block = this.cached(offset);
    if (block) return Promise.resolve(block);
    const fetching =
      this.#fetches.get(offset) ?? this.#read(offset, reader, bytes).finally(() => this.#fetches.delete(offset));
    this.#fetches.set(offset, fetching);
    return fetching;
  }

  /** Keeps one read ahead of a reader that is catching up, and nothing behind the last. */
  readAhead(offset: number, reader: string, bytes = FETCH_BYTES): void {
    const span = this.cache.spanAt(offset);
    if (!span?.wantsReadAhead) return;
    span.wantsReadAhead = false;
    this.cache.dropStreamedBefore(Math.min(offset, this.neededFrom()));
    // The reader meets any failure itself when it gets there.
    if (span.endOffset < this.endOffset) this.fetch(span.endOffset, reader, bytes).catch(() => undefined);
  }

  /** Like `fetch`, but undefined if retention has removed the entry. */
  async fetchHeld(offset: number, reader = '', bytes = FETCH_BYTES): Promise<TopicBlock | undefined> {
    if (this.heldFrom(offset) > offset) return undefined;
    try {
      return await this.fetch(offset, reader, bytes);
    } catch (error) {
      if (error instanceof RemovedError) return undefined;
      throw error;
    }
  }

  /** The blocks that hold what is left of a half-open range of offsets. */
  async *scan(firstOffset: number, endOffset: number): AsyncGenerator<TopicBlock> {
    for (let offset = firstOffset; offset < endOffset;) {
      const block = await this.fetchHeld(offset, 'scan');
      if (block) yield block;
      offset = block?.endOffset ?? this.heldFrom(offset);
    }
  }

  /**
   * The offset of the target, or the log's end if no entry is it yet. In a gap, what it would take a read to tell is
   * rounded back to the gap's start, since compaction may have kept some of those entries.
   */
  async find(target: Target): Promise<number> {
    if (!isPast(this.log.end, target)) return this.endOffset;
    if (target.kind === 'offset') return target.value;
    if (target.kind === 'vector') {
      const only = this.#soleRun();
      if (only) return sequenceIn(target.covered, only.origin);
      if ([...target.covered.values()].every((sequence) => sequence === 0)) return 0;
    }
    try {
      const [block] = await this.stored.read(target, 1);
      return block.offsetOf(target);
    } catch (error) {
      if (error instanceof RemovedError) return error.gap.start.offset;
      throw error;
    }
  }

  /** Undefined if it takes a `fetch` to know. */
  runAt(offset: number): Run | undefined {
    return this.#soleRun() ?? this.#runs.at(offset);
  }

  async learnRunAt(offset: number): Promise<Run> {
    const known = this.runAt(offset);
    if (known) return known;
    this.#runs.learn(await this.fetch(offset));
    const run = this.runAt(offset);
    assert(run);
    return run;
  }

  /** Covers the entries before the offset. In a gap it may be rounded back, as in `find`. */
  async vectorAt(offset: number): Promise<Vector> {
    if (offset >= this.endOffset) return new Map(this.vector);
    if (offset === 0) return LOG_START.vector;
    if (!this.runAt(offset - 1)) {
      const block = await this.fetchHeld(offset - 1);
      if (block) this.#runs.learn(block);
    }
    const run = this.runAt(offset - 1);
    if (run) return vectorThrough(run, offset - 1);
    const gap = gapAt(this.gaps, offset - 1);
    assert(gap);
    return (offset === gap.end.offset ? gap.end : gap.start).vector;
  }

  close(): void {
    this.#isClosed = true;
    this.cache.clear();
  }

  #soleRun(): Run | undefined {
    if (this.vector.size !== 1) return undefined;
    if (this.#onlyRun) return this.#onlyRun;
    const [origin = 0] = this.vector.keys();
    return (this.#onlyRun = { origin, firstOffset: 0, firstSequence: 1, endOffset: Infinity, vectorBefore: new Map() });
  }

  async #read(offset: number, reader: string, bytes: number): Promise<TopicBlock> {
    this.cache.shared.misses++;
    const blocks = await this.stored.read({ kind: 'offset', value: offset }, bytes, reader);
    if (!this.#isClosed) this.cache.addHistory(blocks);
    for (const block of blocks) this.learn(block);
    return blocks[0];
  }
}

export function sequenceInRun(run: Run, offset: number): number {
  return run.firstSequence + offset - run.firstOffset;
}

/** Covers the entry at the offset and all before it. */
export function vectorThrough(run: Run, offset: number): Vector {
  return new Map(run.vectorBefore).set(run.origin, sequenceInRun(run, offset));
}
