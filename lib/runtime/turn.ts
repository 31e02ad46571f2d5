/** Something that gathers work during an event-loop turn, and does it once at the end. */
export interface TurnTask {
  endTurn(): void;
}

export type TurnScheduler = (task: TurnTask) => void;

let tasks: TurnTask[] = [];

function runTasks(): void {
  // Tasks queued meanwhile run in this pass too, so a block and the frame that carries it leave in the same turn.
  for (const task of tasks) task.endTurn();
  tasks = [];
}

/** The caller keeps a flag, so that it is queued once a turn. */
export const atTurnEnd: TurnScheduler = (task) => {
  if (tasks.push(task) === 1) setImmediate(runTasks);
};
