import { MESSAGE_BYTES_MAX } from '../lib/wire/frames.js';

/** How far over its bytes a queue may get, when messages are suddenly larger than those before. */
export const OVERSHOOT_MAX = 4;
const DECAY_PER_MESSAGE = 0.95;

export interface Load {
  count: number;
  bytes: number;
}

/** One partition's flow control. Permits count messages, so bytes are bounded by way of the size of recent ones. */
export class Permits {
  /** What has arrived, and is not yet taken. */
  readonly held: Load = { count: 0, bytes: 0 };
  /** What the broker may still send. A batch can take it below zero. */
  outstanding = 0;
  /** At first such that the largest messages stay within the overshoot. */
  #messageBytes = MESSAGE_BYTES_MAX / OVERSHOOT_MAX;
  #countCeiling = Infinity;

  onDelivery(permits: number, sizeBytes: number): void {
    this.outstanding -= permits;
    this.#messageBytes = Math.max(1, sizeBytes / permits, this.#messageBytes * DECAY_PER_MESSAGE ** permits);
  }

  /** The estimate has failed, so it is trusted less from now on. */
  onOverflow(share: Load): void {
    this.#countCeiling = Math.ceil(Math.min(this.#countCeiling, share.count) / 2);
  }

  /** How many to grant now: none until half of the window is free. */
  grant(share: Load): number {
    const countMax = Math.min(share.count, this.#countCeiling);
    const window = Math.min(countMax, Math.ceil(share.bytes / this.#messageBytes));
    const fitting = Math.ceil((share.bytes - this.held.bytes) / this.#messageBytes);
    const room = Math.min(countMax - this.held.count, fitting);
    const permits = room - this.outstanding;
    if (room <= 0 || permits < window / 2) return 0;
    this.outstanding = room;
    return permits;
  }
}
