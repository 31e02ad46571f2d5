import { Agenda } from './agenda.js';

const realSetImmediate = setImmediate;
/** Node runs every pending promise callback between two immediates, so each step is one. They are queued in bulk. */
const STEPS_PER_BATCH = 256;
/** More than this with the clock standing still is a busy loop. */
const STEPS_PER_INSTANT_MAX = 100_000;

/** One run of one program on a host. */
export class Process {
  isAlive = true;
  pausedUntilMs = 0;
  /** What its wall clock is ahead by. */
  skewMs = 0;
  readonly onDeath = new Set<() => void>();

  constructor(readonly host: string) {}

  /** None of its tasks runs again, and nothing more that it does reaches the network or a disk. */
  kill(): void {
    if (!this.isAlive) return;
    this.isAlive = false;
    for (const notify of this.onDeath) notify();
  }
}

export class Task {
  atMs = 0;
  order = 0;
  isCancelled = false;

  constructor(
    readonly process: Process,
    readonly action: () => void,
  ) {}
}

/**
 * Runs one task at a time, in order of simulated time. Processes affect each other only by scheduling tasks, so every
 * promise callback that follows a task belongs to that task's process.
 */
export class Kernel {
  nowMs = 0;
  steps = 0;
  current = new Process('director');
  readonly #agenda = new Agenda<Task>();
  readonly #immediates: (() => void)[] = [];
  #order = 0;
  #stepsAtLastAdvance = 0;
  #isStopped = false;

  constructor(private readonly onError: (error: unknown) => void) {}

  at(process: Process, atMs: number, action: () => void): Task {
    return this.schedule(new Task(process, action), atMs);
  }

  after(process: Process, delayMs: number, action: () => void): Task {
    return this.at(process, this.nowMs + delayMs, action);
  }

  schedule(task: Task, atMs: number): Task {
    task.atMs = Math.max(atMs, this.nowMs);
    task.order = this.#order++;
    this.#agenda.add(task);
    return task;
  }

  sleep(durationMs: number): Promise<void> {
    return new Promise((resolve) => this.after(this.current, durationMs, resolve));
  }

  /** Runs before any other process does, because lib/runtime/turn.ts has one queue for all of them. */
  atTurnEnd(action: () => void): void {
    this.#immediates.push(action);
  }

  stop(): void {
    this.#isStopped = true;
  }

  /** Resolves once it has been stopped. */
  run(): Promise<void> {
    return new Promise((resolve) => {
      const nextBatch = () => {
        if (this.#isStopped && this.#immediates.length === 0) {
          resolve();
          return;
        }
        for (let step = 0; step < STEPS_PER_BATCH; step++) realSetImmediate(this.#step);
        realSetImmediate(nextBatch);
      };
      nextBatch();
    });
  }

  readonly #step = () => {
    try {
      this.#nextAction()?.();
    } catch (error) {
      this.onError(error);
    }
  };

  #nextAction(): (() => void) | undefined {
    if (!this.#isStopped && ++this.steps - this.#stepsAtLastAdvance > STEPS_PER_INSTANT_MAX) {
      this.current.kill();
      throw new Error(`${this.current.host} is in a busy loop`);
    }
    for (;;) {
      const task = this.#agenda.next;
      const isSameTurn = task?.process === this.current && task.atMs === this.nowMs;
      if (this.#isStopped || (this.#immediates.length > 0 && !isSameTurn)) return this.#immediates.shift();
      if (!task) throw new Error('nothing is left to run');
      this.#agenda.take();
      const { process } = task;
      if (task.isCancelled || !process.isAlive) continue;
      if (process.pausedUntilMs > task.atMs) {
        this.schedule(task, process.pausedUntilMs);
        continue;
      }
      if (task.atMs > this.nowMs) this.#stepsAtLastAdvance = this.steps;
      this.nowMs = task.atMs;
      this.current = process;
      return task.action;
    }
  }
}
