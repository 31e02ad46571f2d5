import { isDeepStrictEqual } from 'node:util';
import { LedgerError } from '../../../lib/ledger/ledgers.js';
import { ScanPace, UNRESTED_RECORDS } from '../../../lib/metadata/scan-pace.js';
import { commit, scanPages } from '../../../lib/metadata/store.js';
import type { Row } from '../../../lib/metadata/table.js';
import { mapConcurrently, pause } from '../../../lib/runtime/async.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import { Closer } from './closer.js';
import { copyRun } from './copies.js';
import type { RepairParts } from './parts.js';
import { isPlainlySound, planRepair, type Join, type Plan } from './plan.js';
import { holesIn } from '../../../lib/ledger/spans.js';
import { Survey } from './survey.js';

const LEDGERS_AT_ONCE = 8;
const LOOK_MS = 250;
const QUIET_PAUSE_MS = 30_000;
/** A change has a pass come at once, so in a large region the routine ones can be rare. */
const QUIET_PAUSE_PER_LEDGER_MS = 100;
const QUIET_PAUSE_MS_MAX = 10 * 60_000;
const BUSY_PAUSE_MS = 2000;
/** Until a bookie comes or goes, it spends no more than about this share of its time on listing ledgers. */
const LISTING_SHARE_MAX = 0.1;
/** A bookie that has just started leaves a large region's first moments to its clients. */
const START_PAUSE_PER_LEDGER_MS = 0.5;
const START_PAUSE_MS_MAX = 30_000;
/** In a long pass, a page that needed nothing is followed by a rest of twice the time that it took. */
const REST_PER_PAGE_TIME = 2;

interface Tally {
  /** The ledgers that needed something. */
  tended: number;
  isUnfinished: boolean;
  mended: number;
  lastError?: unknown;
}

/** Passes over the region's ledgers, and does this bookie's part in keeping each at full strength. */
export class Repairer {
  readonly #closer: Closer;
  #isWanted = false;

  constructor(private readonly parts: RepairParts) {
    this.#closer = new Closer(parts);
  }

  /** Has the next pass come soon. */
  hurry(): void {
    this.#isWanted = true;
  }

  async run(): Promise<void> {
    const { storage, presence, logger, signal } = this.parts;
    const { size } = storage.ledgers.byId;
    if (size > UNRESTED_RECORDS) await pause(Math.min(START_PAUSE_MS_MAX, size * START_PAUSE_PER_LEDGER_MS), signal);
    const isStopped = (): boolean => signal.aborted;
    for (let busyPasses = 0; !isStopped();) {
      const { summary } = presence;
      this.#isWanted = false;
      const tally: Tally = { tended: 0, isUnfinished: false, mended: 0 };
      const listingMs = await this.#pass(tally).catch((error: unknown) => {
        Object.assign(tally, { isUnfinished: true, lastError: error });
        return 0;
      });
      if (isStopped()) return;
      if (tally.mended > 0) logger.info({ ledgers: tally.mended }, 'repaired ledgers');
      if (tally.lastError) logger.warn(`repair will try again: ${messageOf(tally.lastError)}`);

      busyPasses = tally.isUnfinished && tally.mended === 0 ? busyPasses + 1 : 0;
      const pauseMs = (): number =>
        tally.isUnfinished ? Math.min(QUIET_PAUSE_MS, BUSY_PAUSE_MS + 200 * busyPasses) : this.#quietPauseMs;
      const isDue = (waitedMs: number): boolean =>
        waitedMs >= Math.max(listingMs / LISTING_SHARE_MAX, this.#isWanted ? BUSY_PAUSE_MS : pauseMs());
      for (let waitedMs = 0; !isDue(waitedMs) && presence.summary === summary && !isStopped(); waitedMs += LOOK_MS) {
        await pause(LOOK_MS, signal);
      }
      if (presence.summary !== summary) busyPasses = 0;
    }
  }

  get #quietPauseMs(): number {
    const scaledMs = QUIET_PAUSE_PER_LEDGER_MS * this.parts.storage.ledgers.byId.size;
    return Math.max(QUIET_PAUSE_MS, Math.min(QUIET_PAUSE_MS_MAX, scaledMs));
  }

  /** Resolves to the time spent on reading the records. */
  async #pass(tally: Tally): Promise<number> {
    const { region, ledgers, collector, standing, troubles, signal } = this.parts;
    await standing.verify();
    let lastId = -1;
    const pace = new ScanPace(REST_PER_PAGE_TIME, signal);
    let listingMs = -performance.now();
    for await (const { items } of scanPages(region.store, region.ledgers.prefix)) {
      const rows = items.map((stored) => region.ledgers.decode(stored));
      listingMs += performance.now();
      const ledgerIds = rows.map(({ name }) => Number(name));
      const throughId = ledgerIds.at(-1) ?? lastId;
      collector.noteListed(ledgerIds, lastId, throughId);
      lastId = throughId;
      const { tended } = tally;
      const survey = new Survey(rows, ledgers.environment.bookies, signal);
      const doubtful = rows.filter((row) => !this.#passOver(row));
      await mapConcurrently(doubtful, LEDGERS_AT_ONCE, async (row) => {
        await this.#tend(row, survey, tally).catch((error: unknown) => {
          Object.assign(tally, { isUnfinished: true, lastError: error });
        });
      });
      await pace.endPage(rows.length, tally.tended === tended);
      signal.throwIfAborted();
      listingMs -= performance.now();
    }
    listingMs += performance.now();
    collector.noteListingEnd(lastId);
    this.#closer.endPass();
    await troubles.tidy();
    return listingMs;
  }

  #passOver(row: Row<LedgerRecord>): boolean {
    if (!isPlainlySound(this.parts, row)) return false;
    for (const kind of ['recovery', 'copy'] as const) this.parts.troubles.clear(kind, Number(row.name));
    return true;
  }

  async #tend(listed: Row<LedgerRecord>, survey: Survey, tally: Tally): Promise<void> {
    const { region, troubles, signal } = this.parts;
    signal.throwIfAborted();
    const ledgerId = Number(listed.name);
    const plan = await planRepair(this.parts, listed, survey);
    tally.isUnfinished ||= plan.isWeak || plan.ending !== undefined;
    const dueEnding = this.#closer.due(ledgerId, plan.ending);
    if (plan.holes.length === 0) troubles.clear('copy', ledgerId);
    if (plan.holes.length + plan.joins.length === 0 && !plan.isSurplus && !dueEnding) return;
    tally.tended += 1;

    // The page may have been read long ago.
    const row = await region.ledgers.get(listed.name);
    if (row?.revision !== listed.revision) {
      tally.isUnfinished = true;
      return;
    }
    if (dueEnding) await this.#closer.end(row, dueEnding);
    if (plan.isSurplus) await this.#dropSurplus(row);
    const isFilled = await this.#fill(row, plan);
    const hasJoined = await this.#join(row, plan.joins);
    if (hasJoined || (isFilled && plan.holes.length > 0)) tally.mended += 1;
    tally.isUnfinished ||= !isFilled;
  }

  /** False if a confirmed entry is nowhere to be had. */
  async #fill(row: Row<LedgerRecord>, { holes }: Plan): Promise<boolean> {
    const { troubles } = this.parts;
    let failure: LedgerError | undefined;
    for (const hole of holes) {
      try {
        await copyRun(this.parts, row, hole);
      } catch (error) {
        if (!(error instanceof LedgerError)) throw error;
        if (hole.isConfirmed) failure ??= error;
      }
    }
    if (failure) await troubles.raise('copy', row, failure.message);
    else troubles.clear('copy', Number(row.name));
    return !failure;
  }

  /** Takes its place in each fragment that it holds whole, and that is still as it was. */
  async #join({ name }: Row<LedgerRecord>, joins: readonly Join[]): Promise<boolean> {
    const { bookieId, region, storage, signal } = this.parts;
    const held = storage.ledgers.byId.get(Number(name))?.runs ?? [];
    const ready = joins.filter(({ span }) => holesIn(span, held).length === 0);
    if (ready.length === 0) return false;
    await storage.journal.durable();
    const row = await region.ledgers.get(name);
    if (!row) return false;
    const fragments = row.value.fragments.map(({ firstEntry, ensemble }) => {
      const join = ready.find(
        ({ span }) => span.firstEntry === firstEntry && isDeepStrictEqual(span.ensemble, ensemble),
      );
      return {
        firstEntry,
        ensemble: join
          ? [...ensemble.filter((member) => member !== join.replaced && member !== bookieId), bookieId]
          : ensemble,
      };
    });
    signal.throwIfAborted();
    if (fragments.every(({ ensemble }, index) => ensemble === row.value.fragments[index]?.ensemble)) return false;
    const put = region.ledgers.put(name, { ...row.value, fragments });
    return (await commit(region.store, { guards: [row], puts: [put] }, signal)) !== undefined;
  }

  async #dropSurplus(row: Row<LedgerRecord>): Promise<void> {
    const { region, storage, signal } = this.parts;
    // Only this bookie puts itself into a closed record. A new revision fails any such write that is still on its way.
    const put = region.ledgers.put(row.name, row.value);
    if ((await commit(region.store, { guards: [row], puts: [put] }, signal)) === undefined) this.hurry();
    else if (!signal.aborted) storage.collect(Number(row.name));
  }
}
