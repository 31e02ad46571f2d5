import { backoffMs } from '../../lib/runtime/async.js';

const BACKOFF_MS_MAX = 30_000;
/** Far below what a timer can hold, and short enough to notice a clock that was set. */
const SLEEP_MS_MAX = 600_000;

export interface Worker {
  /** Does a bounded piece of a life's work. Resolves to the wait before the next piece, or to undefined if none. */
  step(origin: number): Promise<number | undefined>;
  failed(origin: number, error: unknown): void;
}

/** Takes topic lives in turn, a few at once and one step each. One that fails gives up its place while it backs off. */
export class WorkQueue {
  readonly #ready = new Set<number>();
  readonly #running = new Map<number, Promise<void>>();
  readonly #timers = new Map<number, NodeJS.Timeout>();
  readonly #failures = new Map<number, number>();
  #stopped = false;

  constructor(
    private readonly parallelMax: number,
    private readonly worker: Worker,
  ) {}

  /** A step will begin after this call, without waiting out a back-off. */
  wake(origin: number): void {
    clearTimeout(this.#timers.get(origin));
    this.#timers.delete(origin);
    this.#ready.add(origin);
    this.#startSteps();
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    for (const timer of this.#timers.values()) clearTimeout(timer);
    await Promise.all(this.#running.values());
  }

  #startSteps(): void {
    for (const origin of this.#ready) {
      if (this.#stopped || this.#running.size === this.parallelMax) return;
      if (this.#running.has(origin)) continue;
      this.#ready.delete(origin);
      // The step begins once it is listed as running, since it may wake its own life.
      const step = Promise.resolve().then(() => this.#run(origin));
      this.#running.set(origin, step);
    }
  }

  async #run(origin: number): Promise<void> {
    let waitMs: number | undefined;
    try {
      waitMs = await this.worker.step(origin);
      this.#failures.delete(origin);
    } catch (error) {
      const failures = this.#failures.get(origin) ?? 0;
      this.#failures.set(origin, failures + 1);
      waitMs = backoffMs(failures, BACKOFF_MS_MAX);
      if (!this.#stopped) this.worker.failed(origin, error);
    }
    this.#running.delete(origin);
    if (waitMs !== undefined && !this.#stopped && !this.#ready.has(origin)) {
      const wake = (): void => {
        this.wake(origin);
      };
      this.#timers.set(origin, setTimeout(wake, Math.min(waitMs, SLEEP_MS_MAX)));
    }
    this.#startSteps();
  }
}
