import type { Chunk, Contents } from './contents.js';

/** When and where an entry was first stored. Every region ranks a key's versions by it. */
export interface Rank {
  readonly timeMs: number;
  readonly origin: number;
}

/** One key's versions. They are numbered from 1 in the log's order, without those that come after a higher rank. */
class Versions {
  count = 0;
  /** The number of the last tombstone. */
  deletedAt = 0;
  #passed = 0;
  #topTimeMs = 0;
  #topOrigin = 0;

  /** The next version's number, or `OUTRANKED`. */
  next({ timeMs, origin }: Rank): number {
    if (timeMs < this.#topTimeMs || (timeMs === this.#topTimeMs && origin < this.#topOrigin)) return OUTRANKED;
    this.#topTimeMs = timeMs;
    this.#topOrigin = origin;
    return ++this.#passed;
  }

  rewind(): void {
    this.#passed = this.#topTimeMs = this.#topOrigin = 0;
  }
}

/** The chunked messages that share an id. */
interface Chunked {
  nextIndex: number;
  /** The version number of each that has come to its last chunk, in order. */
  readonly numbers: number[];
}

const OUTRANKED = 0;
/** What a key costs in memory, besides its text. */
const ROW_BYTES = 160;

/**
 * Decides which versions of some keys survive, in three passes over the same entries: `admit` until it is full, `count`
 * and `keeps`. All versions of other keys survive. It holds the same for a key however many versions that has.
 */
export class KeyTable {
  readonly #keys = new Map<string, Versions>();
  readonly #chunked = new Map<string, Chunked>();
  #bytes = 0;

  constructor(
    private readonly versionsMax: number,
    private readonly bytesMax: number,
  ) {}

  get isFull(): boolean {
    return this.#bytes >= this.bytesMax;
  }

  admit(contents: Contents): void {
    if (contents.kind === 'opaque') return;
    if (contents.kind === 'chunk') this.#bytes += ROW_BYTES + contents.messageId.length;
    for (const { key } of contents.kind === 'batch' ? contents.members : [contents]) {
      if (key === undefined || this.#keys.has(key)) continue;
      this.#keys.set(key, new Versions());
      this.#bytes += ROW_BYTES + key.length;
    }
  }

  count(contents: Contents, rank: Rank): void {
    if (contents.kind === 'chunk') this.#countChunk(contents, rank);
    else if (contents.kind === 'single') this.#count(contents.key, contents.isEmpty, rank);
    else if (contents.kind === 'batch')
      for (const { key, isEmpty, isRemoved } of contents.members) if (!isRemoved) this.#count(key, isEmpty, rank);
  }

  /** Between counting and `keeps`. */
  rewind(): void {
    for (const versions of this.#keys.values()) versions.rewind();
    for (const { numbers } of this.#chunked.values()) numbers.reverse();
  }

  keeps(key: string, rank: Rank): boolean {
    const versions = this.#keys.get(key);
    return !versions || this.#survives(versions, versions.next(rank));
  }

  /** A message's chunks stay or go together. They stay for as long as its last one is still to come. */
  keepsChunk({ key, messageId, isLast }: Chunk, rank: Rank): boolean {
    const numbers = this.#chunked.get(messageId)?.numbers;
    const number = isLast ? numbers?.pop() : numbers?.at(-1);
    if (number === undefined) return true;
    const versions = key === undefined ? undefined : this.#keys.get(key);
    if (!versions || number === OUTRANKED) return false;
    if (isLast) versions.next(rank);
    return this.#survives(versions, number);
  }

  #count(key: string | undefined, isTombstone: boolean, rank: Rank): number {
    const versions = key === undefined ? undefined : this.#keys.get(key);
    const number = versions?.next(rank) ?? OUTRANKED;
    if (!versions || number === OUTRANKED) return OUTRANKED;
    versions.count = number;
    if (isTombstone) versions.deletedAt = number;
    return number;
  }

  #countChunk({ key, messageId, index, isLast }: Chunk, rank: Rank): void {
    if (key !== undefined && !this.#keys.has(key)) return;
    const chunked = this.#chunked.get(messageId) ?? { nextIndex: 0, numbers: [] };
    this.#chunked.set(messageId, chunked);
    const follows = index === chunked.nextIndex;
    if (follows) chunked.nextIndex++;
    if (!isLast) return;
    // No client can put together a message that lacks a chunk, so it replaces nothing.
    chunked.numbers.push(follows ? this.#count(key, false, rank) : OUTRANKED);
    chunked.nextIndex = 0;
  }

  #survives({ count, deletedAt }: Versions, number: number): boolean {
    return number !== OUTRANKED && (number === count || number > Math.max(deletedAt, count - this.versionsMax));
  }
}
