import { connect, type Socket } from 'node:net';
import { toError } from '../runtime/errors.js';
import type { InternalTls } from '../runtime/internal-tls.js';
import { splitAddress } from '../runtime/listen.js';
import { DataFrameReader, type DataFrameSink } from './data-frame-reader.js';
import { frameHead, KINDS, writeChunks, type CallName } from './data-frames.js';

/** A machine that loses power closes no socket. */
export const KEEPALIVE_MS = 10_000;

/** The connection was made, and ended before any frame came. A bookie that speaks only gRPC does that. */
export class UnansweredError extends Error {}

export interface CallListener {
  /** It may keep the bytes. */
  received(message: Buffer, blocks: Buffer): void;
  /** Nothing follows. */
  broke(cause: Error): void;
}

export interface Callee {
  readonly bookie: string;
  readonly address: string;
  readonly tls?: InternalTls | undefined;
}

export type OpenCall = (name: CallName, listener: CallListener) => DataCall;

/** The caller's end of a data stream. */
export class DataCall implements DataFrameSink {
  readonly #reader = new DataFrameReader(this, 'given');
  readonly #socket: Socket;
  #awaitsFirstFrame = false;
  #isOver = false;

  constructor(
    name: CallName,
    { bookie, address, tls }: Callee,
    private readonly listener: CallListener,
  ) {
    const reader = this.#reader;
    this.#socket = tls
      ? tls.connect(address).on('data', reader.push.bind(reader))
      : connect({ ...splitAddress(address), onread: reader.onread });
    this.#socket.setNoDelay().setKeepAlive(true, KEEPALIVE_MS);
    this.#socket.once(tls ? 'secureConnect' : 'connect', () => (this.#awaitsFirstFrame = true));
    this.#socket.on('error', this.onFault.bind(this));
    this.#socket.on('close', () => {
      this.onFault(new Error('the connection was closed'));
    });
    this.write([frameHead(KINDS[name], Buffer.from(bookie))]);
  }

  /** The caller bounds what is unanswered. */
  write(chunks: readonly Buffer[]): void {
    writeChunks(this.#socket, chunks);
  }

  /** The listener hears no more. */
  cancel(): void {
    this.#isOver = true;
    this.#reader.stop();
    this.#socket.destroy();
  }

  onFrame(kind: number, message: Buffer, blocks: Buffer): void {
    this.#awaitsFirstFrame = false;
    if (kind === KINDS.message) this.listener.received(message, blocks);
    else this.onFault(new Error(kind === KINDS.failure ? message.toString() : `it sent a frame of kind ${kind}`));
  }

  onFault(cause: Error): void {
    if (this.#isOver) return;
    this.cancel();
    this.listener.broke(this.#awaitsFirstFrame ? new UnansweredError(cause.message, { cause }) : cause);
  }

  /** Undefined, and the end of the call, if the bytes are no such message. */
  decode<Message>(deserialize: (bytes: Buffer) => Message, bytes: Buffer): Message | undefined {
    try {
      return deserialize(bytes);
    } catch (error) {
      this.onFault(toError(error));
      return undefined;
    }
  }
}
