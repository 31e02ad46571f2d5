import { EventEmitter } from 'node:events';
import type { handleUnaryCall, Metadata, ServerUnaryCall } from '@grpc/grpc-js';
import type { AddStream, AddStreamListener, Answer, BookieConnection } from '../../../lib/ledger/network.js';
import { headers } from '../../../lib/runtime/grpc.js';
import { BOOKIE_HEADER } from '../../../proto/bookie.js';
import type { AddReply } from '../../../proto/generated/geminga/AddReply.js';
import type { BookieHandlers } from '../../../proto/generated/geminga/Bookie.js';
import type { FenceReply } from '../../../proto/generated/geminga/FenceReply.js';
import type { ListReply } from '../../../proto/generated/geminga/ListReply.js';
import type { ListRequest } from '../../../proto/generated/geminga/ListRequest.js';
import type { ReadReply } from '../../../proto/generated/geminga/ReadReply.js';
import type { ReadRequest } from '../../../proto/generated/geminga/ReadRequest.js';
import { describeBlock, type ReceivedFrame } from '../checkers/facts.js';
import type { Process } from './kernel.js';
import { Connection, type Socket } from './network.js';
import type { World } from './world.js';

const CALL_TIMEOUT_MS = 10_000;
const NO_BYTES = Buffer.alloc(0);

/** A bookie's gRPC listener. Its calls end with it, or with its process. */
export class Listener {
  isOpen = true;
  readonly onClose = new Set<() => void>();

  constructor(
    readonly process: Process,
    readonly handlers: BookieHandlers,
  ) {
    process.onDeath.add(this.close);
  }

  readonly close = (): void => {
    this.isOpen = false;
    for (const notify of this.onClose) notify();
    this.onClose.clear();
  };
}

/** The bookie's side of an Add call, with as much of grpc-js's stream as the bookie uses. */
class AddCall extends EventEmitter {
  readonly #unread: { blocks: Buffer; recovery: boolean }[] = [];
  readonly #unanswered: ReceivedFrame[] = [];
  #isPaused = false;

  constructor(
    private readonly world: World,
    private readonly socket: Socket,
    private readonly bookie: string,
    readonly metadata: Metadata,
    private readonly listener: AddStreamListener,
  ) {
    super();
    this.on('error', socket.close);
    socket.onClose = () => this.emit('cancelled');
  }

  receive(blocks: Buffer[], recovery: boolean): void {
    const frame = { bookie: this.bookie, blocks, recovery, step: this.world.kernel.steps };
    this.#unanswered.push(frame);
    this.#unread.push({ blocks: Buffer.concat(blocks), recovery });
    this.#flow();
  }

  write({ refusals = [], isReadOnly = false }: Partial<AddReply>, written: () => void): void {
    const frame = this.#unanswered.shift();
    if (!frame) throw new Error('a bookie answered a frame that it was never sent');
    if (!this.socket.isOpen) return;
    for (const [index, block] of frame.blocks.entries()) {
      const reason = refusals.find(({ blockIndex }) => blockIndex === index)?.reason;
      this.world.trace(`${reason ?? 'acks'} ${describeBlock(block)} for ${this.socket.pipe.to.host}`);
      if (reason === 'fenced' || reason === 'full') this.world.count(`add refused as ${reason}`);
      if (!reason) this.world.facts.emit('acked', block, frame);
    }
    this.socket.send(() => {
      this.listener.replied(refusals, isReadOnly);
    });
    queueMicrotask(written);
  }

  end(): void {
    this.socket.close();
  }

  isPaused(): boolean {
    return this.#isPaused;
  }

  pause(): void {
    this.#isPaused = true;
  }

  resume(): void {
    this.#isPaused = false;
    queueMicrotask(this.#flow);
  }

  readonly #flow = () => {
    while (!this.#isPaused && this.#unread.length > 0) this.emit('data', this.#unread.shift());
  };
}

/** Calls a bookie's real handlers over the simulated network, and tells the checkers what it answers. */
export class BookieClient implements BookieConnection {
  readonly #metadata: Metadata;
  readonly #calls = new Set<(error: Error) => void>();
  #isClosed = false;

  constructor(
    private readonly world: World,
    private readonly listeners: ReadonlyMap<string, Listener>,
    private readonly process: Process,
    private readonly bookie: string,
    private readonly address: string,
  ) {
    this.#metadata = headers({ [BOOKIE_HEADER]: bookie });
  }

  openAdds(listener: AddStreamListener): AddStream {
    const target = this.#target();
    const { client, server } = new Connection(this.world.network, this.process, target.process);
    if (target.isOpen) target.onClose.add(server.close);
    else server.close();
    const call = new AddCall(this.world, server, this.bookie, this.#metadata, listener);
    client.onClose = () => {
      listener.broke(new Error('the connection was closed'));
    };
    client.send(() => {
      target.handlers.Add(call as unknown as Parameters<BookieHandlers['Add']>[0]);
    });
    return {
      send: (frame) => {
        const blocks = frame.blocks.map(({ bytes }) => bytes);
        for (const block of blocks) if (this.process.isAlive) this.world.facts.emit('sent', block);
        client.send(() => {
          call.receive(blocks, frame.recovery);
        });
      },
      cancel: client.close,
    };
  }

  read(request: ReadRequest, answer: Answer<ReadReply>): void {
    const { world, bookie } = this;
    const { ledgerId, firstEntry, fence } = request;
    this.#call('Read', request, answer, ({ outcome = 'unknown', blocks = NO_BYTES, unreadableThrough = 0 }) => {
      world.trace(`${fence ? 'fencing ' : ''}read of ${ledgerId}:${firstEntry} by ${this.process.host}: ${outcome}`);
      if (fence) world.facts.emit('fenced', bookie, ledgerId);
      if (fence && outcome === 'absent') world.facts.emit('deniedToRecovery', bookie, ledgerId, firstEntry);
      return { outcome, blocks: Buffer.from(blocks), unreadableThrough };
    });
  }

  fence(ledgerId: number, answer: Answer<FenceReply>): void {
    this.#call('Fence', { ledgerId }, answer, ({ lastAddConfirmed = 0 }) => {
      this.world.trace(`fenced ${ledgerId} at ${lastAddConfirmed} for ${this.process.host}`);
      this.world.facts.emit('fenced', this.bookie, ledgerId);
      return { lastAddConfirmed };
    });
  }

  list(request: ListRequest, answer: Answer<ListReply>): void {
    this.#call('List', request, answer, ({ holdings = [] }) => ({ holdings }));
  }

  close(): void {
    this.#isClosed = true;
    for (const settle of this.#calls) this.#failSoon(settle);
  }

  #failSoon(settle: (error: Error) => void): void {
    this.world.kernel.after(this.process, 0, () => {
      settle(new Error('the connection is closed'));
    });
  }

  #target(): Listener {
    const listener = this.listeners.get(this.address);
    if (!listener) throw new Error(`no bookie has ever listened at ${this.address}`);
    return listener;
  }

  /** Each call has a connection of its own, so calls overtake each other. `encode` runs as the bookie answers. */
  #call<Reply>(
    method: 'Read' | 'Fence' | 'List',
    request: object,
    answer: Answer<Reply>,
    encode: (reply: Partial<Reply>) => Reply,
  ): void {
    if (this.#isClosed) {
      this.#failSoon(answer);
      return;
    }
    const { kernel, network } = this.world;
    const target = this.#target();
    const server = target.process;
    const settle = (outcome: Reply | Error) => {
      if (!this.#calls.delete(settle)) return;
      deadline.isCancelled = true;
      target.onClose.delete(refuse);
      answer(outcome);
    };
    const refuse = () => {
      kernel.at(this.process, network.arrivalMs(server.host, this.process.host), () => {
        settle(new Error('the connection was refused'));
      });
    };
    const deadline = kernel.after(this.process, CALL_TIMEOUT_MS, () => {
      settle(new Error('the deadline has passed'));
    });
    this.#calls.add(settle);
    if (!target.isOpen) {
      refuse();
      return;
    }
    target.onClose.add(refuse);
    network.send(this.process, server, () => {
      if (!target.isOpen) return;
      const handle = target.handlers[method] as handleUnaryCall<object, object>;
      const call: unknown = { request, metadata: this.#metadata, cancelled: false };
      handle(call as ServerUnaryCall<object, object>, (error, reply) => {
        if (!target.isOpen) return;
        const outcome = error ? new Error(error.details) : encode(reply as Partial<Reply>);
        network.send(server, this.process, () => {
          settle(outcome);
        });
      });
    });
  }
}
