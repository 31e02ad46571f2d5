import type { ReplyFrame, ReplyFrameInput } from '../../../proto/generated/geminga/ReplyFrame.js';
import type { UpdateFrame, UpdateFrameInput } from '../../../proto/generated/geminga/UpdateFrame.js';
import type { Codec } from '../../../proto/load.js';
import { Replicator } from '../../../proto/replication.js';
import type { Process } from '../world/kernel.js';
import { Connection, type Socket } from '../world/network.js';
import type { World } from '../world/world.js';

const { Replicate } = Replicator.service;
const UPDATES = { serialize: Replicate.requestSerialize, deserialize: Replicate.requestDeserialize };
const REPLIES = { serialize: Replicate.responseSerialize, deserialize: Replicate.responseDeserialize };

/** One end of a gRPC stream. Frames pass through the real codec, and keep their order. */
export class StreamEnd<Outgoing, Incoming> {
  onFrame: (frame: Incoming) => void = () => undefined;
  /** Called once, whichever end closes. */
  onClose: () => void = () => undefined;
  /** Nothing that is sent now arrives before this. */
  notBeforeMs: () => number = () => 0;
  deliver: (bytes: Buffer) => void = () => undefined;
  #isClosed = false;

  constructor(
    private readonly socket: Socket,
    private readonly codec: Pick<Codec<Outgoing, unknown>, 'serialize'>,
  ) {
    socket.onClose = this.close;
  }

  readonly send = (frame: Outgoing): void => {
    const bytes = this.codec.serialize(frame);
    this.socket.send(() => {
      // A machine that has died repeats nothing that the network has held up.
      if (this.socket.pipe.from.isAlive) this.deliver(bytes);
    }, this.notBeforeMs());
  };

  readonly close = (): void => {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.socket.close();
    this.onClose();
  };
}

export type SendingEnd = StreamEnd<UpdateFrameInput, ReplyFrame>;
export type ReplyingEnd = StreamEnd<ReplyFrameInput, UpdateFrame>;

/** Updates go one way, and replies the other. */
export class Stream {
  readonly connection: Connection;
  readonly sending: SendingEnd;
  readonly replying: ReplyingEnd;

  /** The present process calls the other, in which `accept` then runs. */
  constructor(world: World, callee: Process, calleeIs: 'sending' | 'replying', accept: (stream: Stream) => void) {
    const { client, server } = (this.connection = new Connection(world.network, world.kernel.current, callee));
    this.sending = new StreamEnd(calleeIs === 'sending' ? server : client, UPDATES);
    this.replying = new StreamEnd(calleeIs === 'sending' ? client : server, REPLIES);
    this.sending.deliver = (bytes) => {
      this.replying.onFrame(UPDATES.deserialize(bytes));
    };
    this.replying.deliver = (bytes) => {
      this.sending.onFrame(REPLIES.deserialize(bytes));
    };
    client.send(() => {
      accept(this);
    });
  }
}

/** The way by which one region's replicator calls another's. Calls in the other direction have a link of their own. */
export class Link {
  latencyMs: number;
  refusedUntilMs = 0;
  updatesHeldUntilMs = 0;
  repliesHeldUntilMs = 0;
  #streams: Stream[] = [];

  constructor(
    private readonly world: World,
    readonly from: string,
    readonly to: string,
  ) {
    this.latencyMs = world.random.scaled(1, 80);
  }

  get name(): string {
    return `the link from ${this.from} to ${this.to}`;
  }

  carry(stream: Stream): void {
    const { kernel } = this.world;
    stream.sending.notBeforeMs = () => Math.max(kernel.nowMs + this.latencyMs, this.updatesHeldUntilMs);
    stream.replying.notBeforeMs = () => Math.max(kernel.nowMs + this.latencyMs, this.repliesHeldUntilMs);
    this.#streams = [...this.#streams.filter(({ connection }) => connection.client.isOpen), stream];
  }

  /** What is on its way is lost. */
  reset(): void {
    for (const { connection } of this.#streams) for (const end of ['client', 'server'] as const) connection.reset(end);
  }

  refuse(untilMs: number): void {
    this.refusedUntilMs = Math.max(this.refusedUntilMs, untilMs);
    this.reset();
  }
}
