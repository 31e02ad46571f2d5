import type { DelayCheckpoint } from '../../../proto/generated/geminga/DelayCheckpoint.js';
import type { DelayRunSummary } from '../../../proto/generated/geminga/DelayRunSummary.js';
import { records } from '../../../proto/records.js';
import { covers } from '../../../lib/log/vector.js';
import { RangeSet } from '../cursors/range-set.js';
import type { Annex } from '../log/annexes.js';
import type { DelayIndex } from './delay-index.js';
import { Floors } from './floors.js';
import { Rows } from './rows.js';
import { FORMAT_VERSION, Run } from './run.js';

function summaryOf(annex: Annex): DelayRunSummary | undefined {
  try {
    const summary = records.DelayRunSummary.deserialize(annex.summary);
    return summary.formatVersion === FORMAT_VERSION ? summary : undefined;
  } catch {
    return undefined;
  }
}

/** The runs that cover what is wanted and fit the log, in its order. Where two overlap, the newer counts. */
function usableRuns(index: DelayIndex, wanted: RangeSet): Run[] {
  const { annexes, reader } = index.host;
  const runs: Run[] = [];
  const covered = new RangeSet();
  for (const annex of annexes.ofKind('delays').reverse()) {
    const summary = summaryOf(annex);
    if (!summary) continue;
    const { firstOffset, endOffset } = summary;
    const run = new Run(index, annex, summary);
    if (endOffset > reader.endOffset || !covers(reader.vector, run.lastSequences)) continue;
    if (wanted.countIn(firstOffset, endOffset) === 0 || covered.countIn(firstOffset, endOffset) > 0) continue;
    covered.add(firstOffset, endOffset);
    runs.push(run);
  }
  return runs.sort((one, other) => one.summary.firstOffset - other.summary.firstOffset);
}

function restoreRuns(index: DelayIndex, saved: DelayCheckpoint): void {
  const { reader, logger } = index.host;
  const missing = new RangeSet();
  for (let at = 0; at < saved.runOffsets.length; at += 2)
    missing.add(saved.runOffsets[at] ?? 0, saved.runOffsets[at + 1]);
  const runs = usableRuns(index, missing);
  for (const { summary } of runs) missing.remove(summary.firstOffset, summary.endOffset);
  const lostFrom = missing.first;
  if (lostFrom !== undefined)
    logger.warn(`rebuilding the index of delayed messages from offset ${lostFrom}: a run is missing`);
  index.runs = runs.filter(({ summary }) => summary.endOffset <= (lostFrom ?? Infinity));
  for (const { summary, floors } of index.runs) {
    index.floors = index.floors.raised(summary.firstOffset, summary.endOffset, floors);
  }
  // A run may have been written and merged since the checkpoint.
  const runsEndOffset = index.runs.at(-1)?.summary.endOffset ?? 0;
  index.endOffset = Math.min(reader.endOffset, lostFrom ?? Math.max(runsEndOffset, saved.tableFirstOffset));
  index.restartTable(index.endOffset);
  if (lostFrom !== undefined || index.endOffset !== saved.tableFirstOffset || !saved.table) return;
  index.endOffset = Math.min(reader.endOffset, saved.tableEndOffset);
  index.floors = index.floors.raised(saved.tableFirstOffset, index.endOffset, new Floors(saved.tableFloors));
  const rows = new Rows().readPage(saved.table);
  index.table.replace(rows.filter((row) => rows.offsetAt(row) < index.endOffset));
}

/**
 * Fills a new index from the checkpoint and the annexes' summaries, with no read. It ends where they stop vouching for
 * it, and the rest comes from the log. A checkpoint of a later format vouches for nothing.
 */
export function restoreIndex(index: DelayIndex, saved: DelayCheckpoint | null | undefined): void {
  const { annexes, reader } = index.host;
  if (saved?.formatVersion === FORMAT_VERSION) {
    restoreRuns(index, saved);
    index.droppedThroughMs = saved.droppedThroughMs;
    index.levelGaps();
  }
  index.raiseFloors(index.endOffset, reader.endOffset, Date.now());
  index.discarded = annexes.ofKind('delays').filter((annex) => !index.runs.some((run) => run.annex === annex));
}
