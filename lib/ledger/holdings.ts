import type { ListReply } from '../../proto/generated/geminga/ListReply.js';
import type { BookieConnection } from './network.js';
import type { EntryRun } from './runs.js';

export interface Copy {
  readonly runs: EntryRun[];
  readonly lastAddConfirmed: number;
}

/** By ledger id. A ledger of which the bookie holds no entry is left out. */
export type Holdings = Map<number, Copy>;

/** What a bookie holds of up to a page of ledgers, and at least one. Undefined if it does not answer. */
export async function askHoldings(connection: BookieConnection, ledgerIds: number[]): Promise<Holdings | undefined> {
  const reply = await new Promise<ListReply | Error>((resolve) => {
    connection.list({ ledgerIds, after: 0 }, resolve);
  });
  if (reply instanceof Error) return undefined;
  return new Map(
    reply.holdings.map(({ ledgerId, runs, lastAddConfirmed }) => [
      ledgerId,
      {
        runs: runs.flatMap((first, at) => (at % 2 === 0 ? { first, last: runs[at + 1] ?? first } : [])),
        lastAddConfirmed,
      },
    ]),
  );
}
