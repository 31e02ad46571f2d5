import { setImmediate as nextTurn } from 'node:timers/promises';
import { hasCode } from '../../client/errors.js';
import type { Client, Consumer, Message, MessageId } from '../../client/index.js';
import { pause } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { SubscriptionFacts } from './checker.js';
import type { Event, Recorder } from './history.js';
import type { Whereabouts } from './whereabouts.js';

const TICK_MS = 50;
const LIFE_MS_MAX = 40_000;
const HOLE_MS_MAX = 15_000;
const HOLE_SHARE = 0.03;
const REDELIVERIES_PER_TICK = 0.005;
const PASSING = ['unreachable', 'disconnected', 'unavailable', 'timeout', 'busy'] as const;

export interface ConsumerRole extends SubscriptionFacts {
  readonly topic: string;
  readonly history: Recorder;
  readonly whereabouts: Whereabouts;
  readonly sight: (message: Message) => Event;
  readonly subscription: number;
  readonly acksCumulatively: boolean;
  /** Once calm, it leaves its holes, or its tail, for good. */
  readonly leavesDebts?: boolean;
  readonly fail: (problem: string) => void;
}

interface Held {
  readonly id: MessageId;
  readonly delivery: Event;
  readonly stay: number;
  /** 0 unless it is a hole. */
  readonly ackAtMs: number;
}

let consumerCount = 0;

export const newConsumerNumber = () => ++consumerCount;

/** Leaves holes and fills them later, asks for messages again, and now and then makes way for a new consumer. */
export class RestlessConsumer {
  /** Once set, it acknowledges at once all that it ever will, and is replaced only on request. */
  isCalm = false;
  deliveries = 0;
  /** The greatest place that it has been delivered. */
  furthest = -1;
  #consumer: Consumer | undefined;
  #held: Held[] = [];
  #lifeEndsAtMs = 0;

  constructor(
    private readonly client: Client,
    readonly role: ConsumerRole,
  ) {}

  get isOpen(): boolean {
    return this.#consumer !== undefined && this.#lifeEndsAtMs > 0;
  }

  /** What the consumer holds is left for the next one. */
  replace(): void {
    this.#lifeEndsAtMs = 0;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { topic, name, type, history, subscription } = this.role;
    while (!signal.aborted) {
      const number = newConsumerNumber();
      history.record({ kind: 'opened', subscription, consumer: number });
      try {
        const consumer = await this.client.subscribe({ topic, subscription: name, type, initialPosition: 'earliest' });
        await this.#live(consumer, number, signal);
      } catch (error) {
        this.#noteFailure(error);
        await pause(4 * TICK_MS, signal);
      }
    }
  }

  async #live(consumer: Consumer, number: number, signal: AbortSignal): Promise<void> {
    this.#consumer = consumer;
    this.#lifeEndsAtMs = performance.now() + Math.random() * LIFE_MS_MAX;
    const receiving = (async () => {
      for await (const message of consumer) this.#onMessage(message, number);
    })().catch(this.#noteFailure.bind(this));
    while (!signal.aborted && (this.isCalm ? 0 : performance.now()) < this.#lifeEndsAtMs) {
      this.#ackWhatIsDue(consumer);
      if (!this.isCalm && Math.random() < REDELIVERIES_PER_TICK) {
        consumer.redeliver(this.#held.splice(0).map(({ id }) => id));
      }
      await pause(TICK_MS, signal);
    }
    this.#consumer = undefined;
    await consumer.close();
    await receiving;
    this.#held = [];
  }

  #onMessage(message: Message, consumer: number): void {
    const { history, whereabouts, sight, subscription } = this.role;
    const delivery = { ...sight(message), subscription, consumer, site: whereabouts.siteOf(message.id) };
    history.record(delivery);
    this.deliveries++;
    this.furthest = Math.max(this.furthest, delivery.place ?? 0);
    const ackAtMs = Math.random() < HOLE_SHARE ? performance.now() + Math.random() * HOLE_MS_MAX : 0;
    this.#held.push({ id: message.id, delivery, stay: whereabouts.stay, ackAtMs });
  }

  /** The ids may be those of a region that the client has left. */
  #ackWhatIsDue(consumer: Consumer): void {
    const { history, whereabouts, acksCumulatively, leavesDebts } = this.role;
    // Often in the middle of a batch.
    const upTo = this.#held[this.isCalm ? this.#held.length - 1 : Math.floor(Math.random() * this.#held.length)];
    if (!upTo || (this.isCalm && leavesDebts && acksCumulatively)) return;
    const dueByMs = this.isCalm ? (leavesDebts ? 0 : Infinity) : performance.now();
    const { site, place = 0 } = upTo.delivery;
    const isDue = ({ delivery, ackAtMs }: Held) =>
      acksCumulatively ? delivery.site === site && (delivery.place ?? 0) <= place : ackAtMs <= dueByMs;
    const due = this.#held.filter(isDue);
    this.#held = this.#held.filter((held) => !isDue(held));
    for (const { delivery } of due) history.record({ ...delivery, kind: 'acked' });
    const acks = acksCumulatively ? [consumer.ackCumulative(upTo.id)] : due.map(({ id }) => consumer.ack(id));
    Promise.all(acks).then(async (outcomes) => {
      // Deliveries that were ahead of the receipt in the same read are recorded first.
      await nextTurn();
      if (outcomes.includes(false)) return;
      // After a move there is no telling which site gave the receipt.
      const confirmed = due.filter(({ stay }) => stay === whereabouts.stay);
      for (const { delivery } of confirmed) history.record({ ...delivery, kind: 'ackReceipted' });
    }, this.#noteFailure.bind(this));
  }

  #noteFailure(error: unknown): void {
    const { topic, name, fail } = this.role;
    if (!hasCode(error, ...PASSING)) fail(`a consumer of ${name} on ${topic} failed: ${messageOf(error)}`);
  }
}
