import type { ClosedLedger, Ledgers, LedgerWriter, NewLedger } from '../../../lib/ledger/ledgers.js';
import { deferred, type Deferred } from '../../../lib/runtime/async.js';

const UNCONFIRMED_BYTES_MAX = 4 << 20;

/** Writes a whole ledger in one go, one entry a block, as fast as the bookies take it. */
export class BulkWriter {
  #writer!: LedgerWriter;
  #confirmedBytes = 0;
  #progress: Deferred<void> = deferred();

  static async create(ledgers: Ledgers, ledger: Omit<NewLedger, 'listener'>): Promise<BulkWriter> {
    const bulk = new BulkWriter();
    bulk.#writer = await ledgers.create({
      ...ledger,
      listener: {
        confirmed(block) {
          bulk.#confirmedBytes += block.length;
          bulk.#progress.resolve();
          bulk.#progress = deferred();
        },
        failed(error) {
          bulk.#progress.reject(error);
        },
      },
    });
    return bulk;
  }

  get ledgerId(): number {
    return this.#writer.ledgerId;
  }

  get nextEntry(): number {
    return this.#writer.nextEntry;
  }

  /** The block has room for its header in front: see `blockAround`. */
  append(block: Buffer): void {
    this.#writer.append(block, 1);
  }

  /** Resolves once more may be appended. */
  async awaitRoom(): Promise<void> {
    while (this.#writer.sizeBytes - this.#confirmedBytes > UNCONFIRMED_BYTES_MAX) await this.#progress.promise;
  }

  close(): Promise<ClosedLedger> {
    return this.#writer.close();
  }

  abandon(): void {
    this.#writer.abandon();
    this.#progress.reject(new Error(`ledger ${this.ledgerId} has been given up`));
  }
}
