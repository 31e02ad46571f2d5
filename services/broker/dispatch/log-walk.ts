import type { TopicBlock } from '../../../lib/log/topic-block.js';
import type { Vector } from '../../../lib/log/vector.js';
import type { CompactedView, DueStream, ReadableLog } from './sources.js';

/** The block that holds an offset, or a later offset before which there is nothing to read. */
type Found = TopicBlock | number;

export interface WalkHost {
  /** A read has ended, well or badly. */
  onRead(): void;
  /** Resolves when it is time to try again. */
  onReadFailure(error: unknown, failures: number): Promise<void>;
}

/** Finds blocks for a dispatcher, which never waits: it asks again once the one read under way has ended. */
export class LogWalk {
  /** The read that dispatch waits for. */
  #awaited: Promise<unknown> | undefined;
  #failures = 0;
  /** For as long as `onRead` runs, since a cache may have dropped it already. A skip holds only for who asked for it. */
  #fetched: { offset: number; found: Found; due: DueStream | undefined } | undefined;

  constructor(
    private readonly host: WalkHost,
    private readonly reader: ReadableLog,
  ) {}

  get isBusy(): boolean {
    return this.#awaited !== undefined;
  }

  /** Drops the read under way. */
  reset(): void {
    this.#awaited = this.#fetched = undefined;
  }

  /** Undefined if a read has been started. `readerName` and `due` are for one who goes on in sequence. */
  locate(offset: number, compacted: CompactedView | undefined, readerName = '', due?: DueStream): Found | undefined {
    const fetched = this.#fetched;
    if (fetched?.offset === offset && (fetched.due === due || typeof fetched.found !== 'number')) return fetched.found;
    const { reader } = this;
    if (compacted && offset < compacted.endOffset) {
      const found = compacted.cached(offset);
      if (found === undefined) this.#fetch(offset, compacted.fetch(offset), due);
      return found;
    }
    const heldFrom = reader.heldFrom(offset);
    if (heldFrom > offset) return heldFrom;
    const block = reader.cached(offset);
    if (block) return block;
    const next = due?.skip(offset) ?? offset;
    if (typeof next === 'number' && next > offset) return next;
    const fetchUnlessSkipped = (from: number): Promise<Found> | number =>
      from > offset ? from : reader.fetch(offset, readerName);
    this.#fetch(offset, Promise.resolve(next).then(fetchUnlessSkipped), due);
    return undefined;
  }

  /** Finds the first entry that the vector does not cover. */
  search(covered: Vector, use: (offset: number) => void): void {
    this.#await(this.reader.find({ kind: 'vector', covered }), use);
  }

  #fetch(offset: number, read: Promise<Found>, due: DueStream | undefined): void {
    this.#await(read, (found) => (this.#fetched = { offset, found, due }));
  }

  #await<Result>(read: Promise<Result>, use: (result: Result) => void): void {
    this.#awaited = read;
    const resume = (step?: () => void): void => {
      if (this.#awaited !== read) return;
      this.#awaited = undefined;
      step?.();
      this.host.onRead();
      this.#fetched = undefined;
    };
    read.then(
      (result) => {
        this.#failures = 0;
        resume(() => {
          use(result);
        });
      },
      async (error: unknown) => {
        if (this.#awaited === read) await this.host.onReadFailure(error, this.#failures++);
        resume();
      },
    );
  }
}
