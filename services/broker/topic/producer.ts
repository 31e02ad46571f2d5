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
}

/** Every send is answered in the order in which it came. */
export class Producer {
  readonly meter = new Meter();
  readonly attachedAtMs = Date.now();
  /** Sends that wait behind one that needs a search or a refusal. Undefined while they go straight to the log. */
  #queue: Send[] | undefined;
  #draining: Promise<void> | undefined;
  #heldBytes = 0;
  /** Only the first refusal on a connection is noted: it is the one that a repeat starts with. */
  #hasBeenRefused = false;
  #isClosed = false;

  constructor(
    private readonly host: ProducerHost,
    readonly identity: ProducerIdentity,
    private resends: ResendSearch | undefined,
  ) {}

  send(command: SendCommand, facts: MessageFacts, payload: Buffer, nowMs: number, refusal?: BrokerError): void {
    const send = new Send(this, command, facts, payload, nowMs, refusal);
    this.#heldBytes += payload.length + SEND_OVERHEAD_BYTES;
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
    this.identity.link.release(this.#heldBytes);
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
    this.#release(send);
  }

  #release(send: Send): void {
    this.#heldBytes -= send.payload.length + SEND_OVERHEAD_BYTES;
    this.identity.link.release(send.payload.length + SEND_OVERHEAD_BYTES);
  }

  async #drainQueue(): Promise<void> {
    try {
      for (let sends = this.#queue ?? []; sends.length > 0; sends = this.#queue) {
        this.#queue = [];
        for (const send of sends) {
          if (this.#isClosed) return;
          if (send.refusal) await this.#refuse(send, send.refusal);
          else if (this.resends?.mayBeResend(send.facts)) await this.#appendUnlessStored(send, this.resends);
          else this.#append(send);
        }
      }
      this.#queue = undefined;
    } catch (error) {
      this.identity.link.logger.warn({ topic: this.host.fullName }, `closing a producer: ${messageOf(error)}`);
      this.evict();
    }
  }

  async #appendUnlessStored(send: Send, resends: ResendSearch): Promise<void> {
    const original = await resends.findOriginal(send.payload, send.facts);
    if (original) this.#sendReceipt(send, original.stamp, original.offset);
    else if (!this.#isClosed) this.#append(send);
  }

  async #refuse(send: Send, { kind, serverError, message }: BrokerError): Promise<void> {
    await this.host.log.settle();
    if (this.#isClosed) return;
    const { link, id, name } = this.identity;
    const sequenceId = String(send.command.sequenceId);
    link.logger.warn({ topic: this.host.fullName, producer: name }, `refused a send: ${message}`);
    link.outbox.send({ sendError: { producerId: String(id), sequenceId, error: serverError, message } });
    this.#release(send);
    // The client may repeat the send, and then the ones behind it must not have overtaken it.
    if (kind === 'badChecksum') this.evict();
    else if (!this.#hasBeenRefused) this.host.refused.note(name, send.facts, message);
    this.#hasBeenRefused = true;
  }
}
