import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import { ticksIn, type Ticking } from './clock.js';
import type { Environment, StoredLedger } from './environment.js';

const RETRY_PAUSE_MS_MAX = 2000;

export interface RecordChange {
  /** The record to write in place of this one, or undefined if nothing is left to do. It sees its own writes too. */
  decide(record: LedgerRecord): LedgerRecord | undefined;
  /** With the record that `decide` left alone, or undefined if the ledger is deleted. */
  settled(stored: StoredLedger | undefined): void;
}

/**
 * The one compare-and-swap loop. After a conflict it decides afresh. After an error it repeats the same swap, which
 * conflicts with the earlier attempt if that applied. It outwaits an outage until it is cancelled.
 */
export class RecordUpdate implements Ticking {
  #known: StoredLedger | undefined;
  #failures = 0;
  #ticksToRetry = 0;
  #isCancelled = false;
  #lastError: Error | undefined;

  constructor(
    private readonly environment: Environment,
    private readonly ledgerId: number,
    private readonly change: RecordChange,
  ) {}

  get lastError(): Error | undefined {
    return this.#lastError;
  }

  /** Reads the record first, unless one is given. */
  start(known: StoredLedger | undefined): void {
    this.#known = known;
    const { metadata } = this.environment;
    if (!known) {
      metadata.read(this.ledgerId, this.#answered);
      return;
    }
    const next = this.change.decide(known.value);
    if (next) metadata.swap(this.ledgerId, known.revision, next, this.#answered);
    else this.change.settled(known);
  }

  tick(): void {
    if (--this.#ticksToRetry > 0) return;
    this.environment.clock.unwatch(this);
    this.start(this.#known);
  }

  cancel(): void {
    this.#isCancelled = true;
    this.environment.clock.unwatch(this);
  }

  readonly #answered = (current: StoredLedger | undefined | Error): void => {
    if (this.#isCancelled) return;
    if (current instanceof Error) {
      this.#lastError = current;
      this.#ticksToRetry = Math.min(2 ** this.#failures++, ticksIn(RETRY_PAUSE_MS_MAX));
      this.environment.clock.watch(this);
    } else if (current) {
      this.start(current);
    } else {
      this.change.settled(undefined);
    }
  };
}
