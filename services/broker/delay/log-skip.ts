import { sequenceIn } from '../../../lib/log/vector.js';
import type { Cursor } from '../cursors/cursor.js';
import type { RangeSet } from '../cursors/range-set.js';
import type { DelayIndex } from './delay-index.js';
import type { Floors } from './floors.js';

/** In a log of several origins a jump takes a search, which a shorter one is not worth. */
const SEARCHED_JUMP_MIN = 1000;
/** After a search that gained less than that, this many entries are read before the next. */
const SEARCH_PAUSE_ENTRIES = 20_000;

/** Finds the next entry that one subscription neither has acknowledged nor leaves to the index, from the marks alone. */
export class LogSkip {
  /** For each origin, where the last look stopped. */
  readonly #stops = new Map<number, number>();
  #pausedUntilOffset = 0;

  constructor(
    private readonly index: DelayIndex,
    private readonly subscription: { readonly cursor: Cursor },
    private readonly floors: Floors,
  ) {}

  /** Offsets must be asked about in order. If the index cannot be read, the log is. */
  from(offset: number): number | Promise<number> {
    const { firstOffset, endOffset } = this.index;
    if (offset < Math.max(firstOffset, this.#pausedUntilOffset) || offset >= endOffset) return offset;
    return this.#search(offset).catch(() => offset);
  }

  async #search(offset: number): Promise<number> {
    const { reader } = this.index.host;
    const covered = new Map(await reader.vectorAt(offset));
    let passedEntries = 0;
    for (const [origin, lastSequence] of [...reader.vector]) {
      const first = sequenceIn(covered, origin) + 1;
      const stop = Math.min(
        lastSequence + 1,
        await this.#stopFrom(origin, Math.max(first, this.#stops.get(origin) ?? 0)),
      );
      this.#stops.set(origin, stop);
      covered.set(origin, stop - 1);
      passedEntries += stop - first;
    }
    if (covered.size === 1) return offset + passedEntries;
    if (passedEntries < SEARCHED_JUMP_MIN) return offset;
    const found = await reader.find({ kind: 'vector', covered });
    if (found < offset + SEARCHED_JUMP_MIN) this.#pausedUntilOffset = offset + SEARCH_PAUSE_ENTRIES;
    return Math.max(offset, found);
  }

  async #stopFrom(origin: number, firstSequence: number): Promise<number> {
    for (let sequence = firstSequence; ;) {
      sequence = this.subscription.cursor.firstUnacked(origin, sequence);
      const marks = await this.#marksFrom(origin, sequence);
      if (!marks?.has(sequence)) return sequence;
      sequence = this.subscription.cursor.firstUnackedOutside(origin, sequence, marks);
    }
  }

  async #marksFrom(origin: number, sequence: number): Promise<RangeSet | undefined> {
    const run = this.index.runs.find((one) => one.spans(origin, sequence));
    if (!run) return this.index.table.marks.get(origin);
    // For the moment in which its successor is installed, a run has rows that a new follower does not leave to it.
    if (this.floors.exceeds(run.floors, run.summary.firstOffset, run.summary.endOffset)) return undefined;
    return run.marksFrom(origin, sequence);
  }
}
