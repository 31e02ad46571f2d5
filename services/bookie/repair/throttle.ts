import { pause } from '../../../lib/runtime/async.js';

/** Spaces work out, so that all who share it stay within one rate. */
export class Throttle {
  #freeAtMs = 0;

  constructor(
    private readonly megabytesPerSecond: number,
    private readonly signal: AbortSignal,
  ) {}

  /** Resolves once the bytes are paid for. Rejects if the signal has aborted. */
  async pay(bytes: number): Promise<void> {
    const nowMs = performance.now();
    this.#freeAtMs = Math.max(this.#freeAtMs, nowMs) + (1000 * bytes) / (this.megabytesPerSecond * 2 ** 20);
    await pause(this.#freeAtMs - nowMs, this.signal);
    this.signal.throwIfAborted();
  }
}
