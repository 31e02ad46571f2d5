import { entryOf } from '../../../lib/log/memory-block.js';
import { RangeSet } from '../cursors/range-set.js';
import { SoughtSet, type EntryName, type Sought } from './sought.js';
import { earliestSearchMs, type SearchedLog } from './twin-search.js';

/** Of the entries that one pass looks for. */
const SOUGHT_BYTES_MAX = 8 << 20;

/** Finds the twins of hidden entries whose pairs were not stored before a crash, or have been forgotten. */
export class LostPairs {
  readonly #offsets = new RangeSet();
  #isFinding = false;

  constructor(
    private readonly reader: SearchedLog,
    /** With no twin, retention has removed it. Throws if the work is no longer wanted. */
    private readonly onFound: (hidden: EntryName, shown: EntryName | undefined) => void,
  ) {}

  /** Whether there is work that no `find` is seeing to. */
  get isWaiting(): boolean {
    return this.#offsets.size > 0 && !this.#isFinding;
  }

  add(offset: number): void {
    this.#offsets.add(offset);
  }

  /** Resolves when none is left. After a failure, the rest wait for the next call. */
  async find(): Promise<void> {
    this.#isFinding = true;
    try {
      while (this.#offsets.size > 0) await this.#findSome();
    } finally {
      this.#isFinding = false;
    }
  }

  async #findSome(): Promise<void> {
    const { reader } = this;
    const taken = await this.#takeSome();
    const sought = new SoughtSet();
    for (const one of taken) sought.add(one);
    const endOffset = taken.at(-1)?.offset ?? 0;
    const firstOffset = await reader.find({ kind: 'time', value: earliestSearchMs(taken) });
    for await (const block of reader.scan(firstOffset, endOffset)) {
      sought.offerBlock(block);
      if (sought.isEmpty) break;
    }
    for (const one of taken) {
      this.onFound(one, one.shown);
      this.#offsets.remove(one.offset);
    }
  }

  /** In order. */
  async #takeSome(): Promise<(Sought & EntryName & { offset: number })[]> {
    const taken = [];
    let bytes = 0;
    for (const [firstOffset, endOffset] of [...this.#offsets.ranges()]) {
      for (let offset = firstOffset; offset < endOffset && bytes < SOUGHT_BYTES_MAX; offset++) {
        const block = await this.reader.fetchHeld(offset);
        if (block) {
          const entry = entryOf(block, offset);
          taken.push({ origin: block.origin, sequence: block.sequenceAt(offset), offset, entry, shown: undefined });
          bytes += entry.payload.length;
        } else {
          this.#offsets.remove(offset);
        }
      }
    }
    return taken;
  }
}
