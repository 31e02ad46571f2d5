import { joinGaps, type Gap } from '../../../lib/log/gaps.js';
import type { Retention } from '../../../lib/metadata/policies.js';
import type { Extent } from './extents.js';
import { retentionBytes, retentionMs } from './limits.js';

/** Bounds the root and the checkpoint, which list them. */
export const GAPS_MAX = 256;

export interface TrimFacts {
  readonly extents: readonly Extent[];
  readonly gaps: readonly Gap[];
  readonly retention: Retention;
  /** Nothing goes sooner than this after it was written. */
  readonly keptMsMin: number;
  readonly nowMs: number;
  /** Asked only of one that is past a limit. Infinity if that takes more than time. */
  neededUntilMs(extent: Extent): number;
}

export interface TrimPlan {
  readonly removed: Gap[];
  /** When time alone would change the plan. */
  readonly dueAtMs: number;
}

/** An extent is past the size limit once what follows it fills that, so an old one that is needed costs no new ones. */
export function planTrim(facts: TrimFacts): TrimPlan {
  const { extents, retention, keptMsMin, nowMs } = facts;
  let bytesAfter = extents.reduce((bytes, { sizeBytes }) => bytes + sizeBytes, 0);
  let dueAtMs = Infinity;
  const unneeded: Gap[] = [];
  for (const extent of extents) {
    if (!extent.isSealed) break;
    bytesAfter -= extent.sizeBytes;
    const keptMs = bytesAfter >= retentionBytes(retention) ? 0 : retentionMs(retention);
    const expiresAtMs = extent.writtenAtMs + Math.max(keptMs, keptMsMin);
    if (expiresAtMs > nowMs) {
      dueAtMs = Math.min(dueAtMs, expiresAtMs);
      // The later ones are younger, unless this one was written by a clock that was ahead.
      if (extent.writtenAtMs > nowMs) continue;
      break;
    }
    const neededUntilMs = facts.neededUntilMs(extent);
    if (neededUntilMs > nowMs) dueAtMs = Math.min(dueAtMs, neededUntilMs);
    else unneeded.push({ start: extent.start, end: extent.end, lastLedgerId: extent.ledgerId });
  }

  let { gaps } = facts;
  const removed: Gap[] = [];
  const runs = joinGaps(unneeded);
  // Those that make no new gap go first, since they may join two and leave room for another.
  for (const gapsMax of [0, GAPS_MAX]) {
    for (const run of runs) {
      const joined = joinGaps([...gaps, run]);
      if (removed.includes(run) || joined.length > Math.max(gapsMax, gaps.length)) continue;
      gaps = joined;
      removed.push(run);
    }
  }
  return { removed, dueAtMs };
}
