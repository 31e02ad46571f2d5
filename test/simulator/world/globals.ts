import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import net from 'node:net';
import timers from 'node:timers/promises';
import type { Kernel, Task } from './kernel.js';
import type { World } from './world.js';

const START_MS = Date.UTC(2026, 5, 1);

type Callback = (...args: unknown[]) => void;

class Timer {
  #task: Task | undefined;

  constructor(
    private readonly kernel: Kernel,
    private readonly delayMs: number,
    private readonly action: () => void,
  ) {
    this.refresh();
  }

  refresh(): this {
    this.cancel();
    this.#task = this.kernel.after(this.kernel.current, Math.max(1, Math.trunc(this.delayMs)), this.action);
    return this;
  }

  cancel(): void {
    if (this.#task) this.#task.isCancelled = true;
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }
}

function cancel(timer: Timer | undefined): void {
  timer?.cancel();
}

function fakesFor({ kernel, random, tcp }: World): [object, Record<string, unknown>][] {
  const start = (repeats: boolean, callback: Callback, delayMs = 0, args: unknown[] = []): Timer => {
    const timer: Timer = new Timer(kernel, delayMs, () => {
      if (repeats) timer.refresh();
      callback(...args);
    });
    return timer;
  };
  const sleep = (delayMs: number, value: unknown, { signal }: { signal?: AbortSignal } = {}) =>
    new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = () => {
        cancel(timer);
        reject(signal?.reason as Error);
      };
      const wake = () => {
        signal?.removeEventListener('abort', abort);
        resolve(value);
      };
      const timer = start(false, wake, delayMs);
      signal?.addEventListener('abort', abort, { once: true });
    });
  const timeout = (delayMs: number) => {
    const controller = new AbortController();
    start(false, controller.abort.bind(controller), delayMs);
    return controller.signal;
  };
  const globals = {
    setTimeout: (callback: Callback, delayMs?: number, ...args: unknown[]) => start(false, callback, delayMs, args),
    setInterval: (callback: Callback, delayMs?: number, ...args: unknown[]) => start(true, callback, delayMs, args),
    setImmediate: kernel.atTurnEnd.bind(kernel),
    clearTimeout: cancel,
    clearInterval: cancel,
  };
  const nextTurn = () =>
    new Promise<void>((resolve) => {
      kernel.atTurnEnd(resolve);
    });
  return [
    [globalThis, globals],
    [timers, { setTimeout: sleep, setImmediate: nextTurn }],
    [net, { createServer: tcp.createServer, connect: tcp.connect }],
    [AbortSignal, { timeout }],
    [Date, { now: () => START_MS + kernel.nowMs + kernel.current.skewMs }],
    [performance, { now: () => kernel.nowMs }],
    [Math, { random: () => random.fraction() }],
    [crypto, { randomUUID: () => random.uuid() }],
  ];
}

/** Puts time, chance and sockets in the hands of the simulation. Returns the way to give them back. */
export function takeOverGlobals(world: World): () => void {
  const originals = fakesFor(world).map(([owner, fakes]) => {
    const original = Object.fromEntries(Object.keys(fakes).map((name) => [name, Reflect.get(owner, name) as unknown]));
    Object.assign(owner, fakes);
    return { owner, original };
  });
  syncBuiltinESMExports();
  return () => {
    for (const { owner, original } of originals) Object.assign(owner, original);
    syncBuiltinESMExports();
  };
}
