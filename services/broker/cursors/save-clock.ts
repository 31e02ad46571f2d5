import { atTurnEnd, type TurnScheduler, type TurnTask } from '../../../lib/runtime/turn.js';

/** How long an ack that asked for no receipt may wait before it is written. */
const SAVE_INTERVAL_MS = 50;

/** One beat for all the shards of a broker, so that their deltas share a frame and an fsync. */
export function createSaveClock(): TurnScheduler {
  let tasks: TurnTask[] = [];
  const beat = (): void => {
    for (const task of tasks) atTurnEnd(task);
    tasks = [];
  };
  return (task) => {
    if (tasks.push(task) === 1) setTimeout(beat, SAVE_INTERVAL_MS);
  };
}
