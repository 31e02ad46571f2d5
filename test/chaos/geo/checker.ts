import assert from 'node:assert/strict';
import type { SubscriptionFacts } from '../checker.js';
import type { Event } from '../history.js';
import { gatherViolations, keyOf, nameOf, producerOf, type Report, type Violation } from '../violations.js';
import { SiteLog } from './site-log.js';
import { regionOf } from './sites.js';
import { SubscriptionCheck } from './subscription-check.js';

export interface Traits {
  /** What Key_Shared goes by. */
  readonly key: number;
  readonly isDelayed: boolean;
  /** Undefined unless the message names its regions. */
  readonly regions: readonly string[] | undefined;
}

export interface TopicFacts {
  /** The sites that are left at the end. */
  readonly survivors: readonly number[];
  readonly isZeroLoss: boolean;
  readonly subscriptions: readonly SubscriptionFacts[];
  readonly readerCount: number;
  readonly traitsOf: (message: number) => Traits;
}

/** Well within what the client remembers, in order to drop what a new region repeats. */
const READER_MEMORY = 50_000;

/** Judges what became of the messages themselves. */
class TopicCheck {
  readonly #logs: ReadonlyMap<number, SiteLog>;
  readonly #sent = new Set<number>();
  /** For the messages that are known to have been sent to just one site. In each producer's order. */
  readonly #soleSites = new Map<number, number>();
  /** For the others that had a receipt: the site that gave it, and the client's stay there. */
  readonly #resends = new Map<number, { readonly site: number; readonly stay: number }>();
  /** By site: the furthest in its log of those whose receipts it has given so far. */
  readonly #latestReceipted = new Map<SiteLog, number>();
  /** For each reader: its messages in order, each with its turn. */
  readonly #followed: Map<number, number>[];

  constructor(
    private readonly facts: TopicFacts,
    private readonly report: Report,
  ) {
    this.#logs = new Map(facts.survivors.map((site) => [site, new SiteLog(site, report)]));
    this.#followed = Array.from({ length: facts.readerCount }, () => new Map<number, number>());
  }

  judge(history: Iterable<Event>): void {
    const { facts, report } = this;
    for (const event of history) if (event.kind === 'read') this.#logs.get(event.site ?? 0)?.add(event);
    const subscriptions = facts.subscriptions.map(
      (one) => new SubscriptionCheck(one, this.#logs, facts.traitsOf, report),
    );
    let time = 0;
    for (const event of history) {
      const { kind, subscription = 0 } = event;
      time++;
      if (kind === 'garbled')
        report('invented', `the message at place ${event.place ?? 0} has bytes that were never sent`);
      else if (kind === 'sent') this.#noteSend(keyOf(event));
      else if (kind === 'receipted' || kind === 'receiptedAfterMove') this.#noteReceipt(event);
      else if (kind === 'synced') for (const one of subscriptions) one.noteSynced();
      else if (kind === 'read' || kind === 'followed') this.#noteSighting(event);
      else {
        if (kind === 'delivered') this.#noteSighting(event);
        (subscriptions[subscription] ?? assert.fail('an event names no subscription')).note(event, time);
      }
    }
    const held = new Set([...this.#logs.values()].flatMap(({ keys }) => keys));
    for (const log of this.#logs.values()) {
      this.#checkHolding(log, held);
      this.#checkTails(log);
      this.#checkOrder(log.keys, `in ${log.region}`);
    }
    for (const [reader, followed] of this.#followed.entries()) {
      this.#checkOrder(followed.keys(), `for reader ${reader}`);
      for (const key of held) {
        if (!followed.has(key) && !facts.traitsOf(key).regions)
          report('skipped', `reader ${reader} missed ${nameOf(key)}`);
      }
    }
    for (const subscription of subscriptions) subscription.checkDrained();
  }

  #noteSend(key: number): void {
    this.#sent.add(key);
    for (const [{ indexes, region }, latest] of this.#latestReceipted) {
      if ((indexes.get(key) ?? Infinity) > latest) continue;
      this.report('reordered', `${nameOf(key)} is ahead of one whose receipt ${region} gave before it was sent`);
    }
  }

  #noteReceipt(event: Event): void {
    const { kind, site = 0 } = event;
    const key = keyOf(event);
    const log = this.#logs.get(site);
    if (kind === 'receipted') this.#soleSites.set(key, site);
    else this.#resends.set(key, { site, stay: event.consumer ?? 0 });
    if (log) {
      // A resend's id may be that of a hidden twin.
      log.confirm(event, 'had a receipt', kind === 'receipted');
      this.#latestReceipted.set(log, Math.max(this.#latestReceipted.get(log) ?? -1, log.indexes.get(key) ?? -1));
    } else if (this.facts.isZeroLoss && ![...this.#logs.values()].some(({ indexes }) => indexes.has(key))) {
      this.report('lost', `${nameOf(key)} had a receipt under the zero-loss policy, and is in no region`);
    }
  }

  #noteSighting(event: Event): void {
    const { kind, site = 0, consumer = 0 } = event;
    const key = keyOf(event);
    if (!this.#sent.has(key)) {
      this.report('invented', `${nameOf(key)} was ${kind} without having been sent`);
      return;
    }
    // A reader that has moved may be shown a message under the id that it had before.
    if (kind !== 'read') this.#logs.get(site)?.confirm(event, `was ${kind}`, kind === 'delivered');
    if (kind !== 'followed') return;
    const followed = this.#followed[consumer] ?? assert.fail('an event names no reader');
    const turn = followed.get(key);
    if (turn === undefined) followed.set(key, followed.size);
    else if (followed.size - turn < READER_MEMORY)
      this.report('duplicated', `reader ${consumer} got ${nameOf(key)} twice`);
  }

  /** A region has all that any has and that is meant for it, and nothing else. */
  #checkHolding({ region, indexes }: SiteLog, held: Iterable<number>): void {
    for (const key of held) {
      const isMeant = this.facts.traitsOf(key).regions?.includes(region) ?? true;
      const sentTo = this.#soleSites.get(key);
      if (isMeant && !indexes.has(key))
        this.report('lost', `${nameOf(key)} is in another region, and not in ${region}`);
      if (!isMeant && indexes.has(key) && sentTo !== undefined && regionOf(sentTo) !== region) {
        this.report('leaked', `${nameOf(key)} is in ${region}, which it does not name`);
      }
    }
  }

  /** A site that is gone takes only the ends of its streams with it. */
  #checkTails({ region, indexes }: SiteLog): void {
    const firstMissing = new Map<string, number>();
    for (const [key, site] of this.#soleSites) {
      if (this.#logs.has(site)) continue;
      const stream = this.#streamOf(key, site);
      const missing = firstMissing.get(stream);
      if (!indexes.has(key)) firstMissing.set(stream, missing ?? key);
      else if (missing !== undefined && firstMissing.delete(stream)) {
        this.report('lost', `${nameOf(missing)} had a receipt, and ${region} has later ones without it`);
      }
    }
  }

  /** A resend's copy from another site may overtake what was confirmed before the move, but not the other resends. */
  #checkOrder(keys: Iterable<number>, where: string): void {
    const latest = new Map<string, number>();
    for (const key of keys) {
      const resend = this.#resends.get(key);
      const site = resend?.site ?? this.#soleSites.get(key);
      if (site === undefined) continue;
      const stream = this.#streamOf(key, site);
      const own = resend ? `${stream} ${resend.stay}` : stream;
      const before = Math.max(latest.get(stream) ?? -1, latest.get(own) ?? -1);
      if (key < before) this.report('reordered', `${where}, ${nameOf(key)} comes after ${nameOf(before)}`);
      latest.set(own, key);
    }
  }

  /** Order is promised among what one producer sent to one site, for the same regions. */
  #streamOf(key: number, site: number): string {
    return `${producerOf(key)} ${site} ${this.facts.traitsOf(key).regions?.join() ?? 'all'}`;
  }
}

/**
 * Judges one replicated topic's history, which it walks twice. By its end the survivors owe each other nothing, each has
 * been read whole, and the subscriptions have been drained in each. A send with no receipt may or may not be stored.
 */
export function checkRegions(history: Iterable<Event>, facts: TopicFacts): Violation[] {
  return gatherViolations((report) => {
    new TopicCheck(facts, report).judge(history);
  });
}
