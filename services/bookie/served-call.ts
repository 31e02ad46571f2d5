import { EventEmitter } from 'node:events';
import { Socket, type SocketConstructorOpts } from 'node:net';
import { TLSSocket } from 'node:tls';
import { Metadata } from '@grpc/grpc-js';
import { KEEPALIVE_MS } from '../../lib/ledger/data-call.js';
import { DataFrameReader, type DataFrameSink } from '../../lib/ledger/data-frame-reader.js';
import { frameHead, KINDS, NO_BYTES, writeChunks, type CallName } from '../../lib/ledger/data-frames.js';
import { messageOf } from '../../lib/runtime/errors.js';
import { Bookie, BOOKIE_HEADER } from '../../proto/bookie.js';
import type { AddReplyInput } from '../../proto/generated/geminga/AddReply.js';
import type { AnswersInput } from '../../proto/generated/geminga/Answers.js';

const { Add, Ask } = Bookie.service;
const ALL_STORED = [frameHead(KINDS.message, NO_BYTES)];
/** A caller that does not hang up after a failure has had the time to read it. */
const FAREWELL_MS = 5000;

interface Codec {
  decode(message: Buffer, blocks: Buffer): unknown;
  encode(reply: AddReplyInput & AnswersInput): readonly Buffer[];
}

const CODECS: Record<CallName, Codec> = {
  Add: {
    decode: (message, blocks) => ({ blocks, recovery: message.length > 0 && Add.requestDeserialize(message).recovery }),
    encode: (reply) =>
      reply.refusals?.length || reply.isReadOnly
        ? [frameHead(KINDS.message, Add.responseSerialize(reply))]
        : ALL_STORED,
  },
  Ask: {
    decode: (message) => Ask.requestDeserialize(message),
    encode({ answers = [] }) {
      const [lone] = answers.length === 1 ? answers : [];
      const { blocks, ...read } = lone?.read ?? {};
      if (!Buffer.isBuffer(blocks)) return [frameHead(KINDS.message, Ask.responseSerialize({ answers }))];
      const message = Ask.responseSerialize({ answers: [{ ...lone, read }] });
      return [frameHead(KINDS.message, message, blocks.length), blocks];
    },
  },
};

/** Node gives a server no way to set `onread`, so the connection moves to a socket that has it. */
function withOnread(accepted: Socket, { onread }: DataFrameReader): Socket {
  const inside = accepted as Socket & { _handle: unknown };
  const socket = new Socket({ handle: inside._handle, onread } as SocketConstructorOpts);
  inside._handle = null;
  // The listener still counts the first, and ends the connection through it.
  accepted.on('close', () => socket.destroy());
  return socket.on('close', () => accepted.destroy());
}

/**
 * The bookie's end of a data stream, with as much of a gRPC call as the handlers use. A frame's blocks are overwritten
 * once its listener has returned or, if that paused the call, once it resumes.
 */
export class ServedCall extends EventEmitter implements DataFrameSink {
  readonly metadata = new Metadata();
  cancelled = false;
  readonly #reader = new DataFrameReader(this, 'lent');
  readonly #socket: Socket;
  readonly #codec: Codec;
  /** Until the first frame has come. */
  #start: ((call: ServedCall) => void) | undefined;

  constructor(name: CallName, accepted: Socket, firstBytes: Buffer, start: (call: ServedCall) => void) {
    super();
    const reader = this.#reader;
    this.#codec = CODECS[name];
    this.#start = start;
    this.#socket =
      accepted instanceof TLSSocket ? accepted.on('data', reader.push.bind(reader)) : withOnread(accepted, reader);
    this.#socket.setKeepAlive(true, KEEPALIVE_MS).on('error', () => undefined);
    this.#socket.on('close', () => {
      this.cancelled = true;
      reader.stop();
      this.emit('cancelled');
    });
    this.on('error', ({ details, message = '' }: { details?: string; message?: string }) => {
      this.onFault(new Error(details ?? message));
    });
    reader.push(firstBytes);
  }

  write(reply: AddReplyInput & AnswersInput, written: () => void): void {
    if (!this.#socket.writableEnded) writeChunks(this.#socket, this.#codec.encode(reply), written);
  }

  isPaused(): boolean {
    return this.#reader.isPaused;
  }

  pause(): void {
    this.#reader.pause();
    this.#socket.pause();
  }

  resume(): void {
    if (!this.isPaused()) return;
    this.#reader.resume();
    if (!this.isPaused()) this.#socket.resume();
  }

  onFrame(kind: number, message: Buffer, blocks: Buffer): void {
    const start = this.#start;
    this.#start = undefined;
    let request: unknown;
    try {
      if (start) this.metadata.set(BOOKIE_HEADER, message.toString());
      else if (kind === KINDS.message) request = this.#codec.decode(message, blocks);
      else throw new Error(`it is of kind ${kind}`);
    } catch (error) {
      this.onFault(new Error(`cannot read a frame: ${messageOf(error)}`));
      return;
    }
    if (start) start(this);
    else this.emit('data', request);
  }

  onFault({ message }: Error): void {
    const socket = this.#socket;
    if (socket.writableEnded) return;
    this.#reader.stop();
    // Closing with bytes unread would reset the connection, and might lose the cause.
    socket.end(frameHead(KINDS.failure, Buffer.from(message))).resume();
    setTimeout(() => socket.destroy(), FAREWELL_MS).unref();
  }
}
