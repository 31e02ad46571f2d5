import type { Logger } from 'pino';
import type { Region } from '../../lib/metadata/region.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { pause } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import type { Ledger } from './ledger.js';
import type { Standing } from './standing.js';
import type { Storage } from './storage.js';

const READS_AT_ONCE = 64;
/** Only a recent ledger is likely to have a writer still, which should learn of a deletion at once. */
const NEWEST_CHECKED_AT_START = 256;
const KEPT_LEDGERS_SHOWN_MAX = 100;
/** A writer's other ledgers wait behind an open check, so it must not outwait an outage of the metadata store. */
const OPEN_CHECK_PATIENCE_MS = 2000;

export interface RecordListener {
  /** For each ledger record that is written. */
  readonly noteRecord: (record: LedgerRecord) => void;
  /** Changes have been missed, which only a listing can make up for. */
  readonly hurry: () => void;
}

/** Finds the ledgers that were deleted. A watch or a listing only raises suspicion; a point read decides. */
export class Collector {
  readonly #suspects = new Set<number>();
  #isConfirming = false;
  #isStoreSilent = false;
  #hasToldOfKept = false;

  constructor(
    private readonly region: Region,
    private readonly storage: Storage,
    private readonly standing: Standing,
    private readonly logger: Logger,
    private readonly stopping: AbortSignal,
  ) {}

  /** Reads only the records of the newest ledgers. The rest are left to the listings of repair: see `noteListed`. */
  async start(highestKnownId: number, listener: RecordListener): Promise<void> {
    const newest: Ledger[] = [];
    const unvouched: Ledger[] = [];
    for (const ledger of this.storage.ledgers.newestFirst()) {
      const isUnvouched = ledger.id > highestKnownId && !ledger.isKept;
      if (isUnvouched) unvouched.push(ledger);
      if (isUnvouched || newest.length < NEWEST_CHECKED_AT_START) newest.push(ledger);
      else if (ledger.id <= highestKnownId) break;
    }
    for (const ledger of unvouched) {
      ledger.isKept = true;
      this.storage.touch(ledger);
    }
    let isFollowing = false;
    await this.region.store.follow(
      this.region.ledgers.prefix,
      {
        wantsChangesOnly: true,
        reset: (_none, revision) => {
          this.standing.noteRevision(revision);
          if (isFollowing) listener.hurry();
          isFollowing = true;
        },
        change: (key, value, revision) => {
          this.standing.noteRevision(revision);
          // A deletion shows too that the store had the record.
          this.#noteRecorded(this.#idOf(key));
          if (value) listener.noteRecord(this.region.ledgers.decode({ key, value, revision }).value);
          else this.suspect(this.#idOf(key));
        },
      },
      this.stopping,
    );
    for await (const [ledgerId, record] of this.#readRecords(newest.map(({ id }) => id))) {
      if (record) this.#noteRecorded(ledgerId);
      else this.suspect(ledgerId);
    }
    if (unvouched.some(({ isKept }) => isKept)) await this.storage.checkpoint();
    await this.confirmSuspects();
  }

  /** For each page of a listing: these are all the records with ids above `after`, up to and with `through`. */
  noteListed(ledgerIds: readonly number[], after: number, through: number): void {
    const listed = new Set(ledgerIds);
    for (const { id } of this.storage.ledgers.after(after)) {
      if (id > through) return;
      if (listed.has(id)) this.#noteRecorded(id);
      else this.suspect(id);
    }
  }

  /** For the end of a listing, whose last record had this id. */
  noteListingEnd(lastId: number): void {
    this.noteListed([], lastId, Infinity);
    if (this.#hasToldOfKept) return;
    this.#hasToldOfKept = true;
    const kept: number[] = [];
    for (const { id, isKept } of this.storage.ledgers.byId.values()) if (isKept) kept.push(id);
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

  #noteRecorded(ledgerId: number): void {
    const ledger = this.storage.ledgers.byId.get(ledgerId);
    if (!ledger?.isKept) return;
    ledger.isKept = false;
    this.storage.touch(ledger);
  }

  #idOf(key: string): number {
    return Number(key.slice(this.region.ledgers.prefix.length));
  }

  #warn(what: string, error: unknown): void {
    if (!this.stopping.aborted) this.logger.warn(`${what}: ${messageOf(error)}`);
  }
}
