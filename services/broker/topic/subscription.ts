import type { Logger } from 'pino';
import { LOG_START } from '../../../lib/log/position.js';
import { sequenceIn, type Vector } from '../../../lib/log/vector.js';
import { backoffMs, pause } from '../../../lib/runtime/async.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import { Cursor } from '../cursors/cursor.js';
import type { TopicCursors } from '../cursors/topic-cursors.js';
import { BrokerError } from '../errors.js';
import { sequenceInRun, vectorThrough, type LogReader } from '../log/log-reader.js';
import type { Run } from '../log/run-index.js';
import { Consumer, type ConsumerIdentity } from './consumer.js';
import { Dispatcher, type DispatchHost } from './dispatcher.js';
import type { AckedId, EntryId, MessageIds } from './message-ids.js';
import { Meter } from './meter.js';

export interface SubscriptionHost {
  readonly reader: LogReader;
  readonly ids: MessageIds;
  readonly cursors: TopicCursors;
  readonly partition: number;
  readonly logger: Logger;
  checkOpen(): void;
  onDeserted(subscription: Subscription): void;
}

const CONSUMERS_PER_SUBSCRIPTION_MAX = 10_000;

/** A cursor and its consumers. A reader's cursor is not durable: it lives here alone. */
export class Subscription implements DispatchHost {
  readonly consumers: Consumer[] = [];
  readonly dispatcher: Dispatcher;
  readonly meter = new Meter();
  readonly readerName: string;
  /** When a seek last closed the consumers, who are then expected back. */
  soughtAtMs = 0;
  /** Acks that wait for a read to tell their entries' origins. */
  #lateAcks: Promise<void> | undefined;

  constructor(
    private readonly host: SubscriptionHost,
    public cursor: Cursor,
    readonly isDurable: boolean,
  ) {
    this.dispatcher = new Dispatcher(this, host.reader);
    this.readerName = `subscription ${cursor.name}`;
  }

  get name(): string {
    return this.cursor.name;
  }

  get hasLateAcks(): boolean {
    return this.#lateAcks !== undefined;
  }

  get backlog(): number {
    return this.cursor.backlog(this.host.reader.vector);
  }

  attach(identity: ConsumerIdentity): Consumer {
    const type = this.consumers[0]?.identity.type;
    if (type === 'Exclusive' || (type && type !== identity.type)) {
      const holder = type === 'Exclusive' ? 'an Exclusive consumer' : `${type} consumers`;
      throw new BrokerError('consumerBusy', `subscription ${this.name} already has ${holder}`);
    }
    if (this.consumers.length >= CONSUMERS_PER_SUBSCRIPTION_MAX) {
      const limit = `its limit of ${CONSUMERS_PER_SUBSCRIPTION_MAX} consumers`;
      throw new BrokerError('consumerBusy', `subscription ${this.name} has reached ${limit}`);
    }
    const consumer = new Consumer(this, identity, this.host.partition);
    this.consumers.splice(
      this.consumers.findLastIndex((other) => other.identity.priority <= identity.priority) + 1,
      0,
      consumer,
    );
    this.soughtAtMs = 0;
    return consumer;
  }

  detach(consumer: Consumer): void {
    const index = this.consumers.indexOf(consumer);
    if (index < 0) return;
    this.consumers.splice(index, 1);
    if (this.consumers.length > 0) {
      this.dispatcher.reclaim(consumer, false);
    } else {
      this.dispatcher.rewind();
      this.host.onDeserted(this);
    }
  }

  evictConsumers(): void {
    // So that what one gives back is not sent to the next, who is about to go too.
    for (const consumer of this.consumers) consumer.permits = 0;
    for (const consumer of [...this.consumers]) consumer.evict();
  }

  /** Returns a promise only if some of the acks have to wait for a read. Ids that name no entry here are ignored. */
  acknowledge(consumer: Consumer, ids: readonly AckedId[], isCumulative: boolean): Promise<void> | undefined {
    if (isCumulative && consumer.identity.type === 'Shared') {
      throw new BrokerError('notAllowed', 'a Shared subscription takes no cumulative acks');
    }
    const { reader } = this.host;
    let late: AckedId[] | undefined;
    for (const id of ids) {
      if (!this.host.ids.isOurs(id.stamp, id.offset) || id.offset < 0 || id.offset >= reader.endOffset) continue;
      const run = reader.runAt(id.offset);
      if (run) this.#ack(consumer, run, id, isCumulative);
      else (late ??= []).push(id);
    }
    return late && this.#ackLater(consumer, late, isCumulative);
  }

  /** Resolves when every ack so far is in the cursor. */
  async settleAcks(): Promise<void> {
    await this.#lateAcks;
  }

  /** Resolves when every ack so far is durable. */
  async saveAcks(): Promise<void> {
    if (this.#lateAcks) await this.#lateAcks;
    if (this.isDurable) await this.host.cursors.save();
  }

  /** No ids means everything that the consumer holds. */
  redeliver(consumer: Consumer, ids: readonly EntryId[]): void {
    if (consumer.identity.type !== 'Shared') {
      this.dispatcher.rewind();
    } else if (ids.length === 0) {
      this.dispatcher.reclaim(consumer, true);
    } else {
      const offsets = ids
        .filter(({ stamp, offset }) => this.host.ids.isOurs(stamp, offset))
        .map(({ offset }) => offset);
      this.dispatcher.redeliver(consumer, offsets);
    }
  }

  /** Makes the entry at the offset the first unacknowledged one, or just the `pending` messages of its batch. */
  async seek(offset: number, pending?: bigint): Promise<void> {
    const { reader, cursors } = this.host;
    const start = await reader.vectorAt(offset);
    const run = pending && offset < reader.endOffset ? await reader.learnRunAt(offset) : undefined;
    this.host.checkOpen();
    if (this.isDurable && !cursors.get(this.name)) {
      throw new BrokerError('noSubscription', `subscription ${this.name} has been deleted`);
    }
    this.soughtAtMs = Date.now();
    this.replaceCursor(
      this.isDurable ? cursors.reset(this.name, start) : new Cursor(this.name, this.cursor.epoch, start),
    );
    if (run && pending) this.#ackInBatch(run.origin, sequenceInRun(run, offset), pending);
    await this.saveAcks();
  }

  /** Consumers hold messages of the old epoch, so they start afresh. */
  replaceCursor(cursor: Cursor): void {
    this.evictConsumers();
    this.cursor = cursor;
    this.dispatcher.forgetRedeliveries();
  }

  async clearBacklog(): Promise<void> {
    this.#ackBetween(this.cursor.start, this.host.reader.vector);
    this.dispatcher.forgetRedeliveries();
    this.dispatcher.rewind();
    await this.saveAcks();
  }

  /** The offset of the first entry that is not fully acknowledged. */
  firstUnackedOffset(): Promise<number> {
    const { reader } = this.host;
    return reader.find({ kind: 'vector', covered: this.cursor.ackedRuns(reader.vector, LOG_START.vector) });
  }

  passOver(origin: number, sequence: number): void {
    this.#ackRange(origin, sequence, sequence + 1);
  }

  async onReadFailure(error: unknown, failures: number): Promise<void> {
    if (failures % 20 === 0) this.host.logger.warn({ subscription: this.name }, `cannot read: ${messageOf(error)}`);
    await pause(backoffMs(failures));
  }

  #ack(consumer: Consumer, run: Run, { offset, pending }: AckedId, isCumulative: boolean): void {
    const sequence = sequenceInRun(run, offset);
    if (isCumulative) this.#ackBetween(this.dispatcher.servedFrom, vectorThrough(run, offset - 1));
    if (pending === undefined) this.#ackRange(run.origin, sequence, sequence + 1);
    else this.#ackInBatch(run.origin, sequence, pending);
    if (pending === undefined || this.cursor.isAcked(run.origin, sequence)) this.dispatcher.onAcked(consumer, offset);
  }

  #ackLater(consumer: Consumer, ids: readonly AckedId[], isCumulative: boolean): Promise<void> {
    const { cursor } = this;
    const applying = this.settleAcks().then(async () => {
      for (const id of ids) {
        const run = await this.host.reader.learnRunAt(id.offset);
        this.host.checkOpen();
        const isCurrent = this.isDurable ? this.host.cursors.get(this.name) === cursor : this.cursor === cursor;
        if (isCurrent) this.#ack(consumer, run, id, isCumulative);
      }
    });
    const settled = applying
      .catch(() => undefined)
      .then(() => {
        if (this.#lateAcks === settled) this.#lateAcks = undefined;
      });
    this.#lateAcks = settled;
    return applying;
  }

  #ackBetween(start: Vector, end: Vector): void {
    for (const [origin, sequence] of end) this.#ackRange(origin, sequenceIn(start, origin) + 1, sequence + 1);
  }

  #ackRange(origin: number, firstSequence: number, endSequence: number): void {
    if (this.cursor.ack(origin, firstSequence, endSequence) && this.isDurable) {
      this.host.cursors.changesTo(this.cursor).ack(origin, firstSequence, endSequence);
    }
  }

  #ackInBatch(origin: number, sequence: number, pending: bigint): void {
    if (this.cursor.ackInBatch(origin, sequence, pending) && this.isDurable) {
      this.host.cursors
        .changesTo(this.cursor)
        .ackInBatch(origin, sequence, this.cursor.pendingInBatch(origin, sequence) ?? 0n);
    }
  }
}
