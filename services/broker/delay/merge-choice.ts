import type { DelayRunSummary } from '../../../proto/generated/geminga/DelayRunSummary.js';

const FAN_IN = 8;
/** Beyond this many runs, neighbours are merged even if their sizes differ. */
const RUNS_MAX = 24;
/** No run is made larger than this many full tables, which bounds the time that a merge takes. */
const TABLES_A_RUN_MAX = 256;
/** A run that will soon be due to its end is left to be dropped whole. */
const SOON_MS = 60_000;

type Summary = Pick<DelayRunSummary, 'rowCount' | 'quarterMs' | 'lastMs'>;

/** The neighbours to be rewritten as one, as a half-open range of places, if that is worth it. */
export function chooseMerge(
  runs: readonly Summary[],
  tableRowsMax: number,
  passedMs: number,
): [first: number, end: number] | undefined {
  let best: { places: [number, number]; rowsPerRunSaved: number } | undefined;
  for (let first = 0; first < runs.length; first++) {
    let [total, largest] = [0, 0];
    for (const [saved, { rowCount }] of runs.slice(first, first + FAN_IN).entries()) {
      total += rowCount;
      largest = Math.max(largest, rowCount);
      if (saved === 0 || total > TABLES_A_RUN_MAX * tableRowsMax) continue;
      const isTier = saved === FAN_IN - 1 && 4 * largest <= total;
      if (!isTier && total > tableRowsMax && runs.length <= RUNS_MAX) continue;
      const rowsPerRunSaved = total / saved;
      if (!best || rowsPerRunSaved < best.rowsPerRunSaved)
        best = { places: [first, first + saved + 1], rowsPerRunSaved };
    }
  }
  if (best) return best.places;
  // Each new subscription goes through the rows that are due, so they are not left to pile up.
  const stale = runs.findIndex(({ quarterMs, lastMs }) => quarterMs <= passedMs && lastMs > passedMs + SOON_MS);
  return stale < 0 ? undefined : [stale, stale + 1];
}
