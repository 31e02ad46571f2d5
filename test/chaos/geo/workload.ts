import assert from 'node:assert/strict';
import { setMaxListeners } from 'node:events';
import { mkdirSync } from 'node:fs';
import type { Message, OutgoingMessage } from '../../../client/index.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import { eventually } from '../../support/eventually.js';
import { payloadOf } from '../payloads.js';
import { RestlessConsumer } from '../restless-consumer.js';
import { produceSteadily, SendTally } from '../steady-producer.js';
import { keyOf } from '../violations.js';
import { PATIENCE_MS } from '../workload.js';
import { REGIONS } from './sites.js';
import { READER_COUNT, TopicRecord } from './topic-record.js';
import { SUBSCRIPTIONS, TOPIC_PLANS, traitsOf } from './topics.js';
import { Traveller } from './traveller.js';
import type { Place, World } from './world.js';

/** Longer than any clock is ever ahead. */
const DELAY_MS_MAX = 6000;
const BATCHINGS = [true, false, true];

/** On each topic: a producer for each region, consumers of the four types, and readers. All of them fail over. */
export class GeoWorkload {
  readonly tally = new SendTally();
  readonly records: readonly TopicRecord[];
  readonly travellers: readonly Traveller[];
  readonly #consumers: RestlessConsumer[] = [];
  readonly #producing: Promise<void>[] = [];
  readonly #consuming: Promise<void>[] = [];
  readonly #sendsEnd = new AbortController();
  readonly #end = new AbortController();
  readonly #fail: (problem: string) => void;
  #isClosed = false;

  constructor(
    private readonly world: World,
    folder: string,
    fail: (problem: string) => void,
  ) {
    // What the close cuts short is no news.
    this.#fail = (problem) => {
      if (!this.#isClosed) fail(problem);
    };
    setMaxListeners(0, this.#sendsEnd.signal, this.#end.signal);
    mkdirSync(folder);
    this.records = TOPIC_PLANS.map((plan) => new TopicRecord(plan, folder));
    this.travellers = world.places.map((home) => new Traveller(world, home));
  }

  get deliveries(): number {
    return this.#consumers.reduce((sum, { deliveries }) => sum + deliveries, 0);
  }

  async start(sendsPerSecond: number): Promise<void> {
    const { admin } = this.world.place(REGIONS[0]);
    for (const { namespace, policies } of TOPIC_PLANS) {
      const path = `namespaces/${namespace}`;
      await eventually(async () => {
        const { status, body } = await admin.request('PUT', path, { replication_clusters: REGIONS });
        assert([204, 409].includes(status), JSON.stringify(body));
        for (const [method, policy, value] of policies) await admin.write(method, `${path}/${policy}`, value);
      }, PATIENCE_MS);
    }
    for (const place of this.world.places) await this.awaitSettings(place);
    const perSecond = sendsPerSecond / this.records.length / this.travellers.length;
    await Promise.all(
      this.records.flatMap((record, index) => {
        this.#startConsumers(record, index);
        return [
          ...Array.from({ length: READER_COUNT }, (_, number) => this.#startReader(record, number, index + number)),
          ...this.travellers.map((_, number) => this.#startProducer(record, number, index, perSecond)),
        ];
      }),
    );
  }

  /** Resolves once the region has the namespaces and their policies. */
  async awaitSettings({ admin }: Place): Promise<void> {
    await eventually(async () => {
      for (const { namespace, policies } of TOPIC_PLANS) {
        assert.deepEqual(await admin.get(`namespaces/${namespace}/replication`), REGIONS);
        for (const [, policy, value] of policies)
          assert.equal(await admin.get(`namespaces/${namespace}/${policy}`), value);
      }
    }, PATIENCE_MS);
  }

  /** Resolves once the site has confirmed a further send on each topic that needs no peer for that. */
  async awaitReceipts({ name, site }: Place): Promise<void> {
    const counts = this.records
      .filter(({ plan }) => !plan.isZeroLoss)
      .map(({ receiptCounts }) => ({ receiptCounts, before: receiptCounts.get(site) }));
    await eventually(() => {
      assert(
        counts.every(({ receiptCounts, before }) => receiptCounts.get(site) !== before),
        `${name} confirms no sends`,
      );
    }, PATIENCE_MS);
  }

  async awaitDeparture(place: Place): Promise<void> {
    await eventually(() => {
      assert(!this.travellers.some((traveller) => traveller.isIn(place)), `a client stays in ${place.name}`);
    }, PATIENCE_MS);
  }

  /** From now on the consumers are those that came through the faults. */
  async endSends(): Promise<void> {
    for (const consumer of this.#consumers) consumer.isCalm = true;
    this.#sendsEnd.abort();
    await Promise.all(this.#producing);
  }

  async endConsumers(): Promise<void> {
    this.#end.abort();
    await Promise.all(this.#consuming);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#sendsEnd.abort();
    this.#end.abort();
    await Promise.all(this.travellers.map(({ client }) => client.close()));
    for (const { history } of this.records) history.flush();
  }

  #traveller(index: number): Traveller {
    return this.travellers[index % this.travellers.length] ?? assert.fail();
  }

  /** A subscription's two consumers are at home in different regions, and meet when one of those is down. */
  #startConsumers(record: TopicRecord, index: number): void {
    for (const [subscription, facts] of SUBSCRIPTIONS.entries()) {
      const { type } = facts;
      const sight = (message: Message) => {
        const delivery = record.sight('delivered', message);
        // One that was due by the clock of the region that stored it is due everywhere.
        const regionNowMs = Date.now() + this.world.clocks.greatestLeadMs;
        const isEarly = type.endsWith('Shared') && regionNowMs < Number(message.properties.dueMs);
        if (isEarly) record.record({ ...delivery, kind: 'early', subscription });
        return delivery;
      };
      for (let count = 0; count < (type === 'Exclusive' ? 1 : 2); count++) {
        const whereabouts = this.#traveller(index + subscription + count);
        const consumer = new RestlessConsumer(whereabouts.client, {
          ...facts,
          topic: record.topic,
          history: record,
          whereabouts,
          sight,
          subscription,
          acksCumulatively: record.plan.cumulativeTypes.includes(type),
          // A hole would keep its key from another consumer.
          leavesDebts: type !== 'Key_Shared',
          fail: this.#fail,
        });
        this.#consumers.push(consumer);
        this.#consuming.push(consumer.run(this.#end.signal));
      }
    }
  }

  async #startReader(record: TopicRecord, number: number, travellerIndex: number): Promise<void> {
    const traveller = this.#traveller(travellerIndex);
    const { topic } = record;
    const reader = await eventually(() => traveller.client.createReader({ topic, start: 'earliest' }), PATIENCE_MS);
    (async () => {
      for await (const message of reader) {
        if (message.properties.marker) continue;
        record.record({ ...record.sight('followed', message), consumer: number, site: traveller.siteOf(message.id) });
      }
    })().catch((error: unknown) => {
      this.#fail(`reader ${number} of ${topic} failed: ${messageOf(error)}`);
    });
  }

  async #startProducer(record: TopicRecord, number: number, index: number, perSecond: number): Promise<void> {
    const { topic, plan } = record;
    const whereabouts = this.#traveller(number);
    const batching = BATCHINGS[(index + number) % BATCHINGS.length];
    const options = { topic, name: `producer-${number}`, batching, chunking: true, sendTimeoutMs: 2 * PATIENCE_MS };
    const producer = await eventually(() => whereabouts.client.createProducer(options), PATIENCE_MS);
    const compose = (sequence: number): OutgoingMessage => {
      const { key, isDelayed, regions } = traitsOf(plan, keyOf({ producer: number, sequence }));
      const message = {
        data: payloadOf(topic, number, sequence, plan.sizeOf),
        key: `key-${key}`,
        replicateTo: regions,
      };
      if (!isDelayed) return message;
      const deliverAt = Date.now() + Math.floor(Math.random() * DELAY_MS_MAX);
      return { ...message, deliverAt, properties: { dueMs: String(deliverAt) } };
    };
    const role = {
      topic,
      history: record,
      whereabouts,
      number,
      compose,
      perSecond,
      tally: this.tally,
      fail: this.#fail,
    };
    this.#producing.push(produceSteadily(producer, { ...role, mayBeRefused: plan.isZeroLoss }, this.#sendsEnd.signal));
  }
}
