import assert from 'node:assert/strict';
import { deferred, type Deferred } from '../runtime/async.js';
import { BLOCK_BYTES_MAX, BLOCK_HEADER_BYTES, sealBlock } from './block.js';
import type { Environment, StoredLedger } from './environment.js';
import { ENTRY_ID_MAX } from './fragments.js';
import { LedgerError, type ClosedLedger, type LedgerWriter, type WriterListener } from './ledgers.js';
import { lostLedgerError, QuorumWriter, type QuorumListener } from './quorum-writer.js';
import { RecordUpdate } from './record-update.js';

export interface WriterOptions {
  readonly ledgerId: number;
  /** The record of a new ledger. */
  readonly stored: StoredLedger;
  readonly listener: WriterListener;
  /** Called once, however the writer ends: with the record, if it closed the ledger. */
  readonly ended: (closed: StoredLedger | undefined) => void;
}

/** The one writer of a ledger: it numbers and seals blocks, and closes the ledger. */
export class Writer implements LedgerWriter, QuorumListener {
  readonly ledgerId: number;
  readonly #quorum: QuorumWriter;
  #nextEntry = 0;
  #sizeBytes = 0;
  #closing: Deferred<ClosedLedger> | undefined;
  #closingUpdate: RecordUpdate | undefined;
  #outcome: ClosedLedger | LedgerError | undefined;

  constructor(
    private readonly environment: Environment,
    private readonly options: WriterOptions,
  ) {
    const { ledgerId, stored } = options;
    this.ledgerId = ledgerId;
    this.#quorum = new QuorumWriter(environment, {
      ledgerId,
      stored,
      firstEntry: 0,
      isRecovery: false,
      listener: this,
    });
  }

  get nextEntry(): number {
    return this.#nextEntry;
  }

  get sizeBytes(): number {
    return this.#sizeBytes;
  }

  /** Locates every confirmed block. */
  get record(): StoredLedger {
    return this.#quorum.record;
  }

  append(block: Buffer, entryCount: number): void {
    if (this.#outcome instanceof LedgerError) return;
    assert(!this.#closing, 'a closing ledger takes no blocks');
    // A bookie could not find the end of such a block, and would refuse the other ledgers in its frame.
    assert(block.length >= BLOCK_HEADER_BYTES && block.length <= BLOCK_BYTES_MAX, 'a block is within its size limits');
    const firstEntry = this.#nextEntry;
    assert(entryCount > 0 && firstEntry + entryCount <= ENTRY_ID_MAX, 'a block has entries, and ids for them');
    this.#nextEntry += entryCount;
    this.#sizeBytes += block.length;
    const { lastAddConfirmed } = this.#quorum;
    sealBlock(block, {
      ledgerId: this.ledgerId,
      firstEntry,
      entryCount,
      lastAddConfirmed,
      ledgerBytes: this.#sizeBytes,
      mayUseReserve: this.options.stored.value.mayUseReserve,
    });
    this.#quorum.send(block, firstEntry, this.#nextEntry);
  }

  close(): Promise<ClosedLedger> {
    this.#closing ??= deferred();
    if (this.#outcome instanceof LedgerError) this.#closing.reject(this.#outcome);
    else if (this.#quorum.isDrained) this.drained();
    return this.#closing.promise;
  }

  /** Replaces the bookies that are gone, full or draining, with no append to prompt it. True if that has begun. */
  moveOn(): boolean {
    return this.#quorum.moveOn();
  }

  abandon(): void {
    this.#end(new LedgerError('stopped', `the writer of ledger ${this.ledgerId} was abandoned`));
  }

  confirmed(block: Buffer): void {
    this.options.listener.confirmed(block);
  }

  failed(error: LedgerError): void {
    this.#end(error);
    this.options.listener.failed(error);
  }

  drained(): void {
    if (!this.#closing || this.#closingUpdate) return;
    // From here on the record alone decides the outcome.
    this.#quorum.stop();
    const end = { lastEntry: this.#quorum.lastAddConfirmed, sizeBytes: this.#sizeBytes };
    this.#closingUpdate = new RecordUpdate(this.environment, this.ledgerId, {
      decide: (record) => (record.state === 'open' ? { ...record, ...end, state: 'closed' } : undefined),
      settled: (stored): void => {
        if (stored?.value.state === 'closed' && stored.value.lastEntry === end.lastEntry) this.#end(end, stored);
        else this.failed(lostLedgerError(this.ledgerId, stored));
      },
    });
    this.#closingUpdate.start(this.record);
  }

  #end(outcome: ClosedLedger | LedgerError, closed?: StoredLedger): void {
    if (this.#outcome) return;
    this.#outcome = outcome;
    this.#quorum.stop();
    this.#closingUpdate?.cancel();
    this.options.ended(closed);
    if (outcome instanceof LedgerError) this.#closing?.reject(outcome);
    else this.#closing?.resolve(outcome);
  }
}
