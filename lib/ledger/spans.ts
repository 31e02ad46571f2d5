import { ENTRY_ID_MAX } from './fragments.js';
import type { Fragment } from '../../proto/generated/geminga/Fragment.js';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import { without, type EntryRun } from './runs.js';

/** A fragment, and what a whole copy of it holds. */
export interface Span extends Fragment {
  /** False for the last fragment of a ledger that is not closed, whose end is not known and whose bookies must stay. */
  readonly isSettled: boolean;
  readonly needed: EntryRun[];
}

export function spansOf({ fragments, state, lastEntry, standIns }: LedgerRecord): Span[] {
  const givenUp = standIns.map(({ firstEntry, entryCount }) => ({
    first: firstEntry,
    last: firstEntry + entryCount - 1,
  }));
  const ledgerEnd = state === 'closed' ? lastEntry : ENTRY_ID_MAX;
  return fragments.map((fragment, index) => {
    const next = fragments[index + 1];
    const last = Math.min(ledgerEnd, (next?.firstEntry ?? Infinity) - 1);
    const needed = without({ first: fragment.firstEntry, last }, givenUp);
    return { ...fragment, isSettled: state === 'closed' || next !== undefined, needed };
  });
}

/** The entries of the span, up to `lastEntry`, that a copy lacks. */
export function holesIn({ needed }: Span, held: readonly EntryRun[], lastEntry = Infinity): EntryRun[] {
  return needed.flatMap(({ first, last }) => without({ first, last: Math.min(last, lastEntry) }, held));
}
