export interface Scheduled {
  readonly atMs: number;
  /** Breaks ties, so that what was scheduled first runs first. */
  readonly order: number;
}

const precedes = (one: Scheduled, other: Scheduled) =>
  one.atMs < other.atMs || (one.atMs === other.atMs && one.order < other.order);

/** A binary heap, with the earliest item on top. */
export class Agenda<Item extends Scheduled> {
  readonly #items: Item[] = [];

  get next(): Item | undefined {
    return this.#items[0];
  }

  add(item: Item): void {
    const items = this.#items;
    let place = items.length;
    while (place > 0) {
      const parent = items[(place - 1) >> 1] as Item;
      if (!precedes(item, parent)) break;
      items[place] = parent;
      place = (place - 1) >> 1;
    }
    items[place] = item;
  }

  take(): Item | undefined {
    const items = this.#items;
    const first = items[0];
    const last = items.pop();
    if (!last || last === first) return first;
    let place = 0;
    for (let child = 1; child < items.length; child = 2 * place + 1) {
      if (child + 1 < items.length && precedes(items[child + 1] as Item, items[child] as Item)) child++;
      if (!precedes(items[child] as Item, last)) break;
      items[place] = items[child] as Item;
      place = child;
    }
    items[place] = last;
    return first;
  }
}
