import type { Topic } from '../topic/topic.js';
import { expireStoredBy, watchCursor } from './expiry.js';
import type { Extents } from './extents.js';
import { durableOf } from './quotas.js';

/** Carries out one topic's TTL. It reads the log only when something may have expired. */
export class Ttl {
  /** No backlog holds an older entry, for as long as these are the subscriptions and none is moved. */
  #last = { oldestMs: 0, watches: new Array<() => boolean>() };

  constructor(
    private readonly topic: Topic,
    private readonly extents: Extents,
  ) {}

  /** Resolves to when time alone would next give it work. */
  async enforce(ttlMs: number): Promise<number> {
    const { topic } = this;
    const { policies } = topic;
    const subscriptions = durableOf(topic);
    if (subscriptions.every(({ backlog }) => backlog === 0)) return Infinity;
    const nowMs = Date.now();
    const { oldestMs, watches } = this.#last;
    const isUnmoved = watches.length === subscriptions.length && watches.every((isCurrent) => isCurrent());
    // An entry from another region may be old when it comes.
    if (isUnmoved && oldestMs + ttlMs > nowMs && topic.feeds.all.length === 0) return oldestMs + ttlMs;
    const next = subscriptions.map((subscription) => watchCursor(topic, subscription));
    const storedAtMs = await expireStoredBy(topic, await this.extents.learn(), subscriptions, nowMs - ttlMs, policies);
    this.#last = { oldestMs: Math.min(storedAtMs, nowMs), watches: next };
    return storedAtMs + ttlMs;
  }
}
