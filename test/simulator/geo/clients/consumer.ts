import type { EntryId } from '../../../../services/broker/topic/message-ids.js';
import type { Acks } from '../checkers/acks.js';
import type { Message, Sends } from '../checkers/sends.js';
import type { Globe } from '../globe.js';
import { EARLIEST, Subscriber, toWireId, type Delivery } from './subscriber.js';

const GROUPING_MS = 100;

const compare = (one: EntryId, other: EntryId) => one.stamp - other.stamp || one.offset - other.offset;
/** Clients make this id up, though it may name no entry. */
const before = ({ stamp, offset }: EntryId): EntryId => ({ stamp, offset: offset - 1 });

interface Taken extends Delivery {
  /** Counts the consumer's attachments. */
  readonly attachment: number;
}

interface Ack {
  readonly type: 'individual' | 'cumulative';
  readonly id: EntryId;
  /** The messages of the batch that it leaves. */
  readonly left: readonly Message[];
  /** What a receipt vouches for, if the ack is sent on the attachment that brought its id. */
  readonly covered: readonly Message[];
  readonly attachment: number;
}

/**
 * A consumer or a reader that lives through every switch, with the habits of Pulsar's clients. It silently drops ids at or
 * below its last cumulative ack or its start id, and sends acks wherever it is connected when their turn comes.
 */
export class LiveConsumer extends Subscriber {
  /** Go drops all ids up to a reader's start, and its readers acknowledge singly. Java drops just that one. */
  readonly #isGo = this.world.random.chance(0.5);
  readonly #busyMsMax = this.world.random.pick([0, 20, 300]);
  readonly #isCumulative: boolean;
  #isSettled = false;
  #attachment = 0;
  #queue: Taken[] = [];
  /** All that the application has been handed, and what of it waits for an ack. */
  readonly #handed: Taken[] = [];
  #holes: Taken[] = [];
  #unsentAcks: Ack[] = [];
  #cumulativeMark = EARLIEST;
  #start = EARLIEST;
  #position = EARLIEST;
  /** What the region had acks for when this attachment was asked for. */
  #acked: ReadonlySet<Message> = new Set();
  #isAwaitingSeek = false;

  constructor(
    globe: Globe,
    sends: Sends,
    readonly acks: Acks,
    name: string,
  ) {
    super(globe, sends, acks.topic, name);
    const mayBeCumulative = acks.type === 'Exclusive' || acks.type === 'Failover';
    this.#isCumulative = acks.type === 'reader' ? !this.#isGo : mayBeCumulative && this.world.random.chance(0.6);
  }

  /** While settled, it leaves no holes. */
  setSettled(isSettled: boolean): void {
    this.later(0, () => {
      this.#isSettled = isSettled;
      if (isSettled) for (const hole of this.#holes.splice(0)) this.#acknowledge(hole, []);
    });
  }

  /** Back to the start, or to an entry that it has had on this attachment. */
  seek(): void {
    this.later(0, () => {
      const { acks, world } = this;
      if (!this.isAttached || acks.isSeeking) return;
      const had = this.#handed.filter(({ attachment }) => attachment === this.#attachment);
      const target = world.random.pick([EARLIEST, ...had.map(({ id }) => id)]);
      const handedCount = this.#handed.length;
      world.trace(`seeks to ${target.stamp}:${target.offset}`);
      this.#flush();
      acks.beginSeek(this.region);
      const passed = had.filter(({ id }) => id.offset < target.offset);
      for (const { messages } of passed) for (const message of messages) acks.done.add(message);
      const rewound = target === EARLIEST ? this.#handed : had.filter((taken) => !passed.includes(taken));
      const undone = rewound.flatMap(({ send }) => send.messages);
      [this.#queue, this.#holes, this.#cumulativeMark, this.#isAwaitingSeek] = [[], [], EARLIEST, true];
      this.expectWithin(5000);
      this.ask(
        (requestId) => ({ seek: { consumerId: 1, requestId, messageId: toWireId(target) } }),
        ({ success }) => {
          if (!success || this.#handed.length > handedCount) return;
          world.count('seek answered');
          acks.finishSeek(undone);
        },
      );
    });
  }

  protected attach(): void {
    const { type, name: subscription } = this.acks;
    this.#acked = new Set(this.acks.heldBy(this.region));
    this.#start = this.#position;
    const reading = { type: 'Exclusive', durable: false, startMessageId: toWireId(this.#start) } as const;
    if (type === 'reader') this.world.trace(`starts from ${this.#start.stamp}:${this.#start.offset}`);
    this.subscribe({ subscription, ...(type === 'reader' ? reading : { type }) }, () => {
      this.#flush();
    });
  }

  protected override onDetached(): void {
    const [first] = this.#queue;
    if (first) this.#position = before(first.id);
    this.#queue = [];
    this.#holes = this.#holes.filter(() => this.world.random.chance(0.5));
    this.#isAwaitingSeek = false;
    this.#attachment++;
  }

  protected onDelivery(delivery: Delivery): void {
    const { world, name, region } = this;
    if (this.#isAwaitingSeek) return;
    const repeated = delivery.messages.find((message) => this.#acked.has(message));
    if (repeated) world.fail('repeats', `${region.name} sent ${name} ${repeated.label}, whose ack it had`);
    if (this.#drops(delivery.id)) {
      const lost = delivery.messages.find((message) => !this.acks.done.has(message));
      if (lost) world.fail('ids', `${name} dropped ${lost.label}, which ${region.name} sent under too low an id`);
    } else if (this.#queue.push({ ...delivery, attachment: this.#attachment }) === 1) {
      this.#handLater(this.#queue);
    }
  }

  #drops(id: EntryId): boolean {
    if (compare(id, this.#cumulativeMark) <= 0) return true;
    return this.acks.type === 'reader' && (this.#isGo ? compare(id, this.#start) <= 0 : compare(id, this.#start) === 0);
  }

  #handLater(queue: Taken[]): void {
    this.later(this.world.random.between(0, this.#busyMsMax), () => {
      if (queue !== this.#queue) return;
      for (const taken of queue.splice(0, this.world.random.between(1, 8))) this.#hand(taken);
      if (queue.length > 0) this.#handLater(queue);
    });
  }

  #hand(taken: Taken): void {
    const { random } = this.world;
    const { messages } = taken;
    this.#handed.push(taken);
    this.#position = taken.id;
    if (this.#isSettled || this.acks.type === 'reader' || random.chance(0.55)) {
      this.#acknowledge(taken, []);
    } else if (messages.length > 1 && random.chance(0.7)) {
      const left = this.#isCumulative
        ? messages.slice(random.between(1, messages.length - 1))
        : messages.filter(() => random.chance(0.5));
      this.#acknowledge(taken, left);
    } else {
      this.#holes.push(taken);
    }
    const hole = !this.#isCumulative && random.chance(0.1) ? this.#holes.shift() : undefined;
    if (hole && random.chance(0.8)) this.#acknowledge(hole, []);
    else if (hole) this.write({ redeliver: { consumerId: 1, messageIds: [toWireId(hole.id)] } });
  }

  #acknowledge(taken: Taken, left: readonly Message[]): void {
    const { id, attachment } = taken;
    const but = (all: readonly Taken[]) => all.flatMap(({ messages }) => messages).filter((one) => !left.includes(one));
    const through = this.#isCumulative ? this.#handed.slice(0, this.#handed.indexOf(taken) + 1) : [taken];
    for (const message of but(through)) this.acks.done.add(message);
    if (this.#isCumulative) {
      this.#holes = [];
      const mark = left.length > 0 ? before(id) : id;
      if (compare(mark, this.#cumulativeMark) > 0) this.#cumulativeMark = mark;
      this.#unsentAcks = [];
    }
    if (left.length > 0) this.#holes.push(taken);
    const covered = but(through.filter((other) => other.attachment === attachment && other.id.offset <= id.offset));
    const type = this.#isCumulative ? 'cumulative' : 'individual';
    // A client that keeps no bits acknowledges the entry before a batch that it is part of the way through.
    const isInvented = this.#isCumulative && left.length > 0 && this.#isGo;
    const ack = isInvented
      ? { id: before(id), left: [], covered: covered.filter(({ send }) => send !== taken.send) }
      : { id, left, covered };
    if (this.#unsentAcks.push({ ...ack, type, attachment }) === 1) this.later(GROUPING_MS, this.#flush.bind(this));
  }

  #flush(): void {
    if (!this.isAttached) return;
    const { world, region, acks } = this;
    for (const { type, id, left, covered, attachment } of this.#unsentAcks.splice(0)) {
      const ackSet = left.length > 0 ? [left.reduce((bits, { index }) => bits | (1 << index), 0)] : [];
      const ack = { consumerId: 1, type, messageIds: [{ ...toWireId(id), ackSet }] };
      world.trace(`acks ${id.stamp}:${id.offset}, ${type}${left.length > 0 ? `, but for bits ${String(ackSet)}` : ''}`);
      if (attachment !== this.#attachment) world.count('ack sent after a reconnection');
      if (attachment !== this.#attachment || acks.type === 'reader' || acks.isSeeking || world.random.chance(0.2)) {
        this.write({ ack });
        continue;
      }
      this.ask(
        (requestId) => ({ ack: { ...ack, requestId } }),
        ({ ackResponse }) => {
          if (ackResponse?.message !== '') return;
          world.count('ack receipted');
          acks.receipted(region, covered);
        },
      );
    }
  }
}
