import { blockFirstEntry, blockLastEntry, blockLedgerId, blockSize } from '../../lib/ledger/block.js';
import { isFence, type JournalRecords } from './journal-format.js';
import type { LedgerTable } from './ledger-table.js';
import type { Ledger } from './ledger.js';

/** Bounds the extents that one write of the index deletes, and the files that follow them. */
const DROPPED_BYTES_MAX = 2 ** 33;

/** What one journal generation changed. The blocks stay where they lie in the image of its file. */
export class WriteCache {
  /** Every changed ledger, with the offsets of its blocks in entry order. */
  readonly offsets = new Map<Ledger, number[]>();
  readonly deleted: Ledger[] = [];
  #droppedBytes = 0;

  constructor(
    readonly generation: number,
    readonly image: Buffer,
  ) {}

  static replay({ generation, bytes, records }: JournalRecords, ledgers: LedgerTable): WriteCache {
    const cache = new WriteCache(generation, bytes);
    for (const at of records) {
      const ledger = ledgers.ensure(blockLedgerId(bytes, at));
      if (isFence(bytes, at)) {
        ledger.isFenced = true;
        cache.touch(ledger);
      } else if (!ledger.holdsAny(blockFirstEntry(bytes, at), blockLastEntry(bytes, at))) {
        // Only a ledger that was collected and then written again has a block twice.
        cache.hold(ledger, bytes, at, at);
      }
    }
    return cache;
  }

  get isEmpty(): boolean {
    return this.offsets.size === 0 && this.deleted.length === 0;
  }

  /** Marks the ledger as changed. */
  touch(ledger: Ledger): number[] {
    let offsets = this.offsets.get(ledger);
    if (!offsets) this.offsets.set(ledger, (offsets = []));
    return offsets;
  }

  /** For a block that will lie at `offset`. Any later blocks of its ledger must be in the image already. */
  hold(ledger: Ledger, bytes: Buffer, at: number, offset: number): void {
    const firstEntry = blockFirstEntry(bytes, at);
    const offsets = this.touch(ledger);
    if (firstEntry > ledger.lastEntry) offsets.push(offset);
    else offsets.splice(this.#countUpTo(offsets, firstEntry), 0, offset);
    ledger.holdBlock(bytes, at);
  }

  /** False if this generation has dropped enough. */
  drop(ledger: Ledger): boolean {
    if (this.#droppedBytes >= DROPPED_BYTES_MAX) return false;
    for (const { sizeBytes } of ledger.shares) this.#droppedBytes += sizeBytes;
    this.offsets.delete(ledger);
    this.deleted.push(ledger);
    return true;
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
