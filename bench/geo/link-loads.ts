import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '../../client/index.js';
import type { Admin } from '../../test/support/admin.js';
import { eventually } from '../../test/support/eventually.js';

const TICK_MS = 5;
const BURST_BYTES = 512 << 10;
const BURSTS_AT_ONCE = 8;
const PROBES_PER_SECOND = 200;
const PATIENCE_MS = 120_000;
/** Random, and too large for any frame to hold a part twice. */
const POOL = randomBytes(32 << 20);

export interface Side {
  readonly client: Client;
  readonly admin: Admin;
}

/** Loads on one topic in east, as seen in west. Rates are messages a second. */
export class Loads {
  #count = 0;
  #poolOffset = 0;

  constructor(
    private readonly east: Side,
    private readonly west: Side,
    private readonly messageBytes: number,
    private readonly warmUpMs: number,
  ) {}

  /** What west stores while east is written to as fast as it takes messages. */
  async flatOut(durationMs: number): Promise<number> {
    const topic = await this.#newTopic(['east', 'west']);
    let isOver = false;
    const filling = this.#fill(topic, () => !isOver);
    await sleep(this.warmUpMs);
    const [before, startMs] = [await this.#storedEntries(topic), performance.now()];
    await sleep(durationMs);
    const entriesPerSecond = (1000 * ((await this.#storedEntries(topic)) - before)) / (performance.now() - startMs);
    isOver = true;
    const count = await filling;
    await this.#awaitCopied(topic);
    return (entriesPerSecond * count) / (await this.#storedEntries(topic));
  }

  /** For each message, the time from when it was due to be sent until a reader in west has it. */
  async lagsAt(rate: number, durationMs: number): Promise<number[]> {
    const topic = await this.#newTopic(['east', 'west']);
    const lagsMs = await this.#lags(topic, rate, this.messageBytes, sleep(this.warmUpMs + durationMs));
    return lagsMs.slice(Math.floor((rate * this.warmUpMs) / 1000));
  }

  /** Switches replication on for a topic with history, and meanwhile watches small messages on another. */
  async backFill(bytes: number): Promise<{ rate: number; lagsMs: number[] }> {
    const [topic, live] = [await this.#newTopic(['east']), await this.#newTopic(['east', 'west'])];
    const count = await this.#fill(topic, (sent) => sent * this.messageBytes < bytes);
    const copy = async (): Promise<number> => {
      const startMs = performance.now();
      await this.east.admin.write('POST', `namespaces/${topic.replace(/\/t$/, '')}/replication`, ['east', 'west']);
      await this.#awaitCopied(topic);
      return (1000 * count) / (performance.now() - startMs);
    };
    const copying = copy();
    return { lagsMs: await this.#lags(live, PROBES_PER_SECOND, 100, copying), rate: await copying };
  }

  async #newTopic(regions: string[]): Promise<string> {
    const namespace = `public/load-${this.#count++}`;
    await this.east.admin.write('PUT', `namespaces/${namespace}`, { replication_clusters: regions });
    await this.east.admin.write('PUT', `persistent/${namespace}/t`);
    // It keeps the messages from being removed.
    await this.east.admin.write('PUT', `persistent/${namespace}/t/subscription/unread`);
    if (regions.includes('west')) await this.#awaitCopied(`${namespace}/t`);
    return `${namespace}/t`;
  }

  #payload(bytes: number): Buffer {
    if ((this.#poolOffset += bytes) > POOL.length) this.#poolOffset = bytes;
    return POOL.subarray(this.#poolOffset - bytes, this.#poolOffset);
  }

  async #storedEntries(topic: string): Promise<number> {
    return (await this.west.admin.internalStats(topic)).numberOfEntries;
  }

  async #awaitCopied(topic: string): Promise<void> {
    const { numberOfEntries } = await this.east.admin.internalStats(topic);
    await eventually(async () => {
      assert.equal(await this.#storedEntries(topic), numberOfEntries);
    }, PATIENCE_MS);
  }

  /** Resolves to how many were sent. */
  async #fill(topic: string, goesOn: (sent: number) => boolean): Promise<number> {
    const producer = await this.east.client.createProducer({ topic });
    const length = Math.ceil(BURST_BYTES / this.messageBytes);
    let sent = 0;
    const keepSending = async (): Promise<void> => {
      while (goesOn(sent)) {
        sent += length;
        await Promise.all(Array.from({ length }, () => producer.send({ data: this.#payload(this.messageBytes) })));
      }
    };
    await Promise.all(Array.from({ length: BURSTS_AT_ONCE }, keepSending));
    await producer.close();
    return sent;
  }

  /** Sends on schedule, whether or not receipts come, until `end` settles. */
  async #lags(topic: string, rate: number, bytes: number, end: Promise<unknown>): Promise<number[]> {
    const producer = await this.east.client.createProducer({ topic });
    const reader = await this.west.client.createReader({ topic, start: 'earliest', receiveQueueSize: 10_000 });
    const state = { isOver: false };
    const ending = end.finally(() => (state.isOver = true));
    const lagsMs: number[] = [];
    const startMs = performance.now();
    const read = async (): Promise<void> => {
      for await (const { data } of reader) {
        assert.equal(data.length, bytes);
        lagsMs.push(performance.now() - (startMs + (1000 * lagsMs.length) / rate));
      }
    };
    const reading = read();
    let sent = 0;
    while (!state.isOver) {
      const due = ((performance.now() - startMs) * rate) / 1000;
      for (; sent < due; sent++) void producer.send({ data: this.#payload(bytes) });
      await sleep(TICK_MS);
    }
    await producer.close();
    await eventually(() => {
      assert.equal(lagsMs.length, sent);
    }, PATIENCE_MS);
    await Promise.all([reader.close(), reading, ending]);
    return lagsMs;
  }
}
