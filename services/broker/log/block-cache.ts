import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { noteBufferGarbage } from '../buffer-garbage.js';

const SPAN_BYTES_TARGET = 256 << 10;
const SPANS_PER_TOPIC_MAX = 512;
/** What a cached block costs beyond its bytes. */
const BLOCK_OVERHEAD_BYTES = 300;

/** Consecutive blocks of one topic, evicted together. */
export interface Span {
  readonly blocks: TopicBlock[];
  readonly firstOffset: number;
  endOffset: number;
  bytes: number;
  /** Whether a read of what follows is still to be started. In history, that ends when a reader streams through. */
  wantsReadAhead: boolean;
  readonly pool: Pool;
  readonly topic: TopicCache;
}

/** Evicts the oldest span first. */
class Pool {
  readonly spans = new Set<Span>();
  bytes = 0;

  constructor(private bytesMax: number) {}

  resize(bytesMax: number): void {
    this.bytesMax = bytesMax;
    this.#trim();
  }

  grow(span: Span, block: TopicBlock): void {
    const bytes = block.bytes.length + BLOCK_OVERHEAD_BYTES;
    span.blocks.push(block);
    span.endOffset = block.endOffset;
    span.bytes += bytes;
    this.bytes += bytes;
    if (this.bytes > this.bytesMax) this.#trim(span);
  }

  #trim(growing?: Span): void {
    for (const oldest of this.spans) {
      if (this.bytes <= this.bytesMax || oldest === growing) break;
      oldest.topic.evict(oldest);
    }
  }
}

/** One budget for all of a broker's topics, in two halves, so that catch-up reads do not evict the tail. */
export class BlockCache {
  readonly tail: Pool;
  readonly history: Pool;
  /** The readers count these, since the newest block of a topic is with its reader alone. */
  hits = 0;
  misses = 0;

  constructor(bytesMax: number) {
    this.tail = new Pool(bytesMax / 2);
    this.history = new Pool(bytesMax / 2);
  }

  resize(bytesMax: number): void {
    this.tail.resize(bytesMax / 2);
    this.history.resize(bytesMax / 2);
  }
}

export class TopicCache {
  readonly #spans = new Set<Span>();
  #growing: Span | undefined;
  #lastFound: Span | undefined;

  constructor(readonly shared: BlockCache) {}

  addToTail(block: TopicBlock): void {
    let span = this.#growing;
    if (span?.endOffset !== block.firstOffset || span.bytes >= SPAN_BYTES_TARGET) {
      span = this.#growing = this.#newSpan(this.shared.tail, block.firstOffset);
    }
    this.shared.tail.grow(span, block);
  }

  addHistory(blocks: readonly TopicBlock[]): void {
    if (!blocks[0]) return;
    const span = this.#newSpan(this.shared.history, blocks[0].firstOffset);
    span.wantsReadAhead = true;
    for (const block of blocks) this.shared.history.grow(span, block);
    noteBufferGarbage(span.bytes, this.shared.history.bytes);
  }

  spanAt(offset: number): Span | undefined {
    const last = this.#lastFound;
    if (last && last.firstOffset <= offset && offset < last.endOffset) return last;
    for (const span of this.#spans) {
      if (span.firstOffset <= offset && offset < span.endOffset) return (this.#lastFound = span);
    }
    return undefined;
  }

  blockAt(offset: number): TopicBlock | undefined {
    const blocks = this.spanAt(offset)?.blocks;
    if (!blocks) return undefined;
    let low = 0;
    for (let high = blocks.length - 1; low < high;) {
      const middle = (low + high) >> 1;
      if ((blocks[middle]?.endOffset ?? 0) > offset) high = middle;
      else low = middle + 1;
    }
    return blocks[low];
  }

  evict(span: Span): void {
    this.#spans.delete(span);
    span.pool.spans.delete(span);
    span.pool.bytes -= span.bytes;
    if (this.#growing === span) this.#growing = undefined;
    if (this.#lastFound === span) this.#lastFound = undefined;
  }

  /** Frees the part of the tail that every reader has passed. */
  dropTailBefore(offset: number): void {
    for (const span of this.#spans) {
      if (span.pool !== this.shared.tail) continue;
      if (span.endOffset > offset) return;
      this.evict(span);
    }
  }

  /** Frees the history that was streamed, and that every reader has passed. What a search has fetched stays. */
  dropStreamedBefore(offset: number): void {
    for (const span of this.#spans) {
      if (span.pool === this.shared.history && !span.wantsReadAhead && span.endOffset <= offset) this.evict(span);
    }
  }

  clear(): void {
    for (const span of this.#spans) this.evict(span);
  }

  #newSpan(pool: Pool, firstOffset: number): Span {
    const [oldest] = this.#spans;
    if (oldest && this.#spans.size >= SPANS_PER_TOPIC_MAX) this.evict(oldest);
    const span = {
      blocks: [],
      firstOffset,
      endOffset: firstOffset,
      bytes: 0,
      wantsReadAhead: false,
      pool,
      topic: this,
    };
    this.#spans.add(span);
    pool.spans.add(span);
    return span;
  }
}
