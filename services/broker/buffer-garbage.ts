import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const COLLECT_AFTER_BYTES_MIN = 4 << 20;

type Collect = (options: { type: 'minor' }) => void;

let collect: Collect | undefined;
let uncollectedBytes = 0;

function exposeCollector(): Collect {
  setFlagsFromString('--expose-gc');
  return runInNewContext('gc') as Collect;
}

/**
 * For messages that have come in, from clients or from storage. Left to itself, V8 lets 32 MiB of their dead buffers
 * gather, and counts those toward a full collection. `inUseBytes` are still on their way, and put the next collection
 * off: whatever outlives two of the young generation stays until a full one.
 */
export function noteBufferGarbage(sizeBytes: number, inUseBytes: number): void {
  uncollectedBytes += sizeBytes;
  if (uncollectedBytes < Math.max(COLLECT_AFTER_BYTES_MIN, 1.5 * inUseBytes)) return;
  uncollectedBytes = 0;
  (collect ??= exposeCollector())({ type: 'minor' });
}
