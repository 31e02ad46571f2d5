import { pause } from '../../../lib/runtime/async.js';

/** Undefined if the work has not ended in time. It goes on, and a later failure is ignored. */
export async function within<Result>(durationMs: number, work: Promise<Result>): Promise<Result | undefined> {
  const ended = new AbortController();
  try {
    return await Promise.race([work, pause(Math.max(0, durationMs), ended.signal).then(() => undefined)]);
  } finally {
    ended.abort();
  }
}
