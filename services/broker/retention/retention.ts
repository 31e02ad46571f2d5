import { countRemoved, gapsFromRecords } from '../../../lib/log/gaps.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import type { Offloaders } from '../log/offloaders.js';
import type { Subscription } from '../topic/subscription.js';
import type { TopicPart } from '../topic/topic-part.js';
import type { Topic } from '../topic/topic.js';
import { backlogBytes } from './backlog-size.js';
import { expireBefore, expireStoredBy } from './expiry.js';
import { entriesIn, Extents } from './extents.js';
import { hasLimits } from './limits.js';
import { Reviews } from './reviews.js';

export interface BacklogStats {
  readonly ofTopic: Record<string, unknown>;
  bytesOf(subscription: Subscription): number;
}

/** A topic's retention, TTL and backlog quotas. It is next to nothing until the topic has one of them. */
export class Retention implements TopicPart {
  #extents: Extents | undefined;
  #reviews: Reviews | undefined;

  /** Takes up the removals that the last owner decided on, and may not have finished. */
  constructor(
    private readonly topic: Topic,
    private readonly offloaders: Offloaders,
  ) {
    const decided = gapsFromRecords(topic.cursors.state.checkpoint?.removed?.gaps);
    // After a restore that lost the log's tail, offsets are used again.
    topic.log.segments.remove(decided.filter(({ end }) => end.offset <= topic.reader.endOffset));
  }

  get isBusy(): boolean {
    return this.#reviews?.isBusy ?? false;
  }

  async load(): Promise<void> {
    await this.topic.log.segments.recordGaps();
    if (hasLimits(this.topic.policies)) await this.#reviewer().begin();
  }

  onConfirmed(block: TopicBlock): void {
    this.#reviews?.noteWritten(block);
  }

  onPolicies(): void {
    if (this.#reviews || hasLimits(this.topic.policies)) this.#reviewer().onPolicies();
  }

  sweep(nowMs: number): void {
    this.#reviews?.sweep(nowMs);
  }

  async close(): Promise<void> {
    await this.#reviews?.close();
  }

  /** Throws while a backlog is over a quota that closes producers. */
  checkQuotas(): void {
    const refusal = this.#reviews?.quotas.refusal();
    if (refusal) throw refusal;
  }

  /** Applies the policies now. */
  async trim(): Promise<void> {
    await this.#reviews?.run(true);
  }

  async expire(subscriptions: readonly Subscription[], olderThanMs: number): Promise<void> {
    const cutoffMs = Date.now() - olderThanMs;
    await expireStoredBy(this.topic, await this.#sizes().learn(), subscriptions, cutoffMs);
    this.#reviews?.noteExpiredOnRequest();
    await this.topic.cursors.save();
  }

  async expireBefore(subscription: Subscription, offset: number): Promise<void> {
    await expireBefore(this.topic, subscription, offset);
    this.#reviews?.noteExpiredOnRequest();
    await subscription.saveAcks();
  }

  /** It asks nothing of the archive, where an entry counts as the topic's average until a policy has needed more. */
  stats(storedBytes: number): BacklogStats {
    const { policies, reader, subscriptions } = this.topic;
    const extents = this.#reviews?.quotas.pieces() ?? this.#sizes().known();
    const otherEntries = extents.reduce(
      (count, extent) => count - entriesIn(extent),
      reader.endOffset - countRemoved(reader.gaps),
    );
    const otherBytes = extents.reduce((bytes, { sizeBytes }) => bytes - sizeBytes, storedBytes);
    const bytesOf = (subscription: Subscription): number =>
      backlogBytes(subscription, extents, Math.max(0, otherBytes) / Math.max(1, otherEntries));
    const oldest = this.#reviews?.quotas.oldest;
    const ofTopic = {
      backlogSize: subscriptions.all.reduce((most, one) => Math.max(most, one.isDurable ? bytesOf(one) : 0), 0),
      backlogQuotaLimitSize: Math.max(-1, policies.sizeQuota.limit),
      backlogQuotaLimitTime: Math.max(-1, policies.ageQuota.limit),
      oldestBacklogMessageAgeSeconds: oldest ? Math.max(0, Math.floor((Date.now() - oldest.sinceMs) / 1000)) : -1,
      ...(oldest && { oldestBacklogMessageSubscriptionName: oldest.subscription.name }),
    };
    return { ofTopic, bytesOf };
  }

  #sizes(): Extents {
    return (this.#extents ??= new Extents(this.topic.life, this.topic.log, this.offloaders));
  }

  #reviewer(): Reviews {
    return (this.#reviews ??= new Reviews(this.topic, this.#sizes()));
  }
}
