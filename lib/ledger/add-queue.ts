import type { Refusal } from '../../proto/generated/geminga/Refusal.js';
import type { Frame } from './network.js';

/** A larger block gets a frame to itself. */
export const FRAME_BYTES_MAX = 1 << 20;
/** Beyond these, blocks wait for a reply and so gather into larger frames. */
const FRAMES_IN_FLIGHT_MAX = 2;
/** A full frame gains nothing by waiting. */
const FULL_FRAMES_IN_FLIGHT_MAX = 8;

export interface BlockSender<Link> {
  /** Whether its blocks pass a fence. */
  readonly isRecovery: boolean;
  stored(block: OutgoingBlock<Link>, link: Link): void;
  refused(reason: Refusal['reason'], link: Link): void;
  /** The link has failed, and dropped a block that it had not answered. */
  dropped(link: Link): void;
}

/** The one object that a block costs, shared by its writer and the queues of all its bookies. */
export interface OutgoingBlock<Link> {
  readonly bytes: Buffer;
  readonly firstEntry: number;
  /** One past its last entry. */
  readonly endEntry: number;
  readonly sender: BlockSender<Link>;
  /** Until it is confirmed or given up. */
  isAwaited: boolean;
  /** Its writer's next unconfirmed block. */
  next: OutgoingBlock<Link> | undefined;
}

export interface QueuedFrame<Link> extends Frame {
  readonly blocks: OutgoingBlock<Link>[];
  sizeBytes: number;
  /** By the queue's own count. */
  readonly queuedAtTick: number;
}

/** The blocks that one bookie has yet to answer, gathered into frames. Each sender's blocks keep their order. */
export class AddQueue<Link> {
  /** Oldest first. The first `#sentCount` are in flight. */
  readonly #frames: QueuedFrame<Link>[] = [];
  #sentCount = 0;
  // A frame is of one kind, so each kind fills its own.
  #fillingOrdinary: QueuedFrame<Link> | undefined;
  #fillingRecovery: QueuedFrame<Link> | undefined;
  #sizeBytes = 0;
  #ticks = 0;

  get sizeBytes(): number {
    return this.#sizeBytes;
  }

  get isEmpty(): boolean {
    return this.#frames.length === 0;
  }

  get hasUnsent(): boolean {
    return this.#frames.length > this.#sentCount;
  }

  /** How long the oldest frame has waited, if the other bookies have confirmed it meanwhile. */
  get lagTicks(): number {
    const [oldest] = this.#frames;
    return oldest?.blocks.every(({ isAwaited }) => !isAwaited) ? this.#ticks - oldest.queuedAtTick : 0;
  }

  tick(): void {
    this.#ticks += 1;
  }

  push(block: OutgoingBlock<Link>): void {
    const { length } = block.bytes;
    const recovery = block.sender.isRecovery;
    let frame = recovery ? this.#fillingRecovery : this.#fillingOrdinary;
    if (!frame || frame.sizeBytes + length > FRAME_BYTES_MAX) {
      frame = { blocks: [], sizeBytes: 0, recovery, queuedAtTick: this.#ticks };
      this.#frames.push(frame);
      if (recovery) this.#fillingRecovery = frame;
      else this.#fillingOrdinary = frame;
    }
    frame.blocks.push(block);
    frame.sizeBytes += length;
    this.#sizeBytes += length;
  }

  /** An empty frame, whose reply shows that the bookie is there. */
  pushProbe(): void {
    this.#frames.push({ blocks: [], sizeBytes: 0, recovery: false, queuedAtTick: this.#ticks });
  }

  /** The next frame, if the window has room for it. From here on it is in flight. */
  takeSendable(): Frame | undefined {
    const frame = this.#frames[this.#sentCount];
    if (!frame) return undefined;
    const isFilling = frame === this.#fillingOrdinary || frame === this.#fillingRecovery;
    const isFull = !isFilling || frame.sizeBytes >= FRAME_BYTES_MAX;
    if (this.#sentCount >= (isFull ? FULL_FRAMES_IN_FLIGHT_MAX : FRAMES_IN_FLIGHT_MAX)) return undefined;
    if (frame === this.#fillingOrdinary) this.#fillingOrdinary = undefined;
    if (frame === this.#fillingRecovery) this.#fillingRecovery = undefined;
    this.#sentCount += 1;
    return frame;
  }

  /** The oldest frame in flight. */
  takeAnswered(): QueuedFrame<Link> | undefined {
    const frame = this.#sentCount > 0 ? this.#frames.shift() : undefined;
    if (!frame) return undefined;
    this.#sentCount -= 1;
    this.#sizeBytes -= frame.sizeBytes;
    return frame;
  }

  /** The bytes that are held for this bookie alone, since no writer waits for them any more. */
  lagBytes(): number {
    let bytes = 0;
    for (const block of this.blocks()) if (!block.isAwaited) bytes += block.bytes.length;
    return bytes;
  }

  *blocks(): Generator<OutgoingBlock<Link>> {
    for (const frame of this.#frames) yield* frame.blocks;
  }
}
