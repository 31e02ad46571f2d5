import { pause } from '../../lib/runtime/async.js';
import { AdminError, callStorage } from './storage-api.js';

const POLL_MS = 500;
/** A large region's scan takes longer, and is given as long a rest. */
const POLL_MS_MAX = 5000;
const OUTAGE_PATIENCE_MS = 5 * 60_000;

/** Outwaits the restart of a broker, or of etcd. */
export async function outwait<Report>(call: () => Promise<Report>, endMs = Infinity): Promise<Report> {
  const deadlineMs = Math.min(endMs, performance.now() + OUTAGE_PATIENCE_MS);
  for (let failures = 0; ; failures++) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof AdminError && error.isPassing) || performance.now() > deadlineMs) throw error;
      if (failures === 0) console.error(`Waiting for the broker: ${error.message}`);
      await pause(POLL_MS);
    }
  }
}

/** Each call of the result rests, and then fetches the report anew. No outage is outwaited beyond `endMs`. */
export function poller<Report>(adminUrl: string, path: string, endMs = Infinity): () => Promise<Report> {
  let scanMs = 0;
  return async () => {
    await pause(Math.min(Math.max(POLL_MS, scanMs), POLL_MS_MAX));
    const askedAtMs = performance.now();
    const report = await outwait(() => callStorage<Report>(adminUrl, 'GET', path), endMs);
    scanMs = performance.now() - askedAtMs;
    return report;
  };
}
