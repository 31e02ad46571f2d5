import type { Ledgers } from '../../../lib/ledger/ledgers.js';
import type { Region } from '../../../lib/metadata/region.js';
import { commit, type Guard, type Transaction } from '../../../lib/metadata/store.js';
import { BrokerError } from '../errors.js';

/** One spell of owning one shard. */
export interface Tenure {
  readonly region: Region;
  readonly ledgers: Ledgers;
  readonly shard: number;
  /** Holds for as long as no other broker has been given the shard. */
  readonly guard: Guard;
  /** Aborts when the broker lets go of the shard. */
  readonly signal: AbortSignal;
}

export function guarded<Extra>(tenure: Tenure, transaction: Transaction & Extra): Transaction & Extra {
  return { ...transaction, guards: [tenure.guard, ...(transaction.guards ?? [])] };
}

/** Outwaits an outage of the store, and fails if the shard or a guarded record has changed hands. */
export async function commitAsOwner(tenure: Tenure, transaction: Transaction): Promise<void> {
  // The guard still holds if this same broker has opened the shard anew.
  tenure.signal.throwIfAborted();
  if ((await commit(tenure.region.store, guarded(tenure, transaction), tenure.signal)) === undefined) {
    throw new BrokerError('tryAgain', `the metadata of shard ${tenure.shard} was changed by another owner`);
  }
}
