import type { Transaction } from '../metadata/store.js';
import type { Placement } from './placement.js';

export type LedgerErrorCode =
  /** Another writer has taken over, or the caller's guard no longer holds. */
  | 'fenced'
  | 'tooFewBookies'
  /** Enough bookies work, but too few of them have room. */
  | 'full'
  /** The ledger's metadata is gone. */
  | 'deleted'
  /** No bookie could produce a good copy, or too few answered to settle a recovery. */
  | 'unreadable'
  | 'stopped';

export class LedgerError extends Error {
  override readonly name = 'LedgerError';
  constructor(
    readonly code: LedgerErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export interface ClosedLedger {
  /** -1 if the ledger is empty. */
  readonly lastEntry: number;
  readonly sizeBytes: number;
}

export interface WriterListener {
  /** Once for each block, in order, when it and all before it are on an ack quorum. Never from inside `append`. */
  confirmed(block: Buffer): void;
  /** At most once, and nothing follows. Recovery may or may not keep the unconfirmed blocks. */
  failed(error: LedgerError): void;
}

export interface LedgerWriter {
  readonly ledgerId: number;
  /** The id that the next entry gets. */
  readonly nextEntry: number;
  /** Of every block appended, confirmed or not. */
  readonly sizeBytes: number;
  /**
   * Seals the block, which has room for its header in front, and sends it at the end of the turn.
   * The caller bounds what is unconfirmed. After a failure this does nothing.
   */
  append(block: Buffer, entryCount: number): void;
  /** Waits until everything is confirmed, then closes the ledger. Rejects if the writer fails first. */
  close(): Promise<ClosedLedger>;
  /** Stops at once and leaves the ledger open, for recovery. The listener hears no more. */
  abandon(): void;
}

export interface NewLedger {
  /** The id will be greater than this stamp. */
  readonly after: number;
  /** The key of the record that refers to the ledger, and guards and writes to commit together with its creation. */
  readonly reference: (ledgerId: number) => Transaction & { readonly referrer: string };
  /** What it leaves out is as the client was set up. */
  readonly placement?: Partial<Placement>;
  readonly listener: WriterListener;
  /** Creation outwaits an outage of the metadata store until this aborts. */
  readonly signal: AbortSignal;
}

export interface ReadRange {
  readonly firstEntry: number;
  /** Known by the caller to be confirmed. */
  readonly lastEntry: number;
  /** The first block is returned whatever its size. */
  readonly bytesMax: number;
}

/** A region's ledgers. A ledger is deleted by deleting its record; the bookies collect the data later. */
export interface Ledgers {
  create(ledger: NewLedger): Promise<LedgerWriter>;
  /** Fences and closes the ledger, unless it is closed already. */
  recover(ledgerId: number): Promise<ClosedLedger>;
  /** One or more consecutive, verified blocks. The first contains `firstEntry`; none starts after `lastEntry`. */
  read(ledgerId: number, range: ReadRange): Promise<Buffer[]>;
  /** Undefined unless a ledger could not be written now for lack of room. */
  whyFull(placement: Partial<Placement>): LedgerError | undefined;
  /** Abandons every writer. */
  stop(): void;
}
