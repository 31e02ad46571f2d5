import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { LOG_START } from '../../../lib/log/position.js';
import type { Vector } from '../../../lib/log/vector.js';
import type { Cursor } from '../cursors/cursor.js';
import { RangeSet } from '../cursors/range-set.js';
import type { LogReader } from '../log/log-reader.js';
import type { Consumer } from './consumer.js';

export interface DispatchHost {
  readonly cursor: Cursor;
  readonly consumers: readonly Consumer[];
  /** Names this subscription to the offloader, which prefetches for it. */
  readonly readerName: string;
  /** Counts an entry that is never delivered as acknowledged. */
  passOver(origin: number, sequence: number): void;
  /** Resolves when it is time to try again. */
  onReadFailure(error: unknown, failures: number): Promise<void>;
}

const REDELIVERY_COUNTS_MAX = 100_000;
/** A longer run of acknowledged entries is searched past rather than read through. */
const SKIP_ENTRIES_MIN = 5000;

/** Hands a subscription's unacknowledged entries to its consumers: first those that came back, then the rest in order. */
export class Dispatcher {
  /** Undefined until it has been derived from the cursor. */
  #readOffset: number | undefined;
  /** The entries to search past, if `#readOffset` is undefined. */
  #passed: Vector = LOG_START.vector;
  #servedFrom: Vector | undefined;
  readonly #returned = new RangeSet();
  readonly #redeliveryCounts = new Map<number, number>();
  #turn = 0;
  /** The read that dispatch waits for. A rewind drops it. */
  #awaited: Promise<unknown> | undefined;
  #failures = 0;

  constructor(
    private readonly host: DispatchHost,
    private readonly reader: LogReader,
  ) {}

  get readOffset(): number | undefined {
    return this.#readOffset;
  }

  /** The cursor's start when dispatch began. A peer may have lowered it since, to entries that were passed over here. */
  get servedFrom(): Vector {
    return this.#servedFrom ?? this.host.cursor.start;
  }

  /** The first offset that the consumers still need. */
  get neededFrom(): number {
    return this.host.consumers.length === 0 ? Infinity : (this.#returned.first ?? this.#readOffset ?? 0);
  }

  /** Starts again from the first unacknowledged entry. */
  rewind(): void {
    this.#readOffset = undefined;
    this.#passed = LOG_START.vector;
    this.#servedFrom = undefined;
    this.#awaited = undefined;
    this.#returned.clear();
    for (const consumer of this.host.consumers) consumer.forgetAll();
    this.dispatch();
  }

  /** Takes back everything that a consumer holds. */
  reclaim(consumer: Consumer, countsAsRedelivery: boolean): void {
    for (const [start, end] of consumer.unacked.ranges()) {
      this.#returned.add(start, end);
      if (countsAsRedelivery) for (let offset = start; offset < end; offset++) this.#countRedelivery(offset);
    }
    consumer.forgetAll();
    this.dispatch();
  }

  redeliver(consumer: Consumer, offsets: readonly number[]): void {
    for (const offset of offsets) {
      if (!consumer.forget(offset)) continue;
      this.#returned.add(offset);
      this.#countRedelivery(offset);
    }
    this.dispatch();
  }

  onAcked(by: Consumer, offset: number): void {
    if (this.#redeliveryCounts.size > 0) this.#redeliveryCounts.delete(offset);
    if (by.identity.type !== 'Shared' || by.forget(offset) || this.#returned.remove(offset) > 0) return;
    for (const consumer of this.host.consumers) if (consumer.forget(offset)) return;
  }

  forgetRedeliveries(): void {
    this.#redeliveryCounts.clear();
  }

  dispatch(): void {
    while (!this.#awaited && this.#readyIndex() >= 0) {
      if (this.#readOffset === undefined) {
        this.#servedFrom ??= this.host.cursor.start;
        const covered = this.host.cursor.ackedRuns(this.reader.vector, this.#passed);
        this.#await(this.reader.find({ kind: 'vector', covered }), (offset) => (this.#readOffset = offset));
        return;
      }
      const offset = this.#returned.first ?? this.#readOffset;
      if (offset >= this.reader.endOffset) return;
      const block = this.reader.cached(offset);
      if (block) {
        this.#dispatchFrom(block);
      } else {
        const readerName = this.#returned.size > 0 ? '' : this.host.readerName;
        this.#await(this.reader.fetch(offset, readerName), (fetched) => {
          this.#dispatchFrom(fetched);
        });
      }
    }
  }

  #dispatchFrom(block: TopicBlock): void {
    for (let offset = this.#returned.first; offset !== undefined; offset = this.#returned.first) {
      if (offset < block.firstOffset || offset >= block.endOffset || !this.#offer(block, offset)) return;
      this.#returned.remove(offset);
    }
    let offset = this.#readOffset;
    if (offset === undefined || offset < block.firstOffset || offset >= block.endOffset) return;
    while (offset < block.endOffset && this.#offer(block, offset)) offset++;
    this.#readOffset = offset;
    if (offset < block.endOffset || offset >= this.reader.endOffset) return;
    const nextSequence = block.sequenceAt(offset);
    const ackedAhead = this.host.cursor.firstUnacked(block.origin, nextSequence) - nextSequence;
    if (ackedAhead >= SKIP_ENTRIES_MIN && !this.reader.cached(offset)) {
      this.#readOffset = undefined;
      this.#passed = block.end.vector;
    } else {
      this.reader.readAhead(block.firstOffset, this.host.readerName);
    }
  }

  /** False if the entry has to wait for a consumer. */
  #offer(block: TopicBlock, offset: number): boolean {
    const { cursor, consumers } = this.host;
    const sequence = block.sequenceAt(offset);
    if (cursor.isAcked(block.origin, sequence)) return true;
    if (block.isVoidAt(offset)) {
      this.host.passOver(block.origin, sequence);
      return true;
    }
    const index = this.#readyIndex();
    if (index < 0) return false;
    this.#turn = index + 1;
    const redeliveryCount = this.#redeliveryCounts.size > 0 ? (this.#redeliveryCounts.get(offset) ?? 0) : 0;
    consumers[index]?.deliver(block, offset, redeliveryCount, cursor.pendingInBatch(block.origin, sequence));
    return true;
  }

  /** The next ready consumer in turn, among those of the best priority that has one. They are sorted by priority. */
  #readyIndex(): number {
    const { consumers } = this.host;
    let first = 0;
    while (first < consumers.length && !consumers[first]?.isReady) first++;
    if (first === consumers.length) return -1;
    const priority = consumers[first]?.identity.priority;
    for (let index = Math.max(this.#turn, first); index < consumers.length; index++) {
      if (consumers[index]?.identity.priority !== priority) break;
      if (index === first || consumers[index]?.isReady) return index;
    }
    return first;
  }

  #countRedelivery(offset: number): void {
    const count = this.#redeliveryCounts.get(offset) ?? 0;
    if (count > 0 || this.#redeliveryCounts.size < REDELIVERY_COUNTS_MAX) this.#redeliveryCounts.set(offset, count + 1);
  }

  #await<Result>(read: Promise<Result>, use: (result: Result) => void): void {
    this.#awaited = read;
    const resume = (step?: () => void): void => {
      if (this.#awaited !== read) return;
      this.#awaited = undefined;
      step?.();
      this.dispatch();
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
