/** A queue whose `shift` stays cheap when it is long, as an array's does not. */
export class Fifo<Item> {
  #back: Item[] = [];
  /** Reversed, so that the oldest item is last. */
  #front: Item[] = [];

  get length(): number {
    return this.#front.length + this.#back.length;
  }

  get first(): Item | undefined {
    return this.#front.at(-1) ?? this.#back[0];
  }

  push(item: Item): void {
    this.#back.push(item);
  }

  shift(): Item | undefined {
    if (this.#front.length === 0) [this.#front, this.#back] = [this.#back.reverse(), this.#front];
    return this.#front.pop();
  }

  toArray(): Item[] {
    return this.#front.toReversed().concat(this.#back);
  }

  /** Removes the items that match, and returns them. */
  extract(matches: (item: Item) => boolean = () => true): Item[] {
    const items = this.toArray();
    this.#front = [];
    this.#back = items.filter((item) => !matches(item));
    return items.filter(matches);
  }
}
