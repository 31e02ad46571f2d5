import type { Logger } from 'pino';
import type { CursorRecord } from '../../../proto/generated/geminga/CursorRecord.js';
import { checkName } from '../../../lib/log/names.js';
import { Cursor, FIRST_EPOCH } from '../cursors/cursor.js';
import type { TopicCursors } from '../cursors/topic-cursors.js';
import { BrokerError } from '../errors.js';
import type { LogReader } from '../log/log-reader.js';
import type { Consumer, ConsumerIdentity } from './consumer.js';
import type { MessageIds } from './message-ids.js';
import { Subscription, type SubscriptionHost } from './subscription.js';

const SUBSCRIPTIONS_PER_TOPIC_MAX = 10_000;
/** How long a reader's position is kept for it after a seek has closed it. */
const SEEK_GRACE_MS = 60_000;

export interface SubscribeRequest {
  readonly name: string;
  readonly isDurable: boolean;
  /** Asked only if the subscription is new. */
  readonly startOffset: () => Promise<number>;
}

/** The subscriptions of one topic, readers included. */
export class Subscriptions implements SubscriptionHost {
  readonly #byName = new Map<string, Subscription>();

  constructor(
    readonly reader: LogReader,
    readonly ids: MessageIds,
    readonly cursors: TopicCursors,
    readonly partition: number,
    readonly logger: Logger,
    readonly checkOpen: () => void,
  ) {
    for (const cursor of cursors.all()) this.#add(cursor, true);
  }

  get all(): Subscription[] {
    return [...this.#byName.values()];
  }

  get consumerCount(): number {
    return this.all.reduce((count, subscription) => count + subscription.consumers.length, 0);
  }

  has(name: string): boolean {
    return this.#byName.has(name);
  }

  get(name: string): Subscription {
    const subscription = this.#byName.get(name);
    if (!subscription) throw new BrokerError('noSubscription', `subscription ${name} does not exist`);
    return subscription;
  }

  /** Resolves once the subscription exists and, if it is durable, would outlive the broker. */
  async open({ name, isDurable, startOffset }: SubscribeRequest): Promise<Subscription> {
    checkName('subscription', name);
    if (!this.#byName.has(name)) {
      const start = await this.reader.vectorAt(await startOffset());
      this.checkOpen();
      if (this.#byName.size >= SUBSCRIPTIONS_PER_TOPIC_MAX) {
        throw new BrokerError('notAllowed', `a topic has at most ${SUBSCRIPTIONS_PER_TOPIC_MAX} subscriptions`);
      }
      if (!this.#byName.has(name)) {
        this.#add(isDurable ? this.cursors.create(name, start) : new Cursor(name, FIRST_EPOCH, start), isDurable);
      }
    }
    const subscription = this.get(name);
    if (subscription.isDurable !== isDurable) {
      throw new BrokerError(
        'notAllowed',
        `${name} is already the name of a ${isDurable ? 'reader' : 'durable subscription'}`,
      );
    }
    this.checkOpen();
    // A broker that has lost the topic unawares would resend what the new owner has taken acks for.
    if (isDurable) await this.cursors.confirmOwnership();
    await subscription.saveAcks();
    return subscription;
  }

  async subscribe(request: SubscribeRequest, identity: ConsumerIdentity): Promise<Consumer> {
    const holder = this.#byName.get(request.name)?.consumers[0]?.identity;
    // The holder may be this same client, on a connection that has died unnoticed.
    if (holder?.type === 'Exclusive') await holder.link.probe();
    for (;;) {
      const subscription = await this.open(request);
      this.checkOpen();
      if (this.#byName.get(request.name) === subscription) return subscription.attach(identity);
    }
  }

  /** `by` is the consumer that asks, if one does. It is closed without being told. A refusal is thrown at once. */
  unsubscribe(name: string, options: { by?: Consumer; force: boolean; isReplicated: boolean }): Promise<void> {
    const subscription = this.get(name);
    if (!options.force && subscription.consumers.some((consumer) => consumer !== options.by)) {
      throw new BrokerError('consumerBusy', `subscription ${name} has connected consumers`);
    }
    options.by?.close();
    this.#remove(subscription);
    if (subscription.isDurable) this.cursors.unsubscribe(name, options.isReplicated);
    return subscription.saveAcks();
  }

  mergeFromPeer(record: CursorRecord): void {
    const subscription = this.#byName.get(record.name);
    const startBefore = subscription?.cursor.start;
    this.cursors.mergeFromPeer(record);
    const cursor = this.cursors.get(record.name);
    if (!subscription?.isDurable) {
      if (cursor && subscription) this.#remove(subscription);
      if (cursor) this.#add(cursor, true);
    } else if (!cursor) {
      if (subscription.consumers.length > 0) subscription.cursor = this.cursors.revive(subscription.cursor);
      else this.#remove(subscription);
    } else if (cursor !== subscription.cursor) {
      subscription.replaceCursor(cursor);
    } else if (cursor.start !== startBefore && subscription.consumers[0]?.identity.type !== 'Exclusive') {
      // An Exclusive consumer would drop ids below its last cumulative ack, so those entries wait for the next one.
      subscription.dispatcher.rewind();
    }
  }

  /** Returns the first offset that any consumer still needs. */
  dispatch(): number {
    let neededFrom = Infinity;
    for (const { dispatcher } of this.#byName.values()) {
      dispatcher.dispatch();
      neededFrom = Math.min(neededFrom, dispatcher.neededFrom);
    }
    return neededFrom;
  }

  onDeserted(subscription: Subscription): void {
    const isExpectedBack = Date.now() - subscription.soughtAtMs < SEEK_GRACE_MS;
    if (!subscription.isDurable && !isExpectedBack && this.#byName.get(subscription.name) === subscription) {
      this.#byName.delete(subscription.name);
    }
  }

  sweep(nowMs: number): void {
    for (const subscription of this.#byName.values()) {
      subscription.meter.endInterval(nowMs);
      for (const consumer of subscription.consumers) consumer.meter.endInterval(nowMs);
      if (subscription.consumers.length === 0) this.onDeserted(subscription);
    }
  }

  #add(cursor: Cursor, isDurable: boolean): void {
    this.#byName.set(cursor.name, new Subscription(this, cursor, isDurable));
  }

  #remove(subscription: Subscription): void {
    subscription.evictConsumers();
    this.#byName.delete(subscription.name);
  }
}
