import type { TopicName } from '../lib/log/names.js';
import { checkInteger, parseTopic } from './arguments.js';
import type { Brokers } from './brokers.js';
import type { MessageId } from './message-id.js';
import type { Message } from './message.js';
import { consumerClosed } from './partition-receiver.js';
import { Producer } from './producer.js';

export interface DeadLetterOptions {
  /** A message is received at most this many times more than once. */
  maxRedeliveries: number;
  /** `<topic>-<subscription>-DLQ` by default. */
  topic?: string;
  /** A subscription to create on that topic, for a cluster that keeps only what a subscription is owed. */
  initialSubscription?: string;
}

/** Sends the messages that a consumer has given up on to another topic. */
export class DeadLetters {
  readonly maxRedeliveries: number;
  readonly #topic: string | undefined;
  readonly #producers = new Map<string, Promise<Producer>>();
  #isClosed = false;

  constructor(
    private readonly brokers: Brokers,
    private readonly subscription: string,
    private readonly options: DeadLetterOptions,
  ) {
    this.maxRedeliveries = checkInteger('deadLetter.maxRedeliveries', options.maxRedeliveries, 0);
    this.#topic = options.topic === undefined ? undefined : parseTopic(options.topic).full;
  }

  /** A pattern must not feed a consumer its own dead letters. */
  isTarget({ base }: TopicName): boolean {
    return this.#topic === undefined ? base.local.endsWith(`-${this.subscription}-DLQ`) : base.full === this.#topic;
  }

  async send(source: TopicName, { id, data, isNull, key, orderingKey, eventTime, ...rest }: Message): Promise<void> {
    const topic = this.#topic ?? `${source.base.full}-${this.subscription}-DLQ`;
    const properties = { ...rest.properties, REAL_TOPIC: source.full, ORIGIN_MESSAGE_ID: pulsarText(id) };
    const opening = this.#producerOf(topic);
    let producer: Producer | undefined;
    try {
      producer = await opening;
      await producer.send({ data: isNull ? null : data, key, orderingKey, eventTime, properties });
    } catch (error) {
      // It may have been refused for good, so the next letter gets a new one.
      if (this.#producers.get(topic) === opening) this.#producers.delete(topic);
      await producer?.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.allSettled(Array.from(this.#producers.values(), async (opening) => (await opening).close()));
  }

  #producerOf(topic: string): Promise<Producer> {
    if (this.#isClosed) throw consumerClosed();
    const options = { topic, chunking: true, initialSubscription: this.options.initialSubscription };
    const opening = this.#producers.get(topic) ?? Producer.open(this.brokers, options, () => undefined);
    this.#producers.set(topic, opening);
    return opening;
  }
}

/** As Pulsar's own clients write an id. */
function pulsarText({ ledgerId, entryId, partition, batchIndex }: MessageId): string {
  return [ledgerId, entryId, partition, ...(batchIndex < 0 ? [] : [batchIndex])].join(':');
}
