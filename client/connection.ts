import { connect, type Socket } from 'node:net';
import { deferred, type Deferred } from '../lib/runtime/async.js';
import { messageOf } from '../lib/runtime/errors.js';
import { atTurnEnd, type TurnTask } from '../lib/runtime/turn.js';
import { decodeCommand, encodeCommand, PROTOCOL_VERSION } from '../lib/wire/commands.js';
import type { Command, OutgoingCommand } from '../lib/wire/commands.js';
import { FrameSplitter, MESSAGE_BYTES_MAX, type FrameSink } from '../lib/wire/frames.js';
import type { Address } from './arguments.js';
import { ClientError, refusal } from './errors.js';

/** Well over the usual message limit, which a broker may raise. */
const INBOUND_FRAME_BYTES_MAX = 128 << 20;

export interface Timeouts {
  readonly connectTimeoutMs: number;
  readonly operationTimeoutMs: number;
  readonly keepAliveMs: number;
}

/** A producer or consumer on a connection. */
export interface Channel {
  onCommand(command: Command, payload: Buffer): void;
  /** The broker closed it, or the connection ended. */
  onLost(cause: ClientError): void;
}

interface Request extends Deferred<Command> {
  readonly timer: NodeJS.Timeout;
  readonly channelId: number | undefined;
}

/** One socket to a broker: the handshake, keep-alive, and the matching of answers to requests. */
export class Connection implements FrameSink, TurnTask {
  messageBytesMax = MESSAGE_BYTES_MAX;
  readonly #handshake = deferred();
  readonly ready = this.#handshake.promise;
  readonly #socket: Socket;
  readonly #requests = new Map<number, Request>();
  readonly #channels = new Map<number, Channel>();
  #nextRequestId = 0;
  #timer: NodeJS.Timeout;
  #silentIntervals = 0;
  #isEstablished = false;
  #failure: ClientError | undefined;

  constructor(
    readonly address: Address,
    proxyTo: Address | undefined,
    private readonly timeouts: Timeouts,
    private readonly onEnd: () => void,
  ) {
    const splitter = new FrameSplitter(this, INBOUND_FRAME_BYTES_MAX);
    this.#socket = connect({ host: address.host, port: address.port, noDelay: true });
    this.#socket.on('data', (chunk: Buffer) => {
      this.#silentIntervals = 0;
      try {
        splitter.push(chunk);
      } catch (error) {
        this.drop(this.#isEstablished ? messageOf(error) : "it does not speak Pulsar's binary protocol");
      }
    });
    this.#socket.on('error', (error: NodeJS.ErrnoException) => {
      this.drop(error.code === 'ECONNREFUSED' ? 'nothing is listening (ECONNREFUSED)' : (error.code ?? error.message));
    });
    this.#socket.on('close', () => {
      this.drop('the other side closed the connection');
    });
    this.#timer = setTimeout(() => {
      this.drop(`no answer in ${timeouts.connectTimeoutMs} ms`);
    }, timeouts.connectTimeoutMs);
    this.write({
      connect: { clientVersion: 'geminga-ts', protocolVersion: PROTOCOL_VERSION, proxyToBrokerUrl: proxyTo?.text },
    });
  }

  write(command: OutgoingCommand, payload?: Buffer): void {
    if (this.#failure !== undefined) return;
    if (this.#socket.writableCorked === 0) {
      this.#socket.cork();
      atTurnEnd(this);
    }
    this.#socket.write(encodeCommand(command, payload?.length));
    if (payload !== undefined) this.#socket.write(payload);
  }

  endTurn(): void {
    this.#socket.uncork();
  }

  /** A request that names a channel fails when the broker closes that channel, since it may then never be answered. */
  async request(build: (requestId: number) => OutgoingCommand, channelId?: number): Promise<Command> {
    if (this.#failure !== undefined) throw this.#failure;
    const requestId = this.#nextRequestId++;
    const { operationTimeoutMs } = this.timeouts;
    this.write(build(requestId));
    const timer = setTimeout(() => {
      this.#settle(
        requestId,
        new ClientError('timeout', `${this.address.text}: no answer in ${operationTimeoutMs} ms`),
      );
    }, operationTimeoutMs);
    const request = { ...deferred<Command>(), timer, channelId };
    this.#requests.set(requestId, request);
    return request.promise;
  }

  addChannel(id: number, channel: Channel): void {
    this.#channels.set(id, channel);
  }

  removeChannel(id: number): void {
    this.#channels.delete(id);
  }

  /** Ends the connection. Its producers and consumers attach again elsewhere. */
  drop(reason: string): void {
    this.end(new ClientError('disconnected', `${this.address.text}: ${reason}`));
  }

  end(failure: ClientError): void {
    if (this.#failure !== undefined) return;
    this.#failure = failure;
    clearTimeout(this.#timer);
    this.#socket.destroy();
    this.onEnd();
    this.#handshake.reject(failure);
    for (const requestId of this.#requests.keys()) this.#settle(requestId, failure);
    for (const channel of this.#channels.values()) channel.onLost(failure);
    this.#channels.clear();
  }

  onFrame(bytes: Buffer, commandAt: number, payloadAt: number, end: number): void {
    if (this.#failure !== undefined) return;
    const command = decodeCommand(bytes.subarray(commandAt, payloadAt));
    const channelId = command.delivery?.consumerId ?? (command.sendReceipt ?? command.sendError)?.producerId;
    const closedId = command.closeConsumer?.consumerId ?? command.closeProducer?.producerId;
    if (channelId !== undefined) {
      this.#channels.get(Number(channelId))?.onCommand(command, bytes.subarray(payloadAt, end));
    } else if (closedId !== undefined) this.#onChannelClosed(Number(closedId));
    else if (command.type === 'ping') this.write({ pong: {} });
    else if (command.connected !== null) this.#onConnected(command.connected.maxMessageSize);
    else if (command.error !== null && !this.#isEstablished) this.end(refusal(command.error));
    else this.#onAnswer(command);
  }

  #onConnected(messageBytesMax: number): void {
    if (messageBytesMax > 0) this.messageBytesMax = messageBytesMax;
    this.#isEstablished = true;
    clearTimeout(this.#timer);
    this.#timer = setInterval(() => {
      if (this.#silentIntervals++ === 0) this.write({ ping: {} });
      else this.drop(`no answer to a ping in ${this.timeouts.keepAliveMs} ms`);
    }, this.timeouts.keepAliveMs);
    this.#handshake.resolve();
  }

  #onChannelClosed(id: number): void {
    const cause = new ClientError('disconnected', `${this.address.text}: the broker let go of the topic`);
    const channel = this.#channels.get(id);
    this.#channels.delete(id);
    for (const [requestId, request] of this.#requests) if (request.channelId === id) this.#settle(requestId, cause);
    channel?.onLost(cause);
  }

  /** Notices that answer no request, such as the end of a topic, need no action. */
  #onAnswer(command: Command): void {
    const { error, lookupResponse, partitionsResponse, ackResponse } = command;
    const fallible = error ?? lookupResponse ?? partitionsResponse ?? ackResponse;
    const answer = fallible ?? command.success ?? command.producerSuccess ?? command.getLastMessageIdResponse;
    if (answer === null) return;
    const hasFailed =
      error !== null ||
      (lookupResponse ?? partitionsResponse)?.outcome === 'failed' ||
      (ackResponse !== null && (ackResponse.message !== '' || ackResponse.error !== 'UnknownError'));
    this.#settle(Number(answer.requestId), fallible !== null && hasFailed ? refusal(fallible) : command);
  }

  #settle(requestId: number, outcome: Command | ClientError): void {
    const request = this.#requests.get(requestId);
    if (request === undefined) return;
    this.#requests.delete(requestId);
    clearTimeout(request.timer);
    if (outcome instanceof ClientError) request.reject(outcome);
    else request.resolve(outcome);
  }
}

/** The body that an answer must have. */
export function expectBody<Body>(body: Body | null | undefined): Body {
  if (body === null || body === undefined) throw new ClientError('brokerError', "the broker's answer is incomplete");
  return body;
}
