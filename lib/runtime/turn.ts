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

/** Gathers items, and hands them over together at the end of the turn. */
export class TurnBatch<Item> implements TurnTask {
  #items: Item[] = [];

  constructor(private readonly flush: (items: Item[]) => unknown) {}

  add(item: Item): void {
    if (this.#items.push(item) === 1) atTurnEnd(this);
  }

  endTurn(): void {
    const items = this.#items;
    this.#items = [];
    this.flush(items);
  }
}
