import type { TopicBlock } from '../../../lib/log/topic-block.js';
import type { Policies, Quota } from '../../../lib/metadata/policies.js';
import { BrokerError } from '../errors.js';
import type { Subscription } from '../topic/subscription.js';
import type { Topic } from '../topic/topic.js';
import { BacklogAge } from './backlog-age.js';
import { backlogBytes, evictBySize } from './backlog-size.js';
import type { Extents } from './extents.js';
import { blocks, evicts } from './limits.js';
import { SizeMarks, type Piece } from './size-marks.js';

/** However close the backlog stays to the limit, it is sized again only after this much of that has been written. */
const RECHECK_SHARE = 1 / 16;

export const durableOf = (topic: Topic): Subscription[] => topic.subscriptions.all.filter(({ isDurable }) => isDurable);

/** One topic's backlog quotas. Each subscription is held to them by itself, so the largest backlog is the topic's. */
export class Quotas {
  readonly #marks: SizeMarks;
  #ages: BacklogAge[] = [];
  /** What may be written before the size has to be looked at again. */
  #roomBytes = 0;

  constructor(
    private readonly topic: Topic,
    private readonly extents: Extents,
  ) {
    this.#marks = new SizeMarks(topic);
  }

  /** As of the last `enforce`, and only under a quota by age. */
  get oldest(): BacklogAge | undefined {
    let oldest: BacklogAge | undefined;
    for (const age of this.#ages) if (age.sinceMs < (oldest?.sinceMs ?? Infinity)) oldest = age;
    return oldest;
  }

  pieces(): Piece[] {
    return this.#marks.cut(this.extents.known());
  }

  /** True if the write has taken a backlog over a limit that evicts. Over any other, it closes the producers. */
  noteWritten(block: TopicBlock): boolean {
    const { sizeQuota } = this.topic.policies;
    if (sizeQuota.limit < 0) return false;
    this.#marks.noteWritten(block);
    if ((this.#roomBytes -= block.bytes.length) >= 0) return false;
    if (evicts(sizeQuota)) return this.#measure() > sizeQuota.limit;
    this.#closeProducersIfOver();
    return false;
  }

  /** Why the topic takes no sends, if it takes none. */
  refusal(): BrokerError | undefined {
    const { sizeQuota, ageQuota } = this.topic.policies;
    const bytes = blocks(sizeQuota) ? this.#measure() : -Infinity;
    if (bytes > sizeQuota.limit) return this.#refuse(sizeQuota, `${bytes} bytes`);
    const ageMs = blocks(ageQuota)
      ? Date.now() - (this.#ages.find(({ isOver }) => isOver)?.sinceMs ?? Infinity)
      : -Infinity;
    return ageMs >= 1000 * ageQuota.limit
      ? this.#refuse(ageQuota, `${Math.ceil(ageMs / 1000)} seconds old`)
      : undefined;
  }

  /** For when the policies have changed. */
  reset(): void {
    this.#ages = [];
    this.#roomBytes = 0;
  }

  /** Resolves to when time alone would next give it work. */
  async enforce(mayBeReplicated: boolean): Promise<number> {
    const { topic } = this;
    if (topic.policies.sizeQuota.limit >= 0) await this.#limitSizes(topic.policies);
    const dueAtMs =
      topic.policies.ageQuota.limit >= 0 ? await this.#followAges(topic.policies, mayBeReplicated) : Infinity;
    this.#closeProducersIfOver();
    return dueAtMs;
  }

  async #limitSizes(policies: Policies): Promise<void> {
    const { topic } = this;
    const quota = policies.sizeQuota;
    await this.extents.learn();
    if (this.#measure() <= quota.limit) return;
    for (const subscription of durableOf(topic)) {
      if (backlogBytes(subscription, this.pieces()) <= quota.limit) continue;
      await this.#marks.markFrom(await subscription.firstUnackedOffset(), this.extents.known());
      if (evicts(quota)) await evictBySize(topic, subscription, this.pieces(), policies);
    }
    this.#measure();
  }

  async #followAges(policies: Policies, mayBeReplicated: boolean): Promise<number> {
    const { topic } = this;
    const quota = policies.ageQuota;
    const limitMs = 1000 * quota.limit;
    const current = new Map(this.#ages.filter((age) => age.isCurrent()).map((age) => [age.subscription, age]));
    const ages = (this.#ages = durableOf(topic).map((one) => current.get(one) ?? new BacklogAge(topic, one, policies)));
    const eviction = mayBeReplicated ? 'expired' : 'expiredOrAcked';
    let dueAtMs = Infinity;
    for (const age of ages) {
      await age.advance(Date.now() - limitMs, evicts(quota) ? eviction : 'kept');
      if (!age.isOver) dueAtMs = Math.min(dueAtMs, age.dueAtMs(limitMs));
    }
    return dueAtMs;
  }

  #measure(): number {
    const { limit } = this.topic.policies.sizeQuota;
    const pieces = this.pieces();
    const bytes = durableOf(this.topic).reduce((most, one) => Math.max(most, backlogBytes(one, pieces)), 0);
    this.#roomBytes = Math.max(limit - bytes, limit * RECHECK_SHARE);
    return bytes;
  }

  /** Their sockets stay open and are read, since those also carry the acks that make room. */
  #closeProducersIfOver(): void {
    const refusal = this.refusal();
    const producers = refusal ? this.topic.producers.all : [];
    if (producers.length > 0) this.topic.logger.warn(`closing the producers: ${refusal?.message ?? ''}`);
    for (const producer of producers) producer.evict();
  }

  #refuse({ action, limit }: Quota, measure: string): BrokerError {
    const message = `the backlog of ${this.topic.name.full} is ${measure}, which is over its quota of ${limit}`;
    return new BrokerError(action === 'producer_exception' ? 'full' : 'held', message);
  }
}
