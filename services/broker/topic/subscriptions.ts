import assert from 'node:assert';
import type { CursorRecord } from '../../../proto/generated/geminga/CursorRecord.js';
import { checkName } from '../../../lib/log/names.js';
import type { Policies } from '../../../lib/metadata/policies.js';
import { Cursor, FIRST_EPOCH } from '../cursors/cursor.js';
import type { Pairs } from '../cursors/subscription-properties.js';
import type { TopicCursors } from '../cursors/topic-cursors.js';
import { overlap } from '../dispatch/key-owners.js';
import { BrokerError } from '../errors.js';
import type { NamedStart } from '../failover/switching.js';
import { probeRivals, whyNoConsumer, whyNoSubscription } from '../limits/client-counts.js';
import { isShared, type Consumer, type ConsumerIdentity } from './consumer.js';
import { Subscription, type SubscribedTopic } from './subscription.js';

const SUBSCRIPTIONS_PER_TOPIC_MAX = 10_000;
/** How long a reader's position is kept for it after a seek has closed it. */
const SEEK_GRACE_MS = 60_000;

export interface SubscribeRequest {
  readonly name: string;
  readonly isDurable: boolean;
  /** Asked only if the subscription is new. */
  readonly startOffset: () => Promise<number>;
  /** Likewise taken only if it is new. */
  readonly properties?: Pairs;
  /** A reader's. Its place, if it has one, wins over the offset. */
  readonly start?: NamedStart;
  /** Other partitions have it already, so no policy refuses it. */
  readonly isInherited?: boolean;
}

function isInTheWay({ type, keySharing }: ConsumerIdentity, joining: ConsumerIdentity): boolean {
  return (
    type === 'Exclusive' ||
    (type === 'Key_Shared' && overlap(keySharing?.ranges ?? [], joining.keySharing?.ranges ?? []))
  );
}

/** The subscriptions of one topic, readers included. */
export class Subscriptions {
  readonly #byName = new Map<string, Subscription>();
  readonly #onDeserted = (subscription: Subscription): void => {
    const isExpectedBack = Date.now() - subscription.soughtAtMs < SEEK_GRACE_MS;
    if (!subscription.isDurable && !isExpectedBack && this.#byName.get(subscription.name) === subscription) {
      this.#byName.delete(subscription.name);
    }
  };

  /** With no cursors, no subscription is durable, whatever it asks for. */
  constructor(
    private readonly topic: SubscribedTopic,
    private readonly cursors?: TopicCursors,
  ) {
    for (const cursor of cursors?.all() ?? []) this.#add(cursor, cursors);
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
  async open(request: SubscribeRequest): Promise<Subscription> {
    const { name, isDurable, startOffset, properties = [], start: named, isInherited } = request;
    checkName('subscription', name);
    const store = isDurable ? this.cursors : undefined;
    if (!this.#byName.has(name)) {
      if (!isInherited) this.#checkRoomFor(name);
      const start = named?.place?.before ?? (await this.topic.reader.vectorAt(await startOffset()));
      this.topic.checkOpen();
      if (!isInherited) this.#checkRoomFor(name);
      if (this.#byName.size >= SUBSCRIPTIONS_PER_TOPIC_MAX) {
        throw new BrokerError('notAllowed', `a topic has at most ${SUBSCRIPTIONS_PER_TOPIC_MAX} subscriptions`);
      }
      if (!this.#byName.has(name)) {
        this.#add(store?.create(name, start) ?? new Cursor(name, FIRST_EPOCH, start), store);
        // A tombstone may hold some that another region wrote as it was being deleted.
        const created = this.get(name);
        if (properties.length > 0 || created.properties.length > 0) created.properties = properties;
      }
    }
    const subscription = this.get(name);
    if (subscription.isDurable !== (store !== undefined)) {
      throw new BrokerError(
        'notAllowed',
        `${name} is already the name of a ${isDurable ? 'reader' : 'durable subscription'}`,
      );
    }
    this.topic.checkOpen();
    // A broker that has lost the topic unawares would resend what the new owner has taken acks for.
    await store?.confirmOwnership();
    await subscription.saveAcks();
    return subscription;
  }

  async subscribe(request: SubscribeRequest, identity: ConsumerIdentity): Promise<Consumer> {
    const others = this.#byName.get(request.name)?.consumers ?? [];
    // One that is in the way may be this same client, on a connection that has died unnoticed.
    await others.find((other) => isInTheWay(other.identity, identity))?.identity.link.probe();
    const whyCrowded = (): ReturnType<typeof whyNoConsumer> =>
      whyNoConsumer(this.topic, this.#byName, request, identity.link);
    const rivals = whyCrowded()?.rivals;
    if (rivals) await probeRivals(rivals, identity.link);
    for (;;) {
      // First too, so that a consumer which is refused leaves no subscription behind.
      let crowded = whyCrowded();
      if (crowded) throw crowded.error;
      const subscription = await this.open(request);
      const admission = await this.topic.switching?.admit(subscription, identity, request.start);
      this.topic.checkOpen();
      if (this.#byName.get(request.name) !== subscription || admission?.isCurrent() === false) continue;
      if ((crowded = whyCrowded())) throw crowded.error;
      const consumer = subscription.attach(identity);
      admission?.apply(consumer);
      return consumer;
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
    if (subscription.isDurable) this.cursors?.unsubscribe(name, options.isReplicated);
    return subscription.saveAcks();
  }

  /** For a change that the peer has not had from a third region. */
  noteChangeIn(region: string, { name, acks, packedAcks, batches }: CursorRecord): void {
    const subscription = this.#byName.get(name);
    if (!subscription || acks.length + packedAcks.length + batches.length === 0) return;
    subscription.peerAcks = { count: (subscription.peerAcks?.count ?? 0) + 1, region };
  }

  mergeFromPeer(record: CursorRecord): void {
    const subscription = this.#byName.get(record.name);
    const { cursors } = this;
    assert(cursors);
    const startBefore = subscription?.cursor.start;
    cursors.mergeFromPeer(record);
    const cursor = cursors.get(record.name);
    if (!subscription?.isDurable) {
      if (cursor && subscription) this.#remove(subscription);
      if (cursor) this.#add(cursor, cursors);
    } else if (!cursor) {
      if (subscription.consumers.length > 0) subscription.cursor = cursors.revive(subscription.cursor);
      else this.#remove(subscription);
    } else if (cursor !== subscription.cursor) {
      subscription.replaceCursor(cursor);
    } else if (startBefore && cursor.start !== startBefore && subscription.group) {
      if (isShared(subscription.group.type)) subscription.group.rewind();
      // Any other consumer would drop ids below its last cumulative ack. It gets a new floor as it comes back.
      else if (cursor.backlog(startBefore) > 0) subscription.evictConsumers();
    }
  }

  /** The first offset that any consumer still needs. */
  get neededFrom(): number {
    let offset = Infinity;
    for (const { group } of this.#byName.values()) offset = Math.min(offset, group?.dispatcher.neededFrom ?? Infinity);
    return offset;
  }

  /** Returns `neededFrom`, for the price of one walk. */
  dispatch(): number {
    let neededFrom = Infinity;
    for (const { group } of this.#byName.values()) {
      if (!group) continue;
      group.dispatcher.dispatch();
      neededFrom = Math.min(neededFrom, group.dispatcher.neededFrom);
    }
    return neededFrom;
  }

  /** For when the topic has been terminated. */
  resume(): void {
    for (const subscription of this.#byName.values()) subscription.resume();
  }

  onPolicies(previous: Policies): void {
    const { policies } = this.topic;
    const isDelaySwitched = policies.delayedDelivery.isActive !== previous.delayedDelivery.isActive;
    for (const subscription of this.all) {
      const { group } = subscription;
      group?.setPolicies(policies);
      // Dispatch has to start afresh, and the consumers to drop what they have queued.
      if (isDelaySwitched && group && isShared(group.type)) subscription.evictConsumers();
      else subscription.resume();
    }
  }

  sweep(nowMs: number): void {
    for (const subscription of this.#byName.values()) {
      subscription.meter.endInterval(nowMs);
      for (const consumer of subscription.consumers) consumer.meter.endInterval(nowMs);
      if (subscription.consumers.length === 0) this.#onDeserted(subscription);
    }
  }

  #checkRoomFor(name: string): void {
    const refusal = this.#byName.has(name) ? undefined : whyNoSubscription(this.topic, this.#byName.size);
    if (refusal) throw refusal;
  }

  #add(cursor: Cursor, store: TopicCursors | undefined): void {
    this.#byName.set(cursor.name, new Subscription(this.topic, cursor, store, this.#onDeserted));
  }

  #remove(subscription: Subscription): void {
    subscription.evictConsumers();
    this.#byName.delete(subscription.name);
  }
}
