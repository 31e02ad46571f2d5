import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers/promises';
import { Task, type Kernel } from './kernel.js';
import type { Random } from './random.js';

const START_MS = Date.UTC(2026, 5, 1);

type Callback = (...args: unknown[]) => void;

class Timer extends Task {
  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }
}

function cancel(timer: Timer | undefined): void {
  if (timer) timer.isCancelled = true;
}

function fakesFor(kernel: Kernel, random: Random): [object, Record<string, unknown>][] {
  const start = (repeats: boolean, callback: Callback, delayMs = 0, args: unknown[] = []): Timer => {
    const dueMs = () => kernel.nowMs + Math.max(1, Math.trunc(delayMs));
    const timer = new Timer(kernel.current, () => {
      if (repeats) kernel.schedule(timer, dueMs());
      callback(...args);
    });
    kernel.schedule(timer, dueMs());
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
    [AbortSignal, { timeout }],
    [Date, { now: () => START_MS + kernel.nowMs + kernel.current.skewMs }],
    [performance, { now: () => kernel.nowMs }],
    [Math, { random: () => random.fraction() }],
    [crypto, { randomUUID: () => random.uuid() }],
  ];
}

/** Puts time and chance in the hands of the simulation. Returns the way to give them back. */
export function takeOverGlobals(kernel: Kernel, random: Random): () => void {
  const originals = fakesFor(kernel, random).map(([owner, fakes]) => {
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
