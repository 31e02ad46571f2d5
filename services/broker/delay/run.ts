import type { DelayDirectory } from '../../../proto/generated/geminga/DelayDirectory.js';
import type { DelayRunSummary } from '../../../proto/generated/geminga/DelayRunSummary.js';
import { records } from '../../../proto/records.js';
import { LedgerError } from '../../../lib/ledger/ledgers.js';
import { sequenceIn, vectorFromRecord, type Vector } from '../../../lib/log/vector.js';
import { bisect } from '../../../lib/runtime/bisect.js';
import { PackedRanges } from '../cursors/packed-ranges.js';
import { RangeSet } from '../cursors/range-set.js';
import { FIRST_ANNEX_ENTRY, type Annex } from '../log/annexes.js';
import type { DelayBudget, Sized } from './delay-budget.js';
import type { DelayHost } from './delay-host.js';
import { Floors } from './floors.js';
import { ROW_BYTES, Rows, type RowKey } from './rows.js';
import { marksOf, type Marks } from './table.js';

export const FORMAT_VERSION = 1;

const BULK_READ_BYTES = 128 << 10;
/** After this many failures in a row, a run is given up if the log can be read. */
const READ_FAILURES_MAX = 10;
/** About what a decoded directory or entry of marks takes, for each stored byte. */
const DECODED_GROWTH = 3;

export interface RunHome {
  readonly host: DelayHost;
  readonly budget: DelayBudget;
  onLost(run: Run, cause: unknown): void;
}

/** What stands in for an entry whose loss has been accepted decodes as one that lists nothing. */
function checkCount(count: number): void {
  if (count === 0) throw new Error('a part of it has been lost');
}

function decodeRows(body: Buffer, into: Rows): Rows {
  checkCount(into.readPage(records.DelayPage.deserialize(body)).count);
  return into;
}

function decodeDirectory(body: Buffer): DelayDirectory {
  const directory = records.DelayDirectory.deserialize(body);
  checkCount(directory.lastTimes.length);
  return directory;
}

function decodeMarks(body: Buffer, into: RangeSet): RangeSet {
  const { pages } = records.DelayMarks.deserialize(body);
  checkCount(pages.length);
  for (const { start, packed } of pages) into.addPage(new PackedRanges(start, packed));
  return into;
}

/** An annex with the sorted rows of one stretch of the log. Only its summary is in memory. */
export class Run {
  readonly floors: Floors;
  readonly lastSequences: Vector;
  /** Its ledger may be gone already, and that is no loss. */
  isBeingReplaced = false;
  readonly #firstSequences: Vector;
  #failures = 0;

  constructor(
    private readonly home: RunHome,
    readonly annex: Annex,
    readonly summary: DelayRunSummary,
  ) {
    this.floors = new Floors(summary.floors);
    this.#firstSequences = vectorFromRecord(summary.firstSequences);
    this.lastSequences = vectorFromRecord(summary.lastSequences);
  }

  spans(origin: number, sequence: number): boolean {
    return sequence >= sequenceIn(this.#firstSequences, origin) && sequence <= sequenceIn(this.lastSequences, origin);
  }

  async *pagesFrom(key: RowKey): AsyncGenerator<Rows, void> {
    const first = await this.#seek(key);
    for (let page = first.page; page < this.#pageCount; page++) {
      const rows = await this.#page(page);
      yield page === first.page ? rows.filter((index) => index >= first.index) : rows;
    }
  }

  /** All of them, past the cache, each in the place of the last. */
  async *pages(): AsyncGenerator<Rows, void> {
    const rows = new Rows();
    for (let page = 0; page < this.#pageCount;) {
      for (const body of await this.#read(FIRST_ANNEX_ENTRY + page, BULK_READ_BYTES)) {
        if (page++ < this.#pageCount) yield this.#decode(body, (bytes) => decodeRows(bytes, rows));
      }
    }
  }

  async countAfter(timeMs: number): Promise<number> {
    const { firstMs, lastMs, rowCount, rowsAPage } = this.summary;
    if (timeMs < firstMs || timeMs >= lastMs) return timeMs < firstMs ? rowCount : 0;
    const { page, index } = await this.#seek({ timeMs: timeMs + 1, offset: 0 });
    return rowCount - page * rowsAPage - index;
  }

  /** Some of the rows' sequences, with the first from this one on among them. The run must span it. */
  async marksFrom(origin: number, sequence: number): Promise<RangeSet> {
    const { lastMarks } = await this.#directory();
    const place = lastMarks.findIndex((last) => last.origin === origin && last.sequence >= sequence);
    return this.#shared(FIRST_ANNEX_ENTRY + this.#pageCount + place, (body) => ({
      value: decodeMarks(body, new RangeSet()),
      sizeBytes: DECODED_GROWTH * body.length,
    }));
  }

  async addMarksTo(marks: Marks): Promise<void> {
    for (const [place, { origin }] of (await this.#directory()).lastMarks.entries()) {
      const [body] = await this.#read(FIRST_ANNEX_ENTRY + this.#pageCount + place, 1);
      this.#decode(body, (bytes) => decodeMarks(bytes, marksOf(marks, origin)));
    }
  }

  get #pageCount(): number {
    return Math.ceil(this.summary.rowCount / this.summary.rowsAPage);
  }

  /** Where the first row is that is not before the key. */
  async #seek({ timeMs, offset }: RowKey): Promise<{ page: number; index: number }> {
    if (timeMs < this.summary.firstMs) return { page: 0, index: 0 };
    const { lastTimes, lastOffsets } = await this.#directory();
    const page = bisect(
      this.#pageCount,
      (at) => ((lastTimes[at] ?? 0) - timeMs || (lastOffsets[at] ?? 0) - offset) >= 0,
    );
    if (page === this.#pageCount) return { page, index: 0 };
    const rows = await this.#page(page);
    return { page, index: bisect(rows.count, (index) => !rows.isBefore(index, timeMs, offset)) };
  }

  #directory(): Promise<DelayDirectory> {
    return this.#shared(this.annex.lastEntry, (body) => ({
      value: decodeDirectory(body),
      sizeBytes: DECODED_GROWTH * body.length,
    }));
  }

  #page(page: number): Promise<Rows> {
    return this.#shared(FIRST_ANNEX_ENTRY + page, (body) => {
      const { rowCount, rowsAPage } = this.summary;
      const rows = decodeRows(body, new Rows(Math.min(rowsAPage, rowCount - page * rowsAPage)));
      return { value: rows, sizeBytes: ROW_BYTES * rows.count };
    });
  }

  /** An entry is always decoded the same way, which is what makes the cast true. */
  #shared<Value>(entry: number, decode: (body: Buffer) => Sized<Value>): Promise<Value> {
    return this.home.budget.indexReads.get(`${this.annex.ledgerId} ${entry}`, async () =>
      this.#decode((await this.#read(entry, 1))[0], decode),
    ) as Promise<Value>;
  }

  #decode<Value>(body: Buffer | undefined, decode: (body: Buffer) => Value): Value {
    try {
      if (!body) throw new Error(`annex ${this.annex.ledgerId} is cut short`);
      return decode(body);
    } catch (error) {
      this.home.onLost(this, error);
      throw error;
    }
  }

  async #read(entry: number, bytesMax: number): Promise<Buffer[]> {
    try {
      const bodies = await this.home.host.annexes.read(this.annex, entry, bytesMax);
      this.#failures = 0;
      return bodies;
    } catch (error) {
      if (this.isBeingReplaced) throw error;
      const isDeleted = error instanceof LedgerError && error.code === 'deleted';
      if (isDeleted || (++this.#failures >= READ_FAILURES_MAX && (await this.#isLogReadable()))) {
        this.home.onLost(this, error);
      }
      throw error;
    }
  }

  /** If it is not, the bookies are likely to be down, and the run to come back with them. */
  async #isLogReadable(): Promise<boolean> {
    const { stored, reader } = this.home.host;
    const lastOffset = reader.endOffset - 1;
    const value = reader.heldFrom(lastOffset) === lastOffset ? lastOffset : reader.heldFrom(this.summary.firstOffset);
    const [read] = await Promise.allSettled([stored.read({ kind: 'offset', value }, 1)]);
    return read.status === 'fulfilled';
  }
}
