import assert from 'node:assert/strict';
import type { Fragment } from '../../proto/generated/geminga/Fragment.js';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';

/** A block's header holds the last add confirmed as a signed 32-bit number. */
export const ENTRY_ID_MAX = 2 ** 31 - 1;

export function lastFragment({ fragments }: LedgerRecord): Fragment {
  const fragment = fragments.at(-1);
  assert(fragment, 'a ledger has a fragment');
  return fragment;
}

/**
 * How many of a fragment's bookies meet every ack quorum. It follows the ensemble, which is shorter than the ledger's
 * write quorum where too few bookies were live.
 */
export function coverage({ ensemble }: Fragment, ackQuorum: number): number {
  return ensemble.length - ackQuorum + 1;
}

/** The record with `tail` in place of every fragment that starts at or after the tail's first entry. */
export function withTail(record: LedgerRecord, tail: readonly Fragment[]): LedgerRecord {
  const tailStart = tail[0]?.firstEntry ?? Infinity;
  return { ...record, fragments: [...record.fragments.filter(({ firstEntry }) => firstEntry < tailStart), ...tail] };
}

/** The bookies that hold an entry, and the last entry that they speak for. */
export function locate(record: LedgerRecord, entry: number): { ensemble: readonly string[]; lastEntry: number } {
  const index = record.fragments.findLastIndex(({ firstEntry }) => firstEntry <= entry);
  const fragment = record.fragments[index];
  assert(fragment, `no fragment holds entry ${entry}`);
  const fragmentEnd = (record.fragments[index + 1]?.firstEntry ?? Infinity) - 1;
  const ledgerEnd = record.state === 'closed' ? record.lastEntry : ENTRY_ID_MAX;
  return { ensemble: fragment.ensemble, lastEntry: Math.min(fragmentEnd, ledgerEnd) };
}
