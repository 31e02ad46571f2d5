import { blockFirstEntry, blockLastEntry, blockSize } from '../../lib/ledger/block.js';
import type { Ledger } from './ledger.js';

/** What one journal generation changed. The blocks stay where they lie in the image of its file. */
export class WriteCache {
  /** Every changed ledger, with the offsets of its blocks in entry order. */
  readonly offsets = new Map<Ledger, number[]>();
  readonly deleted: Ledger[] = [];

  constructor(
    readonly generation: number,
    readonly image: Buffer,
  ) {}

  get isEmpty(): boolean {
    return this.offsets.size === 0 && this.deleted.length === 0;
  }

  /** Marks the ledger as changed. */
  touch(ledger: Ledger): number[] {
    let offsets = this.offsets.get(ledger);
    if (!offsets) this.offsets.set(ledger, (offsets = []));
    return offsets;
  }

  /** For a block that comes before others of its ledger, which must be in the image already. */
  insert(ledger: Ledger, offset: number, firstEntry: number): void {
    const offsets = this.touch(ledger);
    offsets.splice(this.#countUpTo(offsets, firstEntry), 0, offset);
  }

  /** A view, which a later generation overwrites. */
  find(ledger: Ledger, entry: number): Buffer | undefined {
    const offsets = this.offsets.get(ledger) ?? [];
    const offset = offsets[this.#countUpTo(offsets, entry) - 1];
    if (offset === undefined || blockLastEntry(this.image, offset) < entry) return undefined;
    return this.image.subarray(offset, offset + blockSize(this.image, offset));
  }

  /** How many of the blocks start at or before the entry. */
  #countUpTo(offsets: number[], entry: number): number {
    let low = 0;
    for (let high = offsets.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (blockFirstEntry(this.image, offsets[middle]) <= entry) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
