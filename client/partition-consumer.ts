import type { TopicName } from '../lib/log/names.js';
import type { Command, OutgoingCommand } from '../lib/wire/commands.js';
import type { SubscribeInput } from '../proto/generated/pulsar/Subscribe.js';
import { Acks, IDS_PER_COMMAND_MAX } from './acks.js';
import { toEpochMs } from './arguments.js';
import { Attachment, type Attachable, type Link } from './attachment.js';
import type { Brokers } from './brokers.js';
import { expectBody } from './connection.js';
import { readEntry, type Arrival } from './entry-reader.js';
import { ClientError } from './errors.js';
import type { Inbox, Source } from './inbox.js';
import type { MessageId } from './message-id.js';
import type { Position } from './message.js';
import { EARLIEST, entryFromWire, entryToWire, LATEST, membersFrom } from './wire-id.js';

/** Who remembers the place: the broker for a subscription, and the client for a reader. */
export interface Cursor {
  subscribeFields(): SubscribeInput;
  /** Runs before the first permit is granted. */
  onSubscribed?(link: Link): Promise<void>;
  /** Whether the broker sent it only because it shares an entry with the start. */
  isBehind?(id: MessageId): boolean;
  onTaken?(id: MessageId): void;
  onSeek?(target: Position): void;
}

/** One partition's deliveries, permits, redelivery and seeks. */
export class PartitionConsumer implements Attachable, Source {
  readonly attachment: Attachment;
  readonly acks: Acks;
  #freedPermits = 0;
  /** Rises with each rewind, so that deliveries already on their way can be told apart. */
  #epoch = 0;
  #seeking: Promise<unknown> | undefined;
  #isFlowing = false;

  constructor(
    private readonly brokers: Brokers,
    readonly topic: TopicName,
    private readonly cursor: Cursor,
    private readonly inbox: Inbox,
    private readonly permitsMax: number,
  ) {
    this.attachment = new Attachment(brokers, topic, this);
    this.acks = new Acks(this.attachment);
  }

  open(): Promise<void> {
    return this.attachment.open();
  }

  /** Nothing is delivered before this. */
  startFlow(): void {
    this.#isFlowing = true;
    this.onAttached();
  }

  async close(): Promise<void> {
    await this.acks.drain();
    await this.attachment.close(consumerClosed());
  }

  async unsubscribe(): Promise<void> {
    await this.acks.drain();
    await this.attachment.run(({ connection, id }) =>
      connection.request((requestId) => ({ unsubscribe: { consumerId: id, requestId } })),
    );
    this.attachment.end(consumerClosed());
  }

  /** Asks again for everything unacknowledged. With no link there is nothing to do: the next one starts there. */
  rewind(): void {
    const { link } = this.attachment;
    if (link === undefined) return;
    this.acks.endTurn();
    const isExclusive = this.cursor.subscribeFields().type === 'Exclusive';
    link.connection.write({
      redeliver: { consumerId: link.id, consumerEpoch: isExclusive ? ++this.#epoch : undefined },
    });
    this.#free(this.inbox.discard(this));
  }

  redeliver(ids: readonly MessageId[]): void {
    const { link } = this.attachment;
    if (link === undefined) return;
    this.acks.endTurn();
    for (let at = 0; at < ids.length; at += IDS_PER_COMMAND_MAX) {
      const messageIds = ids.slice(at, at + IDS_PER_COMMAND_MAX).map((id) => entryToWire(id));
      link.connection.write({ redeliver: { consumerId: link.id, messageIds } });
    }
  }

  /** The broker closes the consumer, which empties its queue, and then answers. */
  async seek(target: Position): Promise<void> {
    const fields = seekFields(target);
    // An earlier ack must not land after the seek, on a message that is to come again.
    await this.acks.drain();
    await this.attachment.run(async ({ connection, id }) => {
      this.attachment.forgetFailures();
      const seeking = connection
        .request((requestId) => ({ seek: { ...fields, consumerId: id, requestId } }))
        .then(() => this.cursor.onSeek?.(target));
      this.#seeking = seeking.catch(() => undefined);
      await seeking;
    });
    await this.attachment.attached();
  }

  /** New for each link, so that nothing meant for an earlier one reaches it. */
  channelId(): number {
    return this.brokers.newChannelId();
  }

  async attach(link: Link): Promise<void> {
    await this.#seeking;
    const fields = { ...this.cursor.subscribeFields(), topic: this.topic.full, consumerEpoch: this.#epoch };
    await link.connection.request((requestId) => ({ subscribe: { ...fields, consumerId: link.id, requestId } }));
    await this.cursor.onSubscribed?.(link);
  }

  closeCommand(consumerId: number, requestId: number): OutgoingCommand {
    return { closeConsumer: { consumerId, requestId } };
  }

  onAttached(): void {
    this.#freedPermits = 0;
    if (this.#isFlowing) this.#free(this.permitsMax);
  }

  onDetached(): void {
    this.inbox.discard(this);
  }

  onEnded(cause: Error): void {
    this.inbox.end(cause);
  }

  onCommand({ delivery }: Command, payload: Buffer): void {
    if (delivery === null) return;
    const { topic } = this;
    const { redeliveryCount, ackSet } = delivery;
    const id = entryFromWire(expectBody(delivery.messageId), topic.partition);
    const epoch = Number(delivery.consumerEpoch);
    const isStale = epoch >= 0 && epoch < this.#epoch;
    for (const arrival of readEntry({ topic, id, redeliveryCount, ackSet, payload })) {
      if (isStale || this.cursor.isBehind?.(arrival.id) === true) this.#free(arrival.permits);
      else this.inbox.add(this, arrival);
    }
  }

  onTaken({ id, permits }: Arrival): void {
    this.cursor.onTaken?.(id);
    this.#free(permits);
  }

  #free(count: number): void {
    const { link } = this.attachment;
    this.#freedPermits += count;
    if (link === undefined || this.#freedPermits < this.permitsMax / 2) return;
    link.connection.write({ flow: { consumerId: link.id, permits: this.#freedPermits } });
    this.#freedPermits = 0;
  }
}

export function consumerClosed(): ClientError {
  return new ClientError('closed', 'the consumer is closed');
}

function seekFields(target: Position): NonNullable<OutgoingCommand['seek']> {
  if (target instanceof Date) return { publishTime: toEpochMs('the time to seek to', target) };
  if (typeof target === 'string') return { messageId: entryToWire(target === 'earliest' ? EARLIEST : LATEST) };
  return { messageId: entryToWire(target, target.batchIndex > 0 ? membersFrom(target, target.batchIndex) : 0n) };
}
