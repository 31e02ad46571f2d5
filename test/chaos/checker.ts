import assert from 'node:assert/strict';
import type { Event } from './history.js';
import { gatherViolations, keyOf, nameOf, type Report, type Violation } from './violations.js';

export interface SubscriptionFacts {
  readonly name: string;
  readonly type: 'Exclusive' | 'Failover' | 'Shared' | 'Key_Shared';
}

/** What the topic held at the end. */
class Log {
  readonly keys: number[] = [];
  readonly #places: number[] = [];
  readonly #indexes = new Map<number, number>();

  constructor(
    history: Iterable<Event>,
    private readonly report: Report,
  ) {
    const lastSequences = new Map<number, number>();
    for (const event of history) {
      if (event.kind !== 'read') continue;
      const { producer = 0, sequence = 0, place = 0 } = event;
      const key = keyOf(event);
      if (this.#indexes.has(key)) {
        report('duplicated', `${nameOf(key)} is in the topic twice`);
        continue;
      }
      const last = lastSequences.get(producer) ?? -1;
      if (sequence < last) report('reordered', `${nameOf(key)} is stored after its message ${last}`);
      if (place <= (this.#places.at(-1) ?? -1)) report('reordered', `the ids do not rise at ${nameOf(key)}`);
      lastSequences.set(producer, sequence);
      this.#indexes.set(key, this.keys.push(key) - 1);
      this.#places.push(place);
    }
  }

  indexOf(event: Event): number | undefined {
    return this.#indexes.get(keyOf(event));
  }

  /** A message that a client has seen with an id must still be there, with that id. */
  find(event: Event, how: string): number | undefined {
    const index = this.indexOf(event);
    if (index === undefined) this.report('lost', `${nameOf(keyOf(event))} ${how}, and is not in the topic`);
    else if (this.#places[index] !== event.place) {
      this.report('duplicated', `${nameOf(keyOf(event))} ${how} under one id, and is in the topic under another`);
    }
    return index;
  }
}

/** Its arrays follow the log's order. */
class Subscription {
  readonly #isAcked: Uint8Array;
  /** When the first receipt for an ack came, or 0, and to which consumer. */
  readonly #receiptTimes: Float64Array;
  readonly #receiptHolders: Uint32Array;
  readonly #openingTimes = new Map<number, number>();
  #firstUnacked = 0;
  #lastDelivered = -1;

  constructor(
    private readonly facts: SubscriptionFacts,
    private readonly log: Log,
    private readonly report: Report,
  ) {
    this.#isAcked = new Uint8Array(log.keys.length);
    this.#receiptTimes = new Float64Array(log.keys.length);
    this.#receiptHolders = new Uint32Array(log.keys.length);
  }

  note(event: Event, time: number): void {
    const { kind, consumer = 0 } = event;
    if (kind === 'opened') {
      this.#openingTimes.set(consumer, time);
      this.#lastDelivered = -1;
      return;
    }
    const index = kind === 'delivered' ? this.log.find(event, 'was delivered') : this.log.indexOf(event);
    if (index === undefined) return;
    if (kind === 'delivered') {
      this.#checkRedelivery(index, consumer);
      if (this.facts.type === 'Exclusive') this.#checkOrder(index);
    } else if (kind === 'acked') {
      this.#isAcked[index] = 1;
      while (this.#isAcked[this.#firstUnacked]) this.#firstUnacked++;
    } else if (this.#receiptTimes[index] === 0) {
      this.#receiptTimes[index] = time;
      this.#receiptHolders[index] = consumer;
    }
  }

  checkDrained(): void {
    for (const [index, isAcked] of this.#isAcked.entries()) {
      if (!isAcked) this.report('lost', `${this.#name(index)} was never acknowledged, yet is not delivered`);
    }
  }

  /** A delivery to another consumer that was open already may have been on its way when the receipt came. */
  #checkRedelivery(index: number, consumer: number): void {
    const receiptTime = this.#receiptTimes[index] ?? 0;
    if (receiptTime === 0) return;
    if (consumer === this.#receiptHolders[index] || (this.#openingTimes.get(consumer) ?? 0) > receiptTime) {
      this.report('wrongly redelivered', `${this.#name(index)} came to consumer ${consumer} after its ack's receipt`);
    }
  }

  /** Delivery goes on in order or starts again, and in both cases passes over nothing but acknowledged messages. */
  #checkOrder(index: number): void {
    let expected = Math.max(this.#firstUnacked, index > this.#lastDelivered ? this.#lastDelivered + 1 : 0);
    while (expected < index && this.#isAcked[expected]) expected++;
    if (expected < index) {
      this.report('reordered', `${this.#name(index)} came ahead of ${nameOf(this.log.keys[expected] ?? 0)}`);
    }
    this.#lastDelivered = index;
  }

  #name(index: number): string {
    return `on ${this.facts.name}, ${nameOf(this.log.keys[index] ?? 0)}`;
  }
}

/**
 * Judges one topic's history, which it walks twice. By its end the subscriptions have been drained, with everything
 * delivered acknowledged, and the topic has been read whole. A send with no receipt may or may not be stored.
 */
export function check(history: Iterable<Event>, subscriptionFacts: readonly SubscriptionFacts[]): Violation[] {
  return gatherViolations((report) => {
    judge(history, subscriptionFacts, report);
  });
}

function judge(history: Iterable<Event>, subscriptionFacts: readonly SubscriptionFacts[], report: Report): void {
  const log = new Log(history, report);
  const subscriptions = subscriptionFacts.map((facts) => new Subscription(facts, log, report));
  const sent = new Set<number>();
  let latestReceipted = -1;
  let time = 0;
  for (const event of history) {
    const { kind } = event;
    time++;
    if (kind === 'garbled') {
      report('invented', `the message at place ${event.place ?? 0} has bytes that were never sent`);
    } else if (kind === 'sent') {
      sent.add(keyOf(event));
      if ((log.indexOf(event) ?? Infinity) < latestReceipted) {
        report('reordered', `${nameOf(keyOf(event))} is stored ahead of one whose receipt came before it was sent`);
      }
    } else if (kind === 'receipted') {
      latestReceipted = Math.max(latestReceipted, log.find(event, 'had a receipt') ?? -1);
    } else if ((kind === 'read' || kind === 'delivered') && !sent.has(keyOf(event))) {
      report('invented', `${nameOf(keyOf(event))} was ${kind} without having been sent`);
    } else if (kind !== 'read') {
      (subscriptions[event.subscription ?? 0] ?? assert.fail('an event names no subscription')).note(event, time);
    }
  }
  for (const subscription of subscriptions) subscription.checkDrained();
}
