import type { CursorLogEntry } from '../../../proto/generated/geminga/CursorLogEntry.js';
import { records } from '../../../proto/records.js';
import { blockBody, blockFirstEntry } from '../../../lib/ledger/block.js';
import { encodeEntry } from '../cursors/cursor-log-format.js';
import type { Survey } from './survey.js';
import type { Patch } from './topic-patch.js';

type Places = Map<number, { firstEntry: number; lastEntry: number }>;

function indexOf(places: Places): Partial<CursorLogEntry> {
  // Topics that start in one entry are read as one group.
  const groupEnds = new Map<number, number>();
  for (const { firstEntry, lastEntry } of places.values()) {
    groupEnds.set(firstEntry, Math.max(lastEntry, groupEnds.get(firstEntry) ?? 0));
  }
  const indexFirstEntries = Array.from(places.values(), ({ firstEntry }) => firstEntry);
  return {
    endsSnapshot: true,
    indexOrigins: [...places.keys()],
    indexFirstEntries,
    indexLastEntries: indexFirstEntries.map((firstEntry) => groupEnds.get(firstEntry) ?? firstEntry),
  };
}

/** Fills each gap with an entry that changes nothing. A snapshot's index is rebuilt, or all its cursors would go with it. */
export async function patchCursorLedger(survey: Survey, isSnapshot: boolean): Promise<Patch> {
  const places: Places = new Map();
  for await (const block of survey.blocks()) {
    if (!isSnapshot) continue;
    const entry = blockFirstEntry(block);
    for (const { origin } of records.CursorLogEntry.deserialize(blockBody(block)).changes) {
      places.set(origin, { firstEntry: places.get(origin)?.firstEntry ?? entry, lastEntry: entry });
    }
  }
  const standIns = survey.gaps.map(({ firstEntry, lastEntry }) => ({
    firstEntry,
    entryCount: lastEntry + 1 - firstEntry,
    head: blockBody(encodeEntry(isSnapshot && lastEntry === survey.lastEntry ? indexOf(places) : {})),
    zeroBytes: 0,
  }));
  return { standIns, lastEntry: survey.lastEntry };
}
