import type { DelayDirectory } from '../../../proto/generated/geminga/DelayDirectory.js';
import type { DelayRunSummary } from '../../../proto/generated/geminga/DelayRunSummary.js';
import type { OriginSequence } from '../../../proto/generated/geminga/OriginSequence.js';
import type { PackedSequences } from '../../../proto/generated/geminga/PackedSequences.js';
import { records } from '../../../proto/records.js';
import { PackedRanges } from '../cursors/packed-ranges.js';
import type { AnnexWriter } from '../log/annexes.js';
import type { Floors } from './floors.js';
import type { RowMerge } from './row-merge.js';
import { Rows } from './rows.js';
import { FORMAT_VERSION } from './run.js';
import type { Marks } from './table.js';

const MARKS_ENTRY_BYTES = 32 << 10;
const PACKED_PAGE_BYTES = 16;

export interface RunContents {
  readonly firstOffset: number;
  readonly endOffset: number;
  readonly floors: Floors;
  readonly rows: RowMerge;
  /** Those of all the rows. The ones that are not kept are taken out of it. */
  readonly marks: Marks;
  isKept(timeMs: number, offset: number): boolean;
}

/** Rows come in the order of their times, so their marks are taken out in sorted lots, page after page. */
async function unmark(marks: Marks, rows: Rows): Promise<void> {
  for (const [origin, sequences] of marks) {
    const own = rows.filter((index) => rows.originAt(index) === origin);
    const sorted = Float64Array.from({ length: own.count }, (_, index) => own.sequenceAt(index)).sort();
    for (let at = 0; at < sorted.length; at++) {
      sequences.remove(sorted[at] ?? 0);
      if (at % 4096 === 4095) await new Promise(setImmediate);
    }
  }
}

/** Writes the body of a run's annex. */
export class RunWriter {
  readonly #directory: DelayDirectory = { lastTimes: [], lastOffsets: [], lastMarks: [] };
  readonly #firstSequences: OriginSequence[] = [];
  readonly #lastSequences: OriginSequence[] = [];
  #rowCount = 0;
  #firstMs = 0;

  constructor(
    private readonly annex: AnnexWriter,
    private readonly rowsAPage: number,
  ) {}

  async write(contents: RunContents): Promise<DelayRunSummary> {
    const { firstOffset, endOffset, floors, marks } = contents;
    await this.#writeRows(contents);
    await this.#writeMarks(marks);
    await this.annex.append(records.DelayDirectory.serialize(this.#directory));
    const { lastTimes } = this.#directory;
    return {
      formatVersion: FORMAT_VERSION,
      firstOffset,
      endOffset,
      floors: floors.within(firstOffset, endOffset),
      rowCount: this.#rowCount,
      rowsAPage: this.rowsAPage,
      firstMs: this.#firstMs,
      quarterMs: lastTimes[lastTimes.length >> 2] ?? 0,
      lastMs: lastTimes.at(-1) ?? 0,
      firstSequences: this.#firstSequences,
      lastSequences: this.#lastSequences,
    };
  }

  async #writeRows(contents: RunContents): Promise<void> {
    const { rows: merge, marks } = contents;
    const [page, dropped] = [new Rows(this.rowsAPage), new Rows()];
    const droppedMax = 32 * this.rowsAPage;
    while (!merge.isAtEnd) {
      await merge.advance((rows, index) => {
        if (page.count === this.rowsAPage || dropped.count === droppedMax) return false;
        (contents.isKept(rows.timeAt(index), rows.offsetAt(index)) ? page : dropped).pushFrom(rows, index);
        return true;
      });
      if (page.count === this.rowsAPage) await this.#writePage(page);
      if (dropped.count < droppedMax) continue;
      await unmark(marks, dropped);
      dropped.count = 0;
    }
    if (page.count > 0) await this.#writePage(page);
    await unmark(marks, dropped);
  }

  /** Leaves it empty. */
  async #writePage(page: Rows): Promise<void> {
    if (this.#rowCount === 0) this.#firstMs = page.timeAt(0);
    this.#rowCount += page.count;
    this.#directory.lastTimes.push(page.timeAt(page.count - 1));
    this.#directory.lastOffsets.push(page.offsetAt(page.count - 1));
    await this.annex.append(records.DelayPage.serialize(page.toPage()));
    page.count = 0;
    // One read brings many pages, and the other topics must not wait for all of them.
    await new Promise(setImmediate);
  }

  async #writeMarks(marks: Marks): Promise<void> {
    for (const [origin, sequences] of marks) {
      let pages: Omit<PackedSequences, 'origin'>[] = [];
      let sizeBytes = 0;
      for (const [place, page] of sequences.pages.entries()) {
        const { start, end, bytes } = page instanceof PackedRanges ? page : PackedRanges.of(page);
        const isLast = place === sequences.pages.length - 1;
        if (place === 0) this.#firstSequences.push({ origin, sequence: start });
        if (isLast) this.#lastSequences.push({ origin, sequence: end - 1 });
        pages.push({ start, packed: bytes });
        sizeBytes += PACKED_PAGE_BYTES + bytes.length;
        if (sizeBytes < MARKS_ENTRY_BYTES && !isLast) continue;
        await this.annex.append(records.DelayMarks.serialize({ pages }));
        this.#directory.lastMarks.push({ origin, sequence: end - 1 });
        pages = [];
        sizeBytes = 0;
      }
    }
  }
}
