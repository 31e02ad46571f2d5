import type { DelayIndex } from './delay-index.js';
import { RowMerge, type Pages } from './row-merge.js';
import { Rows, type RowKey } from './rows.js';

/** The rows that are before an offset and due by a time. Both only grow from one round to the next. */
export interface Reach {
  readonly endOffset: number;
  readonly throughMs: number;
}

/** So that a long stretch of rows that are not wanted takes many short turns. */
const ROWS_SEEN_A_BATCH_MAX = 16_384;

/**
 * Goes through the rows that are within one reach and were not within the one before. Its place is a key, not a page, so
 * the runs may be merged under it.
 */
export class Round {
  /** Undefined at the end. */
  next: RowKey | undefined;
  /** At the end: no row before the reach's offset, and beyond its time, is earlier. */
  laterMs = Infinity;

  /** No new row is earlier than `fromMs`. */
  constructor(
    private readonly index: DelayIndex,
    private readonly previous: Reach,
    readonly reach: Reach,
    fromMs: number,
  ) {
    this.next = { timeMs: fromMs, offset: 0 };
  }

  /** The next rows that are wanted, in order, and perhaps none. The index must extend as far as the reach. */
  async take(from: RowKey, countMax: number, isWanted: (rows: Rows, index: number) => boolean): Promise<Rows> {
    const { previous, reach } = this;
    const { sources, laterMs } = this.#sourcesFrom(from);
    const taken = new Rows();
    let seen = 0;
    let stop: RowKey | undefined;
    const merge = await RowMerge.open(sources);
    await merge.advance((rows, index) => {
      const timeMs = rows.timeAt(index);
      const offset = rows.offsetAt(index);
      if (timeMs > reach.throughMs || taken.count === countMax || seen++ === ROWS_SEEN_A_BATCH_MAX) {
        stop = { timeMs, offset };
        return false;
      }
      const isNew = offset < reach.endOffset && (offset >= previous.endOffset || timeMs > previous.throughMs);
      if (isNew && isWanted(rows, index)) taken.pushFrom(rows, index);
      return true;
    });
    this.next = stop && stop.timeMs <= reach.throughMs ? stop : undefined;
    this.laterMs = Math.min(laterMs, stop?.timeMs ?? Infinity);
    return taken;
  }

  /** `laterMs` is the earliest of what is left out for not being due. */
  #sourcesFrom(from: RowKey): { sources: Pages[]; laterMs: number } {
    const { previous, reach, index } = this;
    let laterMs = Infinity;
    const { rows } = index.table;
    const due = rows.filter((row) => {
      if (rows.timeAt(row) <= reach.throughMs) return !rows.isBefore(row, from.timeMs, from.offset);
      laterMs = Math.min(laterMs, rows.timeAt(row));
      return false;
    });
    const sources: Pages[] = [[due.sorted()].values()];
    for (const run of index.runs) {
      const { firstMs, lastMs, endOffset } = run.summary;
      const isSeen = endOffset <= previous.endOffset && from.timeMs <= previous.throughMs;
      const key = isSeen ? { timeMs: previous.throughMs + 1, offset: 0 } : from;
      if (firstMs > reach.throughMs) laterMs = Math.min(laterMs, firstMs);
      else if (lastMs >= key.timeMs) sources.push(run.pagesFrom(key));
    }
    return { sources, laterMs };
  }
}
