import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { TopicBlock } from '../../../lib/log/topic-block.js';

export interface DelayLimits {
  /** A table of up to this many rows is kept in the topic's checkpoint, and needs no annex. */
  readonly checkpointRowsMax: number;
  /** A table of this many is written as a run. */
  readonly tableRowsMax: number;
  /** So is one that a new owner would have to read this much of the log for. */
  readonly unsavedLogBytesMax: number;
  /** Of all the tables that are too large for a checkpoint. */
  readonly brokerTableRowsMax: number;
  readonly rowsAPage: number;
  /** What is read ahead for one subscription, and for all together. */
  readonly streamBytesMax: number;
  readonly brokerStreamBytesMax: number;
}

export const DELAY_LIMITS: DelayLimits = {
  checkpointRowsMax: 128,
  tableRowsMax: 1 << 15,
  unsavedLogBytesMax: 16 << 20,
  brokerTableRowsMax: 1 << 17,
  rowsAPage: 2048,
  streamBytesMax: 2 << 20,
  brokerStreamBytesMax: 16 << 20,
};

const INDEX_CACHE_BYTES = 8 << 20;
const BLOCK_CACHE_BYTES = 4 << 20;
const CACHED_ITEM_BYTES = 300;
/** Half of the reads that a broker has in flight, so that the log's own always have room. */
const ENTRY_READS_AT_ONCE = 8;
const TABLE_JOBS_AT_ONCE = 4;
const MERGES_AT_ONCE = 2;

export interface Sized<Value> {
  readonly value: Value;
  readonly sizeBytes: number;
}

/** The subscriptions of a topic want the same things at about the same time, so they share reads and recent results. */
export class SharedReads<Value> {
  readonly #recent: LRUCache<string, Sized<Value>>;
  readonly #underWay = new Map<string, Promise<Value>>();

  constructor(bytesMax: number) {
    this.#recent = new LRUCache({ maxSize: bytesMax, sizeCalculation: (item) => item.sizeBytes + CACHED_ITEM_BYTES });
  }

  async get(key: string, read: () => Promise<Sized<Value>>): Promise<Value> {
    const known = this.#recent.get(key)?.value ?? this.#underWay.get(key);
    if (known) return known;
    const reading = read().then((item) => {
      this.#recent.set(key, item);
      return item.value;
    });
    this.#underWay.set(key, reading);
    return reading.finally(() => this.#underWay.delete(key));
  }
}

/** What delayed delivery may use of a broker, for all its topics together. */
export class DelayBudget {
  readonly indexReads = new SharedReads<unknown>(INDEX_CACHE_BYTES);
  readonly blockReads = new SharedReads<readonly TopicBlock[]>(BLOCK_CACHE_BYTES);
  readonly limitEntryReads = pLimit(ENTRY_READS_AT_ONCE);
  readonly limitTableJobs = pLimit(TABLE_JOBS_AT_ONCE);
  readonly limitMerges = pLimit(MERGES_AT_ONCE);
  /** The tables that are too large for a checkpoint, and their rows. */
  largeTables = 0;
  largeTableRows = 0;
  streamBytes = 0;

  constructor(readonly limits = DELAY_LIMITS) {}
}
