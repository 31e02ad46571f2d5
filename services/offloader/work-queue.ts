import { backoffMs } from '../../lib/runtime/async.js';
import { Slices } from '../../lib/runtime/slices.js';
import type { Parts } from './parts.js';
import { WakeTimes } from './wake-times.js';

const BACKOFF_MS_MAX = 30_000;
/** How often a life that is left to a busy offloader is looked at again. */
const LEFT_MS_MAX = 600_000;
const REPORT_SPELL_MS = 10_000;
const REPORTS_A_SPELL = 5;

export interface Worker {
  /**
   * From memory alone. A life that is left to another offloader is forgotten once this is false.
   * A worker that cannot tell gets a step now and then, in which to find out.
   */
  hasWork?(origin: number): boolean;
  /** Does a bounded piece of a life's work. Resolves to the wait before the next piece, or to undefined if none. */
  step(origin: number): Promise<number | undefined>;
  /** For the log. When many steps fail, it is called only for a few. */
  failed(origin: number, error: unknown): void;
}

/**
 * Takes topic lives in turn, a few at once and one step each. One that fails gives up its place while it backs off.
 * Another offloader's life is taken up only once that one has gone, or has left it waiting and shows no progress.
 */
export class WorkQueue {
  readonly #ready = new Set<number>();
  readonly #running = new Map<number, Promise<void>>();
  /**
   * Kept from step to step, since a new one would first pass over the place of every life that has had its turn.
   * It is never asked while the set is empty, which would end it.
   */
  readonly #line = this.#ready.values();
  /** Woken during a step. */
  readonly #rewoken = new Set<number>();
  readonly #wakeTimes = new WakeTimes(this.wake.bind(this));
  readonly #failures = new Map<number, number>();
  /** The lives that have been left to another offloader, and since when. */
  readonly #leftAtMs = new Map<number, number>();
  readonly #slices = new Slices();
  /** Shared, so that all the steps count as one pass. */
  #nextSlice: Promise<void> | undefined;
  #spell = { endMs: 0, failures: 0 };
  #stopped = false;

  constructor(
    private readonly parts: Pick<Parts, 'shares' | 'logger'>,
    private readonly parallelMax: number,
    private readonly worker: Worker,
  ) {
    parts.shares.onChange(() => {
      for (const origin of [...this.#leftAtMs.keys()]) this.wake(origin);
    });
  }

  /** If it is this offloader's turn, a step will begin after this call, without waiting out a back-off. */
  wake(origin: number): void {
    this.#wakeTimes.delete(origin);
    (this.#running.has(origin) ? this.#rewoken : this.#ready).add(origin);
    this.#startSteps();
  }

  /** Has a step begin no later than this. It does not cut a back-off short. */
  wakeWithin(origin: number, waitMs: number): void {
    const isBackingOff = this.#failures.has(origin) && !this.#running.has(origin);
    if (this.#stopped || isBackingOff || this.#ready.has(origin)) return;
    if (waitMs <= 0) this.wake(origin);
    else this.#wakeTimes.add(origin, waitMs);
  }

  /** Someone has done a piece of the life's work, so whatever it waited for here may be over. */
  noteProgress(origin: number): void {
    this.#leftAtMs.delete(origin);
    this.wake(origin);
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#wakeTimes.clear();
    await Promise.all(this.#running.values());
  }

  #startSteps(): void {
    while (!this.#stopped && this.#running.size < this.parallelMax && this.#ready.size > 0) {
      const { value: origin } = this.#line.next();
      if (origin === undefined) return;
      this.#ready.delete(origin);
      if (!this.#takeTurn(origin)) continue;
      // The step begins once it is listed as running, since it may wake its own life.
      const step = Promise.resolve().then(() => this.#run(origin));
      this.#running.set(origin, step);
    }
  }

  #takeTurn(origin: number): boolean {
    const nowMs = performance.now();
    const leftAtMs = this.#leftAtMs.get(origin) ?? nowMs;
    const waitMs = this.parts.shares.waitMs(origin, nowMs - leftAtMs);
    if (waitMs === 0 || (!this.worker.hasWork && nowMs - leftAtMs >= LEFT_MS_MAX)) return true;
    if (this.worker.hasWork?.(origin) ?? true) {
      this.#leftAtMs.set(origin, leftAtMs);
      this.#wakeTimes.add(origin, Math.min(waitMs, LEFT_MS_MAX));
    } else {
      this.#leftAtMs.delete(origin);
      this.#failures.delete(origin);
    }
    return false;
  }

  async #run(origin: number): Promise<void> {
    let waitMs: number | undefined;
    try {
      waitMs = await this.worker.step(origin);
      this.#failures.delete(origin);
      if (waitMs !== 0) this.#leftAtMs.delete(origin);
    } catch (error) {
      const failures = this.#failures.get(origin) ?? 0;
      this.#failures.set(origin, failures + 1);
      waitMs = backoffMs(failures, BACKOFF_MS_MAX);
      this.parts.shares.noteFailure();
      if (!this.#stopped) this.#report(origin, error);
    }
    // Steps that need no I/O would otherwise follow one another, for all lives, in one turn.
    if (this.#slices.isOver)
      await (this.#nextSlice ??= this.#slices.next().finally(() => (this.#nextSlice = undefined)));
    this.#running.delete(origin);
    if (this.#rewoken.delete(origin)) this.wake(origin);
    else if (waitMs !== undefined && !this.#stopped) this.#wakeTimes.add(origin, waitMs);
    this.#startSteps();
  }

  #report(origin: number, error: unknown): void {
    const nowMs = performance.now();
    if (nowMs >= this.#spell.endMs) this.#spell = { endMs: nowMs + REPORT_SPELL_MS, failures: 0 };
    if (this.#spell.failures < REPORTS_A_SPELL) this.worker.failed(origin, error);
    if (this.#spell.failures++ !== REPORTS_A_SPELL) return;
    const text = `more failures of this kind are left out of the log for up to ${REPORT_SPELL_MS / 1000} s`;
    this.parts.logger.warn({ failingTopics: this.#failures.size }, text);
  }
}
