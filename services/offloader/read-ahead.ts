import type { Chunk } from '../../lib/archive/segment-reader.js';
import { chargeOf, type ChunkCache } from './chunk-cache.js';

const WINDOW_CHUNKS_MIN = 2;
const WINDOW_CHUNKS_MAX = 32;

export interface ReadAheadSource {
  readonly cache: ChunkCache;
  /** The chunk that starts at an offset, or undefined at the end of the archive. */
  readonly chunkAt: (offset: number) => Promise<Chunk | undefined>;
  /** This reader's share of the budget, which shrinks as others arrive. */
  readonly shareBytes: () => number;
}

/** One sequential reader's window. It doubles with each chunk that the reader moves on to, and a seek resets it. */
export class ReadAhead {
  /** Claimed in the cache, and in the order of the log. */
  #claimed: Chunk[] = [];
  #current: Chunk | undefined;
  /** Where the next chunk to prefetch starts. */
  #frontier = 0;
  #windowChunks = WINDOW_CHUNKS_MIN;
  #extending = false;

  constructor(private readonly source: ReadAheadSource) {}

  /** The reader has asked for something in this chunk. */
  visit(chunk: Chunk): void {
    const current = this.#current;
    if (!current || chunk.startOffset < current.startOffset || chunk.startOffset > this.#frontier) {
      this.close();
      this.#windowChunks = WINDOW_CHUNKS_MIN;
      this.#frontier = chunk.startOffset;
    } else if (chunk.startOffset > current.startOffset) {
      this.#windowChunks = Math.min(WINDOW_CHUNKS_MAX, 2 * this.#windowChunks);
    }
    this.#current = chunk;
    this.releaseBefore(chunk.startOffset);
    if (this.#frontier === chunk.startOffset) this.#claim(chunk);
    if (!this.#extending) void this.#extend();
  }

  releaseBefore(offset: number): void {
    for (const chunk of this.#claimed) if (chunk.endOffset <= offset) this.source.cache.release(chunk);
    this.#claimed = this.#claimed.filter((chunk) => chunk.endOffset > offset);
  }

  close(): void {
    this.releaseBefore(Infinity);
    this.#current = undefined;
  }

  #claim(chunk: Chunk): void {
    this.source.cache.claim(chunk);
    this.#claimed.push(chunk);
    this.#frontier = chunk.endOffset;
  }

  #ahead(): Chunk[] {
    return this.#claimed.filter((chunk) => chunk.startOffset !== this.#current?.startOffset);
  }

  async #extend(): Promise<void> {
    const { cache, chunkAt, shareBytes } = this.source;
    const isOpen = (): boolean => this.#current !== undefined;
    this.#extending = true;
    while (isOpen() && this.#ahead().length < this.#windowChunks) {
      const frontier = this.#frontier;
      // If this fails, the reader's own call will report it on getting there.
      const chunk = await chunkAt(frontier).catch(() => undefined);
      if (!isOpen() || frontier !== this.#frontier) continue;
      if (!chunk) break;
      const aheadBytes = this.#ahead().reduce((sum, claimed) => sum + chargeOf(claimed), 0);
      if (aheadBytes + chargeOf(chunk) > shareBytes() || !cache.prefetch(chunk)) break;
      this.#claim(chunk);
    }
    this.#extending = false;
  }
}
