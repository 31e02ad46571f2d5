/** Far below what a timer can hold, and short enough to notice a clock that was set. */
const SLEEP_MS_MAX = 600_000;
const CLOCK_STEP_MS = 10_000;
/** Finding what is due means a walk over all, so many are walked less often: a million once in two seconds. */
const GAP_PER_LIFE_MS = 0.002;

const clockOffsetMs = (): number => Date.now() - performance.now();

/** When to look at each life again. It has one timer, and no object for a life. */
export class WakeTimes {
  readonly #dueAtMs = new Map<number, number>();
  #timer: NodeJS.Timeout | undefined;
  #ringsAtMs = Infinity;
  #rangAtMs = 0;
  #clockOffsetMs = clockOffsetMs();

  constructor(private readonly wake: (origin: number) => void) {}

  /** An earlier time stands. */
  add(origin: number, waitMs: number): void {
    const dueAtMs = Math.ceil(performance.now() + waitMs);
    if (dueAtMs >= (this.#dueAtMs.get(origin) ?? Infinity)) return;
    this.#dueAtMs.set(origin, dueAtMs);
    this.#ringBy(dueAtMs);
  }

  delete(origin: number): void {
    this.#dueAtMs.delete(origin);
  }

  clear(): void {
    this.#dueAtMs.clear();
    clearTimeout(this.#timer);
    this.#ringsAtMs = Infinity;
  }

  #ringBy(dueAtMs: number): void {
    const nowMs = performance.now();
    const soonestMs = this.#rangAtMs + GAP_PER_LIFE_MS * this.#dueAtMs.size;
    const atMs = Math.min(Math.max(dueAtMs, soonestMs), nowMs + SLEEP_MS_MAX);
    if (atMs >= this.#ringsAtMs) return;
    clearTimeout(this.#timer);
    this.#ringsAtMs = atMs;
    this.#timer = setTimeout(this.#ring.bind(this), Math.max(1, atMs - nowMs));
  }

  #ring(): void {
    const nowMs = (this.#rangAtMs = performance.now());
    this.#ringsAtMs = Infinity;
    // Most waits were reckoned from the time of day.
    const wasClockSet = Math.abs(clockOffsetMs() - this.#clockOffsetMs) > CLOCK_STEP_MS;
    this.#clockOffsetMs = clockOffsetMs();
    const due: number[] = [];
    let nextMs = Infinity;
    this.#dueAtMs.forEach((dueAtMs, origin) => {
      if (dueAtMs <= nowMs || wasClockSet) due.push(origin);
      else nextMs = Math.min(nextMs, dueAtMs);
    });
    for (const origin of due) this.#dueAtMs.delete(origin);
    if (nextMs < Infinity) this.#ringBy(nextMs);
    for (const origin of due) this.wake(origin);
  }
}
