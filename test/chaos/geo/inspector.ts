import assert from 'node:assert/strict';
import { Client, type Message } from '../../../client/index.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import { eventually } from '../../support/eventually.js';
import type { Event } from '../history.js';
import { newConsumerNumber } from '../restless-consumer.js';
import { keyOf, nameOf } from '../violations.js';
import { PATIENCE_MS } from '../workload.js';
import type { TopicRecord } from './topic-record.js';
import { SUBSCRIPTIONS } from './topics.js';
import type { Place } from './world.js';

const patiently = <Result>(work: () => Promise<Result>) => eventually(work, PATIENCE_MS);

/** A client that stays in one site, to see what that holds and owes. Its markers are no part of the history. */
export class Inspector {
  readonly #client: Client;

  constructor(readonly place: Place) {
    this.#client = new Client({ serviceUrl: place.fleet.cluster.region(place.name).serviceUrl });
  }

  /** What the site holds now, in order. */
  read(record: TopicRecord): Promise<Event[]> {
    return patiently(async () => {
      const reader = await this.#client.createReader({ topic: record.topic, start: 'earliest' });
      try {
        const events: Event[] = [];
        for await (const message of reader.backlog()) {
          if (!message.properties.marker) events.push({ ...record.sight('read', message), site: this.place.site });
        }
        return events;
      } finally {
        await reader.close();
      }
    });
  }

  async awaitMessages(record: TopicRecord, keys: readonly number[]): Promise<void> {
    await this.#awaitAll(record, keys.map(nameOf), (message) => nameOf(keyOf(record.sight('read', message))));
  }

  async awaitMarkers(record: TopicRecord, markers: readonly string[]): Promise<void> {
    await this.#awaitAll(record, markers, (message) => message.properties.marker ?? '');
  }

  async mark({ topic }: TopicRecord, marker: string): Promise<void> {
    await patiently(async () => {
      const producer = await this.#client.createProducer({ topic });
      await producer.send({ data: '', properties: { marker } }).finally(() => producer.close());
    });
  }

  /** New consumers take whatever the site owes: all that is ahead of a new marker, and the delayed messages. */
  async drain(record: TopicRecord, held: ReadonlySet<number>): Promise<void> {
    const { name: region, site } = this.place;
    const marker = `drain in ${region}`;
    await this.mark(record, marker);
    const unmarked = new Set(SUBSCRIPTIONS.map(({ name }) => name));
    const consumers = await Promise.all(
      SUBSCRIPTIONS.map(async ({ name, type }, subscription) => {
        const who = { subscription, consumer: newConsumerNumber(), site };
        record.record({ kind: 'opened', ...who });
        const options = { topic: record.topic, subscription: name, type, initialPosition: 'earliest' } as const;
        const consumer = await patiently(() => this.#client.subscribe(options));
        const take = (message: Message) => {
          if (message.properties.marker === marker) unmarked.delete(name);
          if (message.properties.marker) return;
          const delivery = { ...record.sight('delivered', message), ...who };
          record.record(delivery);
          record.record({ ...delivery, kind: 'acked' });
          // An ack that fails only has its message come again.
          consumer.ack(message).catch(() => undefined);
        };
        const receiving = (async () => {
          for await (const message of consumer) take(message);
        })();
        return { consumer, receiving };
      }),
    );
    const draining = async () => {
      await eventually(() => {
        assert(unmarked.size === 0, `${[...unmarked].join()} on ${record.topic} does not drain in ${region}`);
      }, PATIENCE_MS);
      await record.awaitAll('acked', held);
    };
    await Promise.all([
      draining().finally(() => Promise.all(consumers.map(({ consumer }) => consumer.close()))),
      ...consumers.map(({ receiving }) => receiving),
    ]);
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  async #awaitAll({ topic }: TopicRecord, names: readonly string[], name: (message: Message) => string): Promise<void> {
    const missing = new Set(names);
    const reader = await patiently(() => this.#client.createReader({ topic, start: 'earliest' }));
    const signal = AbortSignal.timeout(2 * PATIENCE_MS);
    try {
      while (missing.size > 0) missing.delete(name(await reader.receive({ signal })));
    } catch (error) {
      const examples = [...missing].slice(0, 3).join(', ');
      assert.fail(`${topic} in ${this.place.name} lacks ${missing.size}, such as ${examples}: ${messageOf(error)}`);
    } finally {
      await reader.close();
    }
  }
}
