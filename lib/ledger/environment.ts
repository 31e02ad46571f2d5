import type { Logger } from 'pino';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import type { BookiePool } from './bookie-pool.js';
import type { Clock } from './clock.js';
import type { Answer } from './network.js';

export interface StoredLedger {
  readonly value: LedgerRecord;
  readonly revision: number;
}

/** Each call is one attempt. It is answered with the record as it then stands: undefined if the ledger is deleted. */
export interface LedgerMetadata {
  read(ledgerId: number, answer: Answer<StoredLedger | undefined>): void;
  /** Writes `next` if the record is still at `revision`. After an error, the write may yet apply. */
  swap(ledgerId: number, revision: number, next: LedgerRecord, answer: Answer<StoredLedger | undefined>): void;
}

/** All that the state machines know of the world, so that a simulation can stand in for it. */
export interface Environment {
  readonly clock: Clock;
  readonly bookies: BookiePool;
  readonly metadata: LedgerMetadata;
  readonly logger: Logger;
}
