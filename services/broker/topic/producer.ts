import { messageOf } from '../../../lib/runtime/errors.js';
import type { Int64 } from '../../../lib/wire/int64.js';
import type { BrokerError } from '../errors.js';
import type { Append, TopicLog } from '../log/topic-log.js';
import type { MessageFacts, SendCommand } from '../protocol/hot-commands.js';
import type { ClientLink } from './client-link.js';
import { Meter } from './meter.js';
import { boundedPublishTime, type ProducerMarks } from './producer-marks.js';
import type { RefusedSends } from './refused-sends.js';
import type { ResendSearch } from './resend-search.js';

export interface ProducerHost {
  readonly fullName: string;
  readonly origin: number;
  readonly log: TopicLog;
  readonly marks: ProducerMarks;
  readonly meter: Meter;
  readonly refused: RefusedSends;
  detach(producer: Producer): void;
}

export interface ProducerIdentity {
  readonly link: ClientLink;
  readonly id: Int64;
  readonly name: string;
  /** Called when the broker, not the client, has closed the producer. */
  readonly onEvicted: () => void;
}

/** What a waiting send costs beyond its payload. */
const SEND_OVERHEAD_BYTES = 300;

class Send implements Append {
  readonly batchSize: number;
  readonly publishTime: number;

  constructor(
    readonly producer: Producer,
    readonly command: SendCommand,
    readonly facts: MessageFacts,
    readonly payload: Buffer,
    readonly originTime: number,
    readonly refusal: BrokerError | undefined,
  ) {
    this.batchSize = facts.batchSize;
    this.publishTime = boundedPublishTime(facts.publishTime, originTime);
  }

  stored(stamp: number, offset: number): void {
    this.producer.onStored(this, stamp, offset);
  }

  /** Called once, when the broker no longer holds the send: it may outlast its producer. */
  release(): void {
    this.producer.identity.link.release(this.payload.length + SEND_OVERHEAD_BYTES);
  }
}

/** Every send is answered in the order in which it came. */
export class Producer {
  readonly meter = new Meter();
  readonly attachedAtMs = Date.now();
  /** Sends that wait behind one that needs a search or a refusal. Undefined while they go straight to the log. */
  #queue: Send[] | undefined;
  #draining: Promise<void> | undefined;
  #isClosed = false;

  constructor(
    private readonly host: ProducerHost,
    readonly identity: ProducerIdentity,
    private resends: ResendSearch | undefined,
  ) {}

  send(command: SendCommand, facts: MessageFacts, payload: Buffer, nowMs: number, refusal?: BrokerError): void {
    const send = new Send(this, command, facts, payload, nowMs, refusal);
    this.identity.link.hold(payload.length + SEND_OVERHEAD_BYTES);
    if (this.#queue) {
      this.#queue.push(send);
    } else if (refusal || this.resends?.mayBeResend(facts)) {
      this.#queue = [send];
      this.#draining = this.#drainQueue();
    } else {
      this.#append(send);
    }
  }

  onStored(send: Send, stamp: number, offset: number): void {
    this.host.marks.note(this.identity.name, send.facts.sequenceId, send.facts.publishTime, offset);
    this.host.meter.add(send.batchSize || 1, send.payload.length);
    this.meter.add(send.batchSize || 1, send.payload.length);
    this.#sendReceipt(send, stamp, offset);
    send.release();
  }

  /** Resolves when every send so far has its answer. */
  async settle(): Promise<void> {
    await this.#draining;
    await this.host.log.settle();
  }

  /** Tells the client to reconnect and resend what has no receipt. */
  evict(): void {
    if (this.#isClosed) return;
    this.close();
    this.identity.link.outbox.send({ closeProducer: { producerId: String(this.identity.id), requestId: -1 } });
    this.identity.onEvicted();
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.host.detach(this);
  }

  #append(send: Send): void {
    // What a client resends comes before anything new.
    this.resends = undefined;
    this.host.log.append(this.host.origin, send);
  }

  #sendReceipt(send: Send, stamp: number, offset: number): void {
    if (this.#isClosed) return;
    const { producerId, sequenceId, highestSequenceId } = send.command;
    this.identity.link.outbox.sendReceipt(producerId, sequenceId, highestSequenceId, stamp, offset);
  }

  async #drainQueue(): Promise<void> {
    for (let sends = this.#queue ?? []; sends.length > 0; sends = this.#queue) {
      this.#queue = [];
      for (const send of sends) {
        const needsAnswer = send.refusal ?? this.resends?.mayBeResend(send.facts);
        if (needsAnswer && !this.#isClosed && (await this.#answerWithoutStoring(send))) send.release();
        else if (this.#isClosed) send.release();
        else this.#append(send);
      }
    }
    this.#queue = undefined;
  }

  /** False if the send turns out to be a new one. */
  async #answerWithoutStoring(send: Send): Promise<boolean> {
    try {
      if (send.refusal) {
        await this.#refuse(send, send.refusal);
        return true;
      }
      const original = await this.resends?.findOriginal(send.payload, send.facts);
      if (original) this.#sendReceipt(send, original.stamp, original.offset);
      return original !== undefined;
    } catch (error) {
      this.identity.link.logger.warn({ topic: this.host.fullName }, `closing a producer: ${messageOf(error)}`);
      this.evict();
      return true;
    }
  }

  async #refuse(send: Send, { kind, serverError, message }: BrokerError): Promise<void> {
    await this.host.log.settle();
    if (this.#isClosed) return;
    const { link, id, name } = this.identity;
    const sequenceId = String(send.command.sequenceId);
    link.logger.warn({ topic: this.host.fullName, producer: name }, `refused a send: ${message}`);
    if (link.takesSendRefusals)
      link.outbox.send({ sendError: { producerId: String(id), sequenceId, error: serverError, message } });
    if (kind !== 'badChecksum') this.host.refused.note(name, send.facts, message);
    // The client may repeat the send, and then the ones behind it must not have overtaken it.
    this.evict();
  }
}
