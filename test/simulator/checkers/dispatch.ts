import { decodePayload } from '../../../lib/wire/payload.js';
import type { Consumer } from '../../../services/broker/topic/consumer.js';
import type { Subscription } from '../../../services/broker/topic/subscription.js';
import type { Team } from '../clients/team.js';
import type { World } from '../world/world.js';
import type { TopicLogs } from './topic-logs.js';

/** A subscription over the whole run. */
class History {
  readonly ackSent = new Set<number>();
  /** By offset: the kernel's step at the first receipt. */
  readonly receiptedAt = new Map<number, number>();
  readonly countsShown: { offset: number; count: number; step: number }[] = [];
}

/** A subscription while one broker has it loaded. */
class Spell {
  readonly acked = new Set<number>();
  readonly holders = new Map<number, { consumer: Consumer; key: string }>();
}

/**
 * With several consumers: no entry is with two at once, nor is a key; a key's entries go out in order; a redelivery count
 * never falls; and no entry comes again once the broker has its ack, or had given a receipt before the consumer came.
 */
export class Dispatch {
  readonly #histories = new Map<string, History>();
  readonly #spells = new WeakMap<Subscription, Spell>();
  readonly #askedAt = new WeakMap<Consumer, number>();
  #skewMsMax = -Infinity;

  constructor(
    private readonly world: World,
    private readonly logs: TopicLogs,
  ) {
    const { facts, kernel } = world;
    facts.on('clockSet', (host, skewMs) => {
      if (host.startsWith('broker')) this.#skewMsMax = Math.max(this.#skewMsMax, skewMs);
    });
    facts.on('joined', (consumer, askedAtStep) => this.#askedAt.set(consumer, askedAtStep));
    facts.on('ackSent', (name, offsets) => {
      for (const offset of offsets) this.#historyOf(name).ackSent.add(offset);
    });
    facts.on('ackReceipted', (name, offsets) => {
      const { receiptedAt } = this.#historyOf(name);
      for (const offset of offsets) receiptedAt.set(offset, receiptedAt.get(offset) ?? kernel.steps);
    });
    facts.on('released', (consumer, offset, how) => {
      const { acked, holders } = this.#spellOf(consumer);
      if (how === 'acked') acked.add(offset);
      if (how === 'acked' || holders.get(offset)?.consumer === consumer) holders.delete(offset);
    });
    facts.on('dispatched', (team, consumer, offset, count, payload) => {
      const { partitionKey: key, deliverAtTime } = decodePayload(payload).metadata;
      const isDelayed = team.type !== 'Failover' && deliverAtTime !== '0';
      if (isDelayed) this.#checkDue(team, offset, Number(deliverAtTime));
      this.#checkRepeat(team, consumer, offset, count);
      this.#checkHolders(team, consumer, offset, key);
      if (team.type !== 'Shared' && !isDelayed) this.#checkOrder(team, consumer, offset, key);
      this.#spellOf(consumer).holders.set(offset, { consumer, key });
    });
  }

  /** The first offset that no member has acknowledged, if there is one. */
  firstOwed({ name, topic }: Team): number | undefined {
    const { ackSent } = this.#historyOf(name);
    for (let offset = 0; offset < this.logs.endOf(topic.full); offset++) if (!ackSent.has(offset)) return offset;
    return undefined;
  }

  #checkRepeat({ name }: Team, consumer: Consumer, offset: number, count: number): void {
    const { receiptedAt, countsShown } = this.#historyOf(name);
    const askedAt = this.#askedAt.get(consumer) ?? 0;
    if (this.#spellOf(consumer).acked.has(offset) || (receiptedAt.get(offset) ?? Infinity) < askedAt) {
      this.world.fail('dispatch', `${name} was sent offset ${offset} again after its ack`);
    }
    const higher = countsShown.find((shown) => shown.offset === offset && shown.step < askedAt && shown.count > count);
    if (higher)
      this.world.fail('dispatch', `${name}'s count for offset ${offset} fell from ${higher.count} to ${count}`);
    if (count === 0) return;
    countsShown.push({ offset, count, step: this.world.kernel.steps });
    this.world.count('message given back and sent again');
  }

  /** By the fastest clock that a broker has had, since what one owner has found due stays so. */
  #checkDue({ name }: Team, offset: number, dueMs: number): void {
    const earlyMs = dueMs - (Date.now() - this.world.kernel.current.skewMs + this.#skewMsMax);
    if (earlyMs > 0) this.world.fail('dispatch', `${name} was sent offset ${offset} ${earlyMs} ms early`);
    this.world.count('delayed message sent');
  }

  #checkHolders({ name, type }: Team, consumer: Consumer, offset: number, key: string): void {
    if (type === 'Failover') return;
    for (const [heldOffset, holder] of this.#spellOf(consumer).holders) {
      if (!consumer.subscription.consumers.includes(holder.consumer)) continue;
      if (heldOffset === offset)
        this.world.fail('dispatch', `${name} was sent offset ${offset} while a member held it`);
      if (type === 'Key_Shared' && holder.key === key && holder.consumer !== consumer) {
        this.world.fail('dispatch', `${name} has key ${key} at two members, at offsets ${heldOffset} and ${offset}`);
      }
    }
  }

  #checkOrder({ name, type, topic }: Team, consumer: Consumer, offset: number, key: string): void {
    const { ackSent } = this.#historyOf(name);
    const { holders } = this.#spellOf(consumer);
    for (let earlier = 0; earlier < offset; earlier++) {
      const message = this.logs.at(topic.full, earlier);
      if (!message || (type === 'Key_Shared' && (message.key !== key || message.isDelayed))) continue;
      if (ackSent.has(earlier) || holders.get(earlier)?.consumer === consumer) continue;
      this.world.fail('dispatch', `${name} was sent offset ${offset} ahead of ${earlier}`);
    }
  }

  #historyOf(name: string): History {
    const history = this.#histories.get(name) ?? new History();
    this.#histories.set(name, history);
    return history;
  }

  #spellOf({ subscription }: Consumer): Spell {
    const spell = this.#spells.get(subscription) ?? new Spell();
    this.#spells.set(subscription, spell);
    return spell;
  }
}
