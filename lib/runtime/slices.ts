import { setImmediate as nextTurn } from 'node:timers/promises';

const SLICE_MS_MIN = 1;
const SLICE_MS_MAX = 25;
/** Of the time that other work took since the last slice. Fixed slices would hardly advance in a busy process. */
const SLICE_SHARE = 1 / 4;

/** Lets a long pass give way to the event loop. Where `isOver`, it awaits `next`. */
export class Slices {
  #endMs = performance.now() + SLICE_MS_MIN;

  get isOver(): boolean {
    return performance.now() >= this.#endMs;
  }

  async next(): Promise<void> {
    const leftAtMs = performance.now();
    await nextTurn();
    const nowMs = performance.now();
    this.#endMs = nowMs + Math.min(SLICE_MS_MAX, Math.max(SLICE_MS_MIN, SLICE_SHARE * (nowMs - leftAtMs)));
  }
}
