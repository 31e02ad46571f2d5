import type { TopicName } from '../lib/log/names.js';
import { atTurnEnd, type TurnTask } from '../lib/runtime/turn.js';
import type { Command, OutgoingCommand } from '../lib/wire/commands.js';
import { MESSAGE_BYTES_MAX } from '../lib/wire/frames.js';
import type { SendError } from '../proto/generated/pulsar/SendError.js';
import type { SendReceipt } from '../proto/generated/pulsar/SendReceipt.js';
import { Attachment, type Attachable, type Link } from './attachment.js';
import type { Brokers } from './brokers.js';
import { expectBody } from './connection.js';
import { encodeEntry, type Compression, type Draft } from './entry-writer.js';
import { ClientError, refusal } from './errors.js';
import { Fifo } from './fifo.js';
import { memberId, type MessageId } from './message-id.js';
import { entryFromWire } from './wire-id.js';

const BATCH_BYTES_MAX = 128 << 10;
const BATCH_MESSAGES_MAX = 1000;
const MEMBER_FRAMING_BYTES = 40;

export interface PartitionSettings {
  readonly name: string | undefined;
  readonly batching: boolean;
  readonly compression: Compression;
  readonly sendTimeoutMs: number;
}

export interface Send {
  readonly draft: Draft;
  /** On the clock of `performance.now`. */
  readonly deadlineMs: number;
  settle(outcome: MessageId | Error): void;
}

/** Encoded once, so that the broker can recognise a resend by its bytes. */
interface PendingEntry {
  readonly sequenceId: bigint;
  readonly payload: Buffer;
  readonly sends: readonly Send[];
  readonly deadlineMs: number;
}

/** Batches one partition's sends, and holds each entry until its receipt. */
export class PartitionProducer implements Attachable, TurnTask {
  messageBytesMax = MESSAGE_BYTES_MAX;
  readonly #attachment: Attachment;
  readonly #id: number;
  readonly #pending = new Fifo<PendingEntry>();
  #name: string | undefined;
  #epoch = 0;
  #nextSequenceId: bigint | undefined;
  #batch: Send[] = [];
  #batchBytes = 0;
  #isQueuedForTurnEnd = false;
  #expiryTimer: NodeJS.Timeout | undefined;

  constructor(
    brokers: Brokers,
    private readonly topic: TopicName,
    private readonly settings: PartitionSettings,
  ) {
    this.#attachment = new Attachment(brokers, topic, this);
    this.#id = brokers.newChannelId();
    this.#name = settings.name;
  }

  open(): Promise<void> {
    return this.#attachment.open();
  }

  close(): Promise<void> {
    return this.#attachment.close(new ClientError('closed', 'the producer is closed'));
  }

  add(send: Send): void {
    const { endedBy } = this.#attachment;
    if (endedBy !== undefined) {
      send.settle(endedBy);
      return;
    }
    const sizeBytes = send.draft.sizeBytes + MEMBER_FRAMING_BYTES;
    if (this.#batchBytes + sizeBytes > Math.min(BATCH_BYTES_MAX, this.messageBytesMax)) this.#sealBatch();
    this.#batch.push(send);
    this.#batchBytes += sizeBytes;
    if (!this.settings.batching || this.#batch.length === BATCH_MESSAGES_MAX) this.#sealBatch();
    else if (!this.#isQueuedForTurnEnd) {
      this.#isQueuedForTurnEnd = true;
      atTurnEnd(this);
    }
  }

  endTurn(): void {
    this.#isQueuedForTurnEnd = false;
    this.#sealBatch();
  }

  /** Always the same: with a higher epoch, it lets the broker replace this producer's earlier link. */
  channelId(): number {
    return this.#id;
  }

  async attach({ connection, id }: Link): Promise<void> {
    const answer = await connection.request((requestId) => ({
      producer: {
        topic: this.topic.full,
        producerId: id,
        requestId,
        producerName: this.#name,
        userProvidedName: this.settings.name !== undefined,
        epoch: this.#epoch++,
      },
    }));
    const { producerName, lastSequenceId } = expectBody(answer.producerSuccess);
    this.#name ??= producerName;
    this.#nextSequenceId ??= BigInt(lastSequenceId) + 1n;
    this.messageBytesMax = connection.messageBytesMax;
  }

  closeCommand(producerId: number, requestId: number): OutgoingCommand {
    return { closeProducer: { producerId, requestId } };
  }

  onAttached(): void {
    for (const entry of this.#pending.toArray()) this.#write(entry);
  }

  onCommand({ sendReceipt, sendError }: Command, _payload: Buffer, link: Link): void {
    if (sendReceipt !== null) this.#onReceipt(sendReceipt, link);
    else if (sendError !== null) this.#onSendError(sendError, link);
  }

  onFull(cause: Error): void {
    fail(this.#pending.extract(), cause);
  }

  onEnded(cause: Error): void {
    clearTimeout(this.#expiryTimer);
    fail([...this.#pending.extract(), { sends: this.#batch.splice(0) }], cause);
  }

  #sealBatch(): void {
    const sends = this.#batch;
    const [first] = sends;
    if (first === undefined) return;
    this.#batch = [];
    this.#batchBytes = 0;
    const sequenceId = this.#nextSequenceId ?? 0n;
    this.#nextSequenceId = sequenceId + BigInt(sends.length);
    const { compression } = this.settings;
    const header = { producerName: this.#name ?? '', sequenceId, publishTimeMs: Date.now(), compression };
    const drafts = sends.map((send) => send.draft);
    const entry = { sequenceId, payload: encodeEntry(header, drafts), sends, deadlineMs: first.deadlineMs };
    this.#pending.push(entry);
    this.#watchOldest();
    this.#write(entry);
  }

  #write({ sequenceId, payload, sends }: PendingEntry): void {
    const messageCount = sends.length;
    const highestSequenceId = messageCount > 1 ? String(sequenceId + BigInt(messageCount - 1)) : undefined;
    const send = { producerId: this.#id, sequenceId: String(sequenceId), messageCount, highestSequenceId };
    this.#attachment.link?.connection.write({ send }, payload);
  }

  #onReceipt(receipt: SendReceipt, link: Link): void {
    const oldest = this.#pending.first;
    const sequenceId = BigInt(receipt.sequenceId);
    // A late receipt, for a send that has timed out.
    if (oldest === undefined || sequenceId < oldest.sequenceId) return;
    if (sequenceId > oldest.sequenceId) {
      link.connection.drop(`the receipt for send ${sequenceId} came before that for ${oldest.sequenceId}`);
      return;
    }
    const id = entryFromWire(expectBody(receipt.messageId), this.topic.partition);
    this.#pending.shift();
    const { sends } = oldest;
    sends.forEach((send, index) => {
      send.settle(sends.length === 1 ? id : memberId(id, index, sends.length));
    });
  }

  #onSendError(sendError: SendError, link: Link): void {
    const error = refusal(sendError);
    if (sendError.error === 'NotAllowedError') {
      const refused = this.#pending.extract((entry) => entry.sequenceId === BigInt(sendError.sequenceId));
      fail(refused, error);
    } else if (error.code === 'notAllowed') void this.#attachment.close(error);
    // Only a new connection makes sure that no later send is stored ahead of the resend.
    else link.connection.drop(error.message);
  }

  /** One timer serves all the entries, as their deadlines are in order. */
  #watchOldest(): void {
    const oldest = this.#pending.first;
    if (oldest === undefined || this.#expiryTimer !== undefined) return;
    this.#expiryTimer = setTimeout(
      () => {
        this.#expiryTimer = undefined;
        const nowMs = performance.now();
        const expired = this.#pending.extract((entry) => entry.deadlineMs <= nowMs);
        fail(expired, this.#attachment.timeout('no receipt', this.settings.sendTimeoutMs));
        this.#watchOldest();
      },
      Math.max(1, oldest.deadlineMs - performance.now()),
    );
  }
}

function fail(entries: readonly Pick<PendingEntry, 'sends'>[], cause: Error): void {
  for (const { sends } of entries) for (const send of sends) send.settle(cause);
}
