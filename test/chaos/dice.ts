import assert from 'node:assert/strict';
import { hash } from 'node:crypto';

/** The same seed gives the same throws. */
export class Dice {
  #throws = 0;

  constructor(private readonly seed: string) {}

  /** A whole number from `low` up to, but not including, `high`. */
  between(low: number, high: number): number {
    const fraction = parseInt(hash('sha256', `${this.seed}/${this.#throws++}`).slice(0, 12), 16) / 2 ** 48;
    return low + Math.floor(fraction * (high - low));
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.between(0, items.length)] ?? assert.fail('there is nothing to pick from');
  }

  /** Every item once in a shuffled order, and so on for ever. */
  *deal<Item>(items: readonly Item[]): Generator<Item, never> {
    for (;;) {
      const deck = [...items];
      while (deck.length > 0) yield* deck.splice(this.between(0, deck.length), 1);
    }
  }
}
