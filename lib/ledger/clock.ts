import { atTurnEnd, type TurnScheduler } from '../runtime/turn.js';

export const TICK_MS = 100;

export function ticksIn(durationMs: number): number {
  return Math.ceil(durationMs / TICK_MS);
}

export interface Ticking {
  tick(): void;
}

/** Time is counted in ticks that this process was awake for, so a pause of its own is never blamed on a bookie. */
export interface Clock {
  readonly atTurnEnd: TurnScheduler;
  /** Ticks the target until it is unwatched. Watching twice is the same as once. */
  watch(target: Ticking): void;
  unwatch(target: Ticking): void;
}

/** One timer for everything, which runs only while something is watched. */
export class SystemClock implements Clock {
  readonly atTurnEnd = atTurnEnd;
  readonly #targets = new Set<Ticking>();
  #timer: NodeJS.Timeout | undefined;

  watch(target: Ticking): void {
    this.#targets.add(target);
    this.#timer ??= setInterval(() => {
      for (const watched of [...this.#targets]) if (this.#targets.has(watched)) watched.tick();
    }, TICK_MS);
  }

  unwatch(target: Ticking): void {
    this.#targets.delete(target);
    if (this.#targets.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
