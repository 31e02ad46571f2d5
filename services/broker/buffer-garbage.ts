import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { atTurnEnd, type TurnTask } from '../../lib/runtime/turn.js';

const COLLECT_AFTER_BYTES_MIN = 4 << 20;

let collect: ((options: { type: 'minor' }) => void) | undefined;
let uncollectedBytes = 0;
let isScheduled = false;

const collection: TurnTask = {
  endTurn(): void {
    if (!collect) {
      setFlagsFromString('--expose-gc');
      collect = runInNewContext('gc') as NonNullable<typeof collect>;
    }
    collect({ type: 'minor' });
    uncollectedBytes = 0;
    isScheduled = false;
  },
};

/**
 * For messages that have come in, from clients or from storage. Left to itself, V8 lets 32 MiB of their dead buffers
 * gather, and counts those toward a full collection. `inUseBytes` are still on their way, and put the next collection
 * off: whatever outlives two of the young generation stays until a full one.
 */
export function noteBufferGarbage(sizeBytes: number, inUseBytes: number): void {
  uncollectedBytes += sizeBytes;
  if (isScheduled || uncollectedBytes < Math.max(COLLECT_AFTER_BYTES_MIN, 1.5 * inUseBytes)) return;
  isScheduled = true;
  atTurnEnd(collection);
}
