import { deferred, type Deferred } from '../../../lib/runtime/async.js';
import type { BrokerError } from '../errors.js';
import type { SendCommand } from '../protocol/hot-commands.js';
import type { ZeroLoss } from '../replication/zero-loss.js';
import type { ClientLink } from './client-link.js';

export interface Receipt {
  readonly command: SendCommand;
  readonly stamp: number;
  readonly offset: number;
  /** The entry that a peer must have first. */
  readonly origin: number;
  readonly sequence: number;
}

const RECEIPT_BYTES = 200;

/** One producer's receipts that wait for a second region, in order. They count against its connection's limit. */
export class HeldReceipts {
  readonly #receipts: Receipt[] = [];
  #emptied: Deferred<void> | undefined;

  constructor(
    private readonly policy: ZeroLoss,
    private readonly link: ClientLink,
    /** Closes the producer, which drops them. */
    readonly giveUp: (cause: BrokerError) => void,
  ) {}

  get isEmpty(): boolean {
    return this.#receipts.length === 0;
  }

  get awaitedOrigin(): number {
    return this.#receipts[0]?.origin ?? 0;
  }

  add(receipt: Receipt): void {
    this.link.hold(RECEIPT_BYTES);
    if (this.#receipts.push(receipt) === 1 && !this.sendSafe()) this.policy.noteHolding(this);
  }

  /** Says whether that was all of them. */
  sendSafe(): boolean {
    let count = 0;
    for (const { command, stamp, offset, origin, sequence } of this.#receipts) {
      if (!this.policy.isSafe(origin, sequence)) break;
      this.link.outbox.sendReceipt(command.producerId, command.sequenceId, command.highestSequenceId, stamp, offset);
      count++;
    }
    this.drop(count);
    return this.isEmpty;
  }

  drop(count = this.#receipts.length): void {
    if (count === 0) return;
    this.#receipts.splice(0, count);
    this.link.release(count * RECEIPT_BYTES);
    if (!this.isEmpty) return;
    this.#emptied?.resolve();
    this.#emptied = undefined;
  }

  /** Resolves when each has been sent or dropped. */
  async settle(): Promise<void> {
    if (!this.isEmpty) await (this.#emptied ??= deferred()).promise;
  }
}
