import type { Logger } from 'pino';
import type { Region } from '../../lib/metadata/region.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { pause } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import type { Standing } from './standing.js';
import type { Storage } from './storage.js';

const READS_AT_ONCE = 64;
const KEPT_LEDGERS_SHOWN_MAX = 100;
/** A writer's other ledgers wait behind an open check, so it must not outwait an outage of the metadata store. */
const OPEN_CHECK_PATIENCE_MS = 2000;

/** Finds the ledgers that were deleted. A watch or a listing only raises suspicion; a point read decides. */
export class Collector {
  readonly #suspects = new Set<number>();
  #isConfirming = false;
  #isStoreSilent = false;

  constructor(
    private readonly region: Region,
    private readonly storage: Storage,
    private readonly standing: Standing,
    private readonly logger: Logger,
    private readonly stopping: AbortSignal,
  ) {}

  /** Resolves once what was deleted while the bookie was down has been dealt with. Its watch serves `onRecord` too. */
  async start(highestKnownId: number, onRecord: (record: LedgerRecord) => void): Promise<void> {
    const { byId } = this.storage.ledgers;
    // The listing frees those that have a record.
    const unvouched = [...byId.values()].filter(({ id, isKept }) => id > highestKnownId && !isKept);
    for (const ledger of unvouched) {
      ledger.isKept = true;
      this.storage.touch(ledger);
    }
    const listed = (ledgerId: number): void => {
      const ledger = byId.get(ledgerId);
      if (!ledger?.isKept) return;
      ledger.isKept = false;
      this.storage.touch(ledger);
    };
    await this.region.store.follow(
      this.region.ledgers.prefix,
      {
        reset: (items, revision) => {
          this.standing.noteRevision(revision);
          const ledgerIds = new Set(items.map(({ key }) => this.#idOf(key)));
          for (const ledgerId of byId.keys()) {
            if (ledgerIds.has(ledgerId)) listed(ledgerId);
            else this.suspect(ledgerId);
          }
        },
        change: (key, value, revision) => {
          this.standing.noteRevision(revision);
          if (value) listed(this.#idOf(key));
          else this.suspect(this.#idOf(key));
          if (value) onRecord(this.region.ledgers.decode({ key, value, revision }).value);
        },
      },
      this.stopping,
    );
    if (unvouched.some(({ isKept }) => isKept)) await this.storage.checkpoint();
    await this.confirmSuspects();
    const kept = [...byId.values()].filter(({ isKept }) => isKept).map(({ id }) => id);
    if (kept.length === 0) return;
    this.logger.warn(
      { ledgerIds: kept.slice(-KEPT_LEDGERS_SHOWN_MAX) },
      `keeping ${kept.length} ledgers that the metadata lacks, since it may be older than they are`,
    );
  }

  suspect(ledgerId: number): void {
    if (this.storage.ledgers.byId.get(ledgerId)?.isKept === false) this.#suspects.add(ledgerId);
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
        if (this.stopping.aborted) return;
        if (!record && !this.storage.collect(ledgerId)) this.#suspects.add(ledgerId);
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
        if (!record) this.suspect(ledgerId);
      }
    };
    await Promise.race([ask(), pause(patienceMs, answered.signal)]).catch((error: unknown) => {
      this.#warn('cannot tell whether a ledger is open', error);
    });
    answered.abort();
    if (patienceMs > 0 && answers.size === 0) this.#isStoreSilent = true;
    return answers;
  };

  /** No record means deleted: the store is checked to be the region's after the reads. */
  async *#readRecords(ledgerIds: number[]): AsyncGenerator<[number, LedgerRecord | undefined]> {
    for (let from = 0; from < ledgerIds.length; from += READS_AT_ONCE) {
      const some = ledgerIds.slice(from, from + READS_AT_ONCE);
      const rows = await Promise.all(some.map((ledgerId) => this.region.ledgers.get(stampName(ledgerId))));
      this.#isStoreSilent = false;
      await this.standing.verify();
      for (const [place, ledgerId] of some.entries()) yield [ledgerId, rows[place]?.value];
    }
  }

  #idOf(key: string): number {
    return Number(key.slice(this.region.ledgers.prefix.length));
  }

  #warn(what: string, error: unknown): void {
    if (!this.stopping.aborted) this.logger.warn(`${what}: ${messageOf(error)}`);
  }
}
