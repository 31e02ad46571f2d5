import assert from 'node:assert/strict';
import type { Client, Consumer, MessageId, Producer } from '../../client/index.js';
import { JOURNAL_SUBSCRIPTION } from '../../lib/jobs/names.js';
import { encodeRecord, Replay, type JournalRecord, type Sequel } from './journal-format.js';
import { onceFree } from './patience.js';
import type { Store } from './store.js';

const RECEIVE_TIMEOUT_MS = 30_000;
const SNAPSHOT_AFTER_BYTES = 1 << 20;
/** So that a great many small records lead to a snapshot too. */
const ENTRY_OVERHEAD_BYTES = 128;

/** Keeps an instance's store in a topic, whose subscription holds the last snapshot and what came after it. */
export class Journal {
  #serial = 0;
  #bytesSinceSnapshot = 0;
  #lastId: MessageId | undefined;

  private constructor(
    private readonly client: Client,
    private readonly topic: string,
    private readonly producer: Producer,
    private readonly store: Store,
  ) {}

  /** Fences every earlier writer. `onEnded` hears when a later one does the same to this. */
  static async open(client: Client, topic: string, store: Store, onEnded: (cause: Error) => void): Promise<Journal> {
    const options = { topic, accessMode: 'ExclusiveWithFencing', batching: false, onEnded } as const;
    return new Journal(client, topic, await client.createProducer(options), store);
  }

  /** Fills the store, and returns what the last commit may have left undone. */
  async recover(): Promise<Sequel | undefined> {
    const replay = new Replay(this.store);
    await this.#withConsumer(1000, async (consumer) => {
      const end = await this.#append({ kind: 'open' });
      for (let readThrough = -1n; readThrough < end.entryId;) {
        const { id, data } = await consumer.receive({ timeoutMs: RECEIVE_TIMEOUT_MS });
        // After a reconnect it all comes again.
        if (id.entryId <= readThrough) continue;
        readThrough = id.entryId;
        replay.add(data);
        this.#bytesSinceSnapshot += data.length + ENTRY_OVERHEAD_BYTES;
      }
    });
    replay.checkWhole();
    this.#serial = replay.serial;
    this.#bytesSinceSnapshot -= replay.snapshotBytes;
    return replay.sequel;
  }

  /** Stores the store's changes and the sequel, all or nothing. The sequel of the commit before must be done. */
  async commit(sequel: Sequel): Promise<void> {
    await this.#append({ kind: 'commit', serial: ++this.#serial, changes: this.store.changes, ...sequel });
  }

  /** Says that the last commit's sequel is done. The store must not change meanwhile. */
  async settle(): Promise<void> {
    if (this.#bytesSinceSnapshot <= Math.max(SNAPSHOT_AFTER_BYTES, this.store.sizeBytes)) {
      await this.#append({ kind: 'settled' });
      return;
    }
    const before = this.#lastId;
    assert(before !== undefined && this.store.changedBytes === 0);
    await this.#append({ kind: 'snapshot', serial: this.#serial, changes: this.store.entries });
    this.#bytesSinceSnapshot = 0;
    await this.#withConsumer(1, (consumer) => consumer.ackCumulative(before));
  }

  close(): Promise<void> {
    return this.producer.close();
  }

  /** One part at a time, so that none can be stored after one that has failed. */
  async #append(record: JournalRecord): Promise<MessageId> {
    for (const data of encodeRecord(record)) {
      this.#lastId = await this.producer.send({ data });
      this.#bytesSinceSnapshot += data.length + ENTRY_OVERHEAD_BYTES;
    }
    assert(this.#lastId !== undefined);
    return this.#lastId;
  }

  /** A consumer that stayed would be in a successor's way. */
  async #withConsumer(receiveQueueSize: number, use: (consumer: Consumer) => Promise<unknown>): Promise<void> {
    const { client, topic } = this;
    const queue = { receiveQueueSize, receiveQueueBytes: 8 << 20 };
    const consumer = await onceFree(() =>
      client.subscribe({ topic, subscription: JOURNAL_SUBSCRIPTION, initialPosition: 'earliest', ...queue }),
    );
    try {
      await use(consumer);
    } finally {
      await consumer.close();
    }
  }
}
