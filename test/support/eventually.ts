import { setTimeout as sleep } from 'node:timers/promises';

/** Resolves to what `check` returns once it stops throwing. After the time-out, rejects with its last error. */
export async function eventually<Result>(check: () => Result | Promise<Result>, timeoutMs = 30_000): Promise<Result> {
  const deadlineMs = performance.now() + timeoutMs;
  for (let waitMs = 5; ; waitMs = Math.min(2 * waitMs, 100)) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadlineMs) throw error;
    }
    await sleep(waitMs);
  }
}
