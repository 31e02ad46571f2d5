import { setImmediate as nextTurn } from 'node:timers/promises';

const SLICE_MS_MIN = 1;
/**
 * Fixed slices would hardly advance in a busy process. So the passes together may take a share of the last turn's time,
 * up to a bound.
 */
const TURN_SHARE = 1 / 4;
const TURN_MS_MAX = 25;

/** Those that wait for the same turn. */
let waiting = { passes: 0 };

/** Lets a long pass give way to the event loop. Where `isOver`, it awaits `next`. */
export class Slices {
  #endMs = performance.now() + SLICE_MS_MIN;

  get isOver(): boolean {
    return performance.now() >= this.#endMs;
  }

  async next(): Promise<void> {
    const leftAtMs = performance.now();
    const sharing = waiting;
    sharing.passes++;
    await nextTurn();
    if (waiting === sharing) waiting = { passes: 0 };
    const nowMs = performance.now();
    const sliceMs = Math.min(TURN_MS_MAX, TURN_SHARE * (nowMs - leftAtMs)) / sharing.passes;
    this.#endMs = nowMs + Math.max(SLICE_MS_MIN, sliceMs);
  }
}
