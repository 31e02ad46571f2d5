import type { Logger } from 'pino';
import type { Region } from '../../lib/metadata/region.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { scanPages } from '../../lib/metadata/store.js';
import { pause } from '../../lib/runtime/async.js';
import { messageOf, SetupError } from '../../lib/runtime/errors.js';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import type { Storage } from './storage.js';

const READS_AT_ONCE = 64;
const SWEEP_INTERVAL_MS = 10 * 60_000;
/** A writer's other ledgers wait behind an open check, so it must not outwait an outage of the metadata store. */
const OPEN_CHECK_PATIENCE_MS = 2000;

/** Finds the ledgers that were deleted. A watch or a listing only raises suspicion; a point read decides. */
export class Collector {
  readonly #suspects = new Set<number>();
  #isConfirming = false;
  #isStoreSilent = false;
  #sweepTimer: NodeJS.Timeout | undefined;
  readonly #stopping = new AbortController();

  constructor(
    private readonly region: Region,
    private readonly storage: Storage,
    private readonly logger: Logger,
    private readonly onRollback: (error: Error) => void,
  ) {}

  /** Resolves once what was deleted while the bookie was down has been dealt with. */
  async start(): Promise<void> {
    const rollback = await this.#findRollback();
    if (rollback) throw rollback;
    await this.region.store.follow(
      this.region.ledgers.prefix,
      {
        reset: (items, revision) => {
          this.#noteRevision(revision);
          const unlisted = new Set(this.storage.ledgers.byId.keys());
          for (const { key } of items) unlisted.delete(this.#idOf(key));
          for (const ledgerId of unlisted) this.#suspects.add(ledgerId);
        },
        change: (key, value, revision) => {
          this.#noteRevision(revision);
          if (!value && this.storage.ledgers.byId.has(this.#idOf(key))) this.#suspects.add(this.#idOf(key));
        },
      },
      this.#stopping.signal,
    );
    await this.confirmSuspects();
    this.#sweepTimer = setInterval(() => void this.#sweep(), SWEEP_INTERVAL_MS);
  }

  stop(): void {
    this.#stopping.abort();
    clearInterval(this.#sweepTimer);
  }

  /** Never rejects: on any error the data stays, and so does the suspicion. */
  async confirmSuspects(): Promise<void> {
    if (this.#isConfirming || this.#suspects.size === 0) return;
    this.#isConfirming = true;
    // Taken out first, so that a deletion that comes during the reads raises a new suspicion.
    const unsettled = new Set(this.#suspects);
    this.#suspects.clear();
    try {
      for await (const [ledgerId, record] of this.#readRecords([...unsettled])) {
        if (this.#stopping.signal.aborted) return;
        if (!record) this.storage.collect(ledgerId);
        unsettled.delete(ledgerId);
      }
    } catch (error) {
      for (const ledgerId of unsettled) this.#suspects.add(ledgerId);
      this.#warn('cannot tell which ledgers are deleted', error);
    } finally {
      this.#isConfirming = false;
    }
  }

  readonly checkOpen = async (ledgerIds: number[]): Promise<Map<number, boolean>> => {
    const answers = new Map<number, boolean>();
    // After a check that got no answer, the next ones do not wait, until some read of the store succeeds.
    const patienceMs = this.#isStoreSilent ? 0 : OPEN_CHECK_PATIENCE_MS;
    const answered = new AbortController();
    const ask = async (): Promise<void> => {
      for await (const [ledgerId, record] of this.#readRecords(ledgerIds)) {
        if (answered.signal.aborted) return;
        answers.set(ledgerId, record?.state === 'open');
        if (!record) this.#suspects.add(ledgerId);
      }
    };
    await Promise.race([ask(), pause(patienceMs, answered.signal)]).catch((error: unknown) => {
      this.#warn('cannot tell whether a ledger is open', error);
    });
    answered.abort();
    if (patienceMs > 0 && answers.size === 0) this.#isStoreSilent = true;
    return answers;
  };

  /** Catches ledgers that first reached this bookie after their deletion. */
  async #sweep(): Promise<void> {
    const unlisted = new Set(this.storage.ledgers.byId.keys());
    try {
      for await (const { items } of scanPages(this.region.store, this.region.ledgers.prefix)) {
        for (const { key } of items) unlisted.delete(this.#idOf(key));
      }
      for (const ledgerId of unlisted) this.#suspects.add(ledgerId);
    } catch (error) {
      this.#warn('cannot list the ledgers', error);
    }
  }

  /** No record means deleted: the store is checked to be the region's after the reads. */
  async *#readRecords(ledgerIds: number[]): AsyncGenerator<[number, LedgerRecord | undefined]> {
    for (let from = 0; from < ledgerIds.length; from += READS_AT_ONCE) {
      const some = ledgerIds.slice(from, from + READS_AT_ONCE);
      const rows = await Promise.all(some.map((ledgerId) => this.region.ledgers.get(stampName(ledgerId))));
      this.#isStoreSilent = false;
      if (!(await this.region.isStoreOurs())) throw new Error("the metadata store is no longer this region's");
      const rollback = await this.#findRollback();
      if (rollback) {
        this.stop();
        this.onRollback(rollback);
        throw rollback;
      }
      for (const [place, ledgerId] of some.entries()) yield [ledgerId, rows[place]?.value];
    }
  }

  #noteRevision(revision: number): void {
    this.storage.ledgers.storeRevision = Math.max(this.storage.ledgers.storeRevision, revision);
  }

  async #findRollback(): Promise<SetupError | undefined> {
    const seen = this.storage.ledgers.storeRevision;
    const { prefix } = this.region.ledgers;
    const { revision } = await this.region.store.page(prefix, prefix, 1);
    if (revision >= seen) return undefined;
    return new SetupError(
      `the metadata is at revision ${revision}, but this bookie has seen ${seen}: ` +
        'running on an older copy of the metadata is not supported, and nothing was deleted',
    );
  }

  #idOf(key: string): number {
    return Number(key.slice(this.region.ledgers.prefix.length));
  }

  #warn(what: string, error: unknown): void {
    if (!this.#stopping.signal.aborted) this.logger.warn(`${what}: ${messageOf(error)}`);
  }
}
