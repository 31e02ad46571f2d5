import assert from 'node:assert/strict';
import type { SubscribeInput } from '../../proto/generated/pulsar/Subscribe.js';
import { Chunks } from '../../client/chunks.js';
import { Cluster } from '../../client/cluster.js';
import type { Connection } from '../../client/connection.js';
import { readEntry } from '../../client/entry-reader.js';
import type { Message, MessageId } from '../../client/index.js';
import { EARLIEST, entryFromWire, entryToWire, membersFrom } from '../../client/wire-id.js';
import type { OutgoingCommand } from '../../lib/wire/commands.js';
import { eventually } from '../support/eventually.js';
import { texts } from '../support/messages.js';
import type { Side } from '../support/peering.js';

const TIMEOUTS = { connectTimeoutMs: 30_000, operationTimeoutMs: 30_000, keepAliveMs: 30_000 };
const CONSUMER_ID = 1;

/**
 * Keeps what Pulsar's own clients keep when their address moves, and drops what the strictest of them does: every id up
 * to its last cumulative ack, or up to its start id.
 */
export class LiveConsumer {
  /** A reader's is the last id that it has taken. */
  start: MessageId | undefined;
  isClosedByBroker = false;
  #ackedThrough = EARLIEST;
  #queue: Message[] = [];
  #cluster: Cluster | undefined;
  #connection: Connection | undefined;

  constructor(private readonly fields: SubscribeInput) {}

  /** Pending acks go before the first permits do. */
  async moveTo({ broker }: Pick<Side, 'broker'>, sendPending?: () => Promise<unknown>): Promise<this> {
    await this.leave();
    this.#cluster = new Cluster(0, { serviceUrl: broker.serviceUrl }, TIMEOUTS);
    const connection = (this.#connection = await this.#cluster.anyHost());
    const queue: Message[] = (this.#queue = []);
    const chunks = new Chunks(() => undefined);
    const { start, fields } = this;
    this.isClosedByBroker = false;
    connection.addChannel(CONSUMER_ID, {
      onCommand: ({ delivery }, payload) => {
        if (!delivery?.messageId) return;
        const raw = { ...delivery, topic: '', id: entryFromWire(delivery.messageId, -1), payload };
        for (const { id, outcome } of readEntry(raw, chunks).arrivals) {
          assert(!(outcome instanceof Error));
          if (id.compare(this.#ackedThrough) > 0 && id.compare(start ?? EARLIEST) > 0) queue.push(outcome);
        }
      },
      onLost: () => (this.isClosedByBroker = true),
    });
    const startMessageId = fields.durable === false ? entryToWire(start ?? EARLIEST) : undefined;
    const defaults = { subscription: 's', type: 'Exclusive', initialPosition: 'earliest' } as const;
    await eventually(() => this.#ask((ids) => ({ subscribe: { ...defaults, ...fields, startMessageId, ...ids } })));
    await sendPending?.();
    connection.write({ flow: { consumerId: CONSUMER_ID, permits: 100_000 } });
    return this;
  }

  async leave(): Promise<void> {
    if (this.#connection) await this.#ask((ids) => ({ closeConsumer: ids })).catch(() => undefined);
    this.#connection?.drop('it has left');
    this.#connection = undefined;
  }

  async take(count: number): Promise<Message[]> {
    await eventually(() => {
      assert(this.#queue.length >= count, `only ${texts(this.#queue).join()} came`);
    });
    const messages = this.#queue.splice(0, count);
    if (this.fields.durable === false) this.start = messages.at(-1)?.id ?? this.start;
    return messages;
  }

  /** The texts of all that comes before a marker. */
  async takeUntil(marker: string): Promise<string[]> {
    const taken: string[] = [];
    while (taken.at(-1) !== marker) taken.push(...texts(await this.take(1)));
    return taken.slice(0, -1);
  }

  /** Says whether the broker could tell the entry. */
  async ack(id: MessageId): Promise<boolean> {
    const pending = id.batchIndex < 0 ? 0n : membersFrom(id, 0) & ~(1n << BigInt(id.batchIndex));
    const messageIds = [entryToWire(id, pending)];
    return !(await this.#ask((ids) => ({ ack: { type: 'individual', messageIds, ...ids } }))).ackResponse?.isUnplaced;
  }

  async ackCumulative(id: MessageId): Promise<void> {
    if (id.compare(this.#ackedThrough) <= 0) return;
    this.#ackedThrough = id;
    const messageIds = [entryToWire(id, membersFrom(id, id.batchIndex + 1))];
    await this.#ask((ids) => ({ ack: { type: 'cumulative', messageIds, ...ids } }));
  }

  redeliver(...ids: MessageId[]): void {
    this.#connection?.write({ redeliver: { consumerId: CONSUMER_ID, messageIds: ids.map((id) => entryToWire(id)) } });
  }

  /** To just after the message. It has to connect again afterwards. */
  async seek(id: MessageId): Promise<void> {
    await this.#ask((ids) => ({ seek: { messageId: entryToWire(id), ...ids } }));
    this.start = id;
    this.#ackedThrough = EARLIEST;
  }

  async bounds() {
    const answer = (await this.#ask((ids) => ({ getLastMessageId: ids }))).getLastMessageIdResponse;
    assert(answer?.lastMessageId && answer.markDeletePosition);
    return { last: entryFromWire(answer.lastMessageId, -1), acked: entryFromWire(answer.markDeletePosition, -1) };
  }

  async hasMessageAvailable(): Promise<boolean> {
    const { last } = await this.bounds();
    return last.entryId >= 0n && last.compare(this.start ?? EARLIEST) > 0;
  }

  #ask(build: (ids: { consumerId: number; requestId: number }) => OutgoingCommand) {
    return (this.#connection ?? assert.fail()).request((requestId) => build({ consumerId: CONSUMER_ID, requestId }));
  }
}
