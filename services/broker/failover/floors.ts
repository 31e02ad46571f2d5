import { floorAbove, stampAt, stampLater } from '../../../lib/metadata/stamps.js';
import { pause } from '../../../lib/runtime/async.js';
import type { Cursor } from '../cursors/cursor.js';
import { timeOfStamp } from '../retention/extents.js';
import { isShared, type SubscriptionType } from '../topic/consumer.js';
import type { Subscription } from '../topic/subscription.js';
import type { Topic } from '../topic/topic.js';
import type { Answer, Exchange } from './exchange.js';
import type { Servings } from './servings.js';
import type { Trails } from './trails.js';

/**
 * Keeps the ids that a durable subscription's consumer is shown above all that it has been shown anywhere. A live client
 * silently drops any id up to its last cumulative ack.
 */
export class Floors {
  constructor(
    private readonly topic: Topic,
    private readonly clockSkewMs: number,
    private readonly parts: { readonly trails: Trails; readonly servings: Servings; readonly exchange: Exchange },
  ) {}

  /** Resolves to the floor of a consumer that is about to attach, once that is stored. */
  async prepare(subscription: Subscription, type: SubscriptionType): Promise<number> {
    const { topic } = this;
    const { trails, servings, exchange } = this.parts;
    const { name } = subscription;
    // Shared consumers have no cumulative acks. But after a seek, Go's drops every id up to the one that it named.
    const mayDrop = !isShared(type) || subscription.cursor.epoch.counter > 0;
    const { stamp: elsewhere, paysDebt } = mayDrop ? await this.#shownElsewhere(name) : { stamp: 0, paysDebt: false };
    const here = mayDrop && this.#goesBack(subscription.cursor) ? servings.shownStamp(name) : 0;
    const needed = Math.max(elsewhere, here) > 0 ? floorAbove(Math.max(elsewhere, here), servings.tag) : 0;
    if (needed > servings.get(name).floor) await this.#follow(needed);
    topic.checkOpen();
    if (!subscription.isCurrent) return 0;
    const floor = Math.max(needed, subscription.floor, servings.get(name).floor);
    const isNewEpoch = !servings.servedFrom(subscription.cursor);
    servings.open(subscription.cursor, floor);
    if (paysDebt) servings.update(name, { owesFloor: false });
    if (isNewEpoch) exchange.tellStart(name);
    if (trails.noteShown(floor)) exchange.tellSoon();
    await topic.cursors.save();
    return floor;
  }

  /** Whether entries are owed that come before some which have been served here, and the consumer may not know it. */
  #goesBack(cursor: Cursor): boolean {
    const { servings } = this.parts;
    const servedFrom = servings.servedFrom(cursor);
    if (servedFrom) return cursor.backlog(servedFrom) > 0;
    return cursor.epoch.region !== '' && cursor.epoch.region !== this.topic.tenure.region.name;
  }

  /** A region that does not say may have shown any stamp that its clock had reached. */
  async #shownElsewhere(subscription: string): Promise<{ stamp: number; paysDebt: boolean }> {
    const { exchange, trails, servings } = this.parts;
    const possible = stampLater(Math.max(stampAt(Date.now()), trails.highestHeard), this.clockSkewMs);
    const answers = await Promise.all(
      this.topic.feeds.all.map((feed) => exchange.answerWithin(this.clockSkewMs, feed, { subscription })),
    );
    this.topic.checkOpen();
    // A region that has left cannot be asked, and its clients may be yet to come.
    trails.noticeDepartures(possible, servings.oweFloors.bind(servings));
    const paysDebt = servings.get(subscription).owesFloor;
    const stamp = Math.max(
      // A subscription that only that region had owes nothing here, but its consumer has been shown ids there.
      paysDebt ? possible : trails.highestLeft,
      this.#forgottenBy(this.topic.tenure.region),
      ...answers.map((answer) => (answer ? this.#shownBy(answer) : possible)),
    );
    return { stamp, paysDebt };
  }

  /** A region whose topic has begun a new life has forgotten what it showed before. */
  #shownBy(answer: Answer): number {
    const before = this.parts.trails.stampBefore(answer.trail.life);
    return Math.max(
      answer.shownStamp,
      this.#forgottenBy(answer),
      before > 0 ? stampLater(before, this.clockSkewMs) : 0,
    );
  }

  /**
   * A region cannot tell whether it is new or has been rebuilt, and no one need have heard from its predecessor. That
   * matters only to a topic that is older here, since any other's stamps are all above the predecessor's.
   */
  #forgottenBy({ bornAtMs }: Pick<Answer, 'bornAtMs'>): number {
    return stampAt(bornAtMs + 1) > this.topic.life.origin ? stampAt(bornAtMs + this.clockSkewMs) : 0;
  }

  /** Other regions count on no stamp being shown before its time. If that is far off, this region's stamps skip ahead. */
  async #follow(floor: number): Promise<void> {
    const aheadMs = timeOfStamp(floor) - Date.now();
    if (aheadMs > this.clockSkewMs) await this.topic.tenure.region.stamps.mint(floor);
    else if (aheadMs >= 0) await pause(aheadMs + 1);
  }
}
