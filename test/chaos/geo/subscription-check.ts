import type { SubscriptionFacts } from '../checker.js';
import type { Event } from '../history.js';
import { keyOf, nameOf, type Report } from '../violations.js';
import type { Traits } from './checker.js';
import type { SiteLog } from './site-log.js';

/** Messages of one site that the subscription keeps in order. */
interface Lane {
  readonly keys: number[];
  firstUnacked: number;
  /** By consumer: the first that it has not been given, and that was not acknowledged when this was last moved. */
  readonly nexts: Map<number, number>;
}

interface Receipt {
  readonly time: number;
  readonly consumer: number;
}

/** Judges one subscription, which is the same one in every region. */
export class SubscriptionCheck {
  readonly #acked = new Set<number>();
  /** By site and message: the first for an ack. */
  readonly #receipts = new Map<number, Map<number, Receipt>>();
  readonly #consumers = new Map<number, { readonly openingTime: number; readonly given: Set<number> }>();
  readonly #lanes = new Map<string, Lane>();
  #isSynced = false;

  constructor(
    private readonly facts: SubscriptionFacts,
    private readonly logs: ReadonlyMap<number, SiteLog>,
    private readonly traitsOf: (key: number) => Traits,
    private readonly report: Report,
  ) {
    for (const { site, keys } of logs.values()) for (const key of keys) this.#laneOf(site, key)?.keys.push(key);
  }

  note(event: Event, time: number): void {
    const { kind, consumer = 0, site = 0 } = event;
    const key = keyOf(event);
    if (kind === 'opened') {
      this.#consumers.set(consumer, { openingTime: time, given: new Set() });
    } else if (kind === 'delivered') {
      this.#checkRedelivery(key, site, consumer);
      this.#checkOrder(key, site, consumer);
    } else if (kind === 'acked') {
      this.#acked.add(key);
    } else if (kind === 'early') {
      this.report('early', `${this.#name(key)} was delivered before its time`);
    } else if (!this.#isSynced) {
      const receipts = this.#receipts.get(site) ?? new Map<number, Receipt>();
      if (!receipts.has(key)) this.#receipts.set(site, receipts.set(key, { time, consumer }));
    }
  }

  noteSynced(): void {
    this.#isSynced = true;
  }

  checkDrained(): void {
    for (const { region, keys } of this.logs.values()) {
      for (const key of keys.filter((one) => !this.#acked.has(one))) {
        this.report('skipped', `${this.#name(key)} was never acknowledged, yet ${region} does not deliver it`);
      }
    }
  }

  /** An ack binds the site that gave its receipt at once, and the others once it is known to have reached them. */
  #checkRedelivery(key: number, site: number, consumer: number): void {
    const receipt = this.#receipts.get(site)?.get(key);
    const openingTime = this.#consumers.get(consumer)?.openingTime ?? 0;
    // A delivery to another consumer that was open already may have been on its way when the receipt came.
    if (receipt && (receipt.consumer === consumer || openingTime > receipt.time)) {
      this.report('wrongly redelivered', `${this.#name(key)} came to consumer ${consumer} after its ack's receipt`);
    } else if (this.#isSynced && !this.traitsOf(key).regions) {
      // Twins that name regions may never meet, and then share no ack.
      const acker = [...this.logs.values()].find((log) => this.#receipts.get(log.site)?.has(key));
      if (acker) this.report('wrongly redelivered', `${this.#name(key)} came after its ack from ${acker.region}`);
    }
  }

  /** A consumer is taken past nothing in the site's order that it has not been given, unless that is acknowledged. */
  #checkOrder(key: number, site: number, consumer: number): void {
    const given = this.#consumers.get(consumer)?.given.add(key);
    const log = this.logs.get(site);
    const lane = log && this.#laneOf(site, key);
    if (!lane) return;
    const at = (index: number) => lane.keys[index] ?? -1;
    while (this.#acked.has(at(lane.firstUnacked))) lane.firstUnacked++;
    let next = Math.max(lane.firstUnacked, lane.nexts.get(consumer) ?? 0);
    while (this.#acked.has(at(next)) || given?.has(at(next))) next++;
    lane.nexts.set(consumer, next);
    if ((log.indexes.get(at(next)) ?? Infinity) < (log.indexes.get(key) ?? -1)) {
      this.report('reordered', `${this.#name(key)} came ahead of ${nameOf(at(next))} in ${log.region}`);
    }
  }

  #laneOf(site: number, message: number): Lane | undefined {
    const { type } = this.facts;
    const { key, isDelayed } = this.traitsOf(message);
    if (type === 'Shared' || (type === 'Key_Shared' && isDelayed)) return undefined;
    const name = `${site} ${type === 'Key_Shared' ? key : ''}`;
    const lane = this.#lanes.get(name) ?? { keys: [], firstUnacked: 0, nexts: new Map<number, number>() };
    this.#lanes.set(name, lane);
    return lane;
  }

  #name(key: number): string {
    return `on ${this.facts.name}, ${nameOf(key)}`;
  }
}
