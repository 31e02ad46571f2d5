import {
  blockFirstEntry,
  blockLastEntry,
  blockLedgerId,
  blockSize,
  isFramed,
  isIntact,
} from '../../../lib/ledger/block.js';
import { LedgerError } from '../../../lib/ledger/ledgers.js';
import { folderOf } from '../../../lib/metadata/roster.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import type { Row } from '../../../lib/metadata/table.js';
import { pause } from '../../../lib/runtime/async.js';
import { messageOf, toError } from '../../../lib/runtime/errors.js';
import { borrowBuffer, returnBuffer } from '../../../lib/runtime/spare-buffers.js';
import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import type { Piece } from '../compactor.js';
import { IndexDamageError, isDamage, isIndexDamage } from '../disk.js';
import { decodeExtent, extentKey, extentKeys, type Extent } from '../index-format.js';
import type { Ledger } from '../ledger.js';
import type { EntryRun } from '../../../lib/ledger/runs.js';
import { fetchBlocks } from './copies.js';
import type { RepairParts } from './parts.js';
import { spansOf } from '../../../lib/ledger/spans.js';
import type { Throttle } from './throttle.js';

const ROUND_PAUSE_MS = 30_000;
const LOOK_MS = 500;
/** Time for a mend to be flushed, before reads that met the damage have the ledger looked at again. */
const RECHECK_PAUSE_MS = 3000;
const RETRY_PAUSE_MS = 10_000;
/** What the patrol counts a read as, at least, so that small extents cost no more seeks than large ones. */
const READ_COST_BYTES_MIN = 128 << 10;

/** Verifies every stored block in turn, suspects first, and replaces the damaged ones from another bookie. */
export class Scrubber {
  readonly #notBeforeMs = new Map<Ledger, number>();

  constructor(
    private readonly parts: RepairParts,
    private readonly patrolThrottle: Throttle,
    private readonly onWhole: () => void,
  ) {}

  async patrol(): Promise<void> {
    const { storage, signal } = this.parts;
    while (!signal.aborted) {
      // So that a bookie which restarts often gets round to all of them.
      const startId = storage.ledgers.idAt(Math.random());
      const [newest] = storage.ledgers.newestFirst();
      await this.#patrolBetween(startId, newest?.id ?? -1);
      await this.#patrolBetween(-1, startId);
      await pause(ROUND_PAUSE_MS, signal);
    }
  }

  async followSuspects(): Promise<void> {
    const { storage, throttle, signal } = this.parts;
    while (!signal.aborted) {
      for (const [ledger, atMs] of this.#notBeforeMs) if (atMs <= performance.now()) this.#notBeforeMs.delete(ledger);
      for (const ledger of [...storage.suspects]) {
        if (storage.isBeingFlushed(ledger) || performance.now() < (this.#notBeforeMs.get(ledger) ?? 0)) continue;
        storage.suspects.delete(ledger);
        await this.#scrub(ledger, (bytes) => throttle.pay(bytes));
      }
      await pause(LOOK_MS, signal);
    }
  }

  async #patrolBetween(afterId: number, throughId: number): Promise<void> {
    const { storage, signal } = this.parts;
    const pay = (bytes: number): Promise<void> => this.patrolThrottle.pay(Math.max(bytes, READ_COST_BYTES_MIN));
    for (const ledger of storage.ledgers.after(afterId)) {
      if (ledger.id > throughId || signal.aborted) return;
      if (!storage.isBeingFlushed(ledger) && !storage.suspects.has(ledger)) await this.#scrub(ledger, pay);
    }
  }

  /** Never rejects. A ledger that is left damaged stays a suspect. */
  async #scrub(ledger: Ledger, pay: (bytes: number) => Promise<void>): Promise<void> {
    const { storage, troubles, logger, signal } = this.parts;
    const isWanted = (): boolean => !signal.aborted && storage.ledgers.has(ledger);
    if (!isWanted() || ledger.recordChecksum === 0) return;
    try {
      const isWhole = await this.#examine(ledger, pay);
      if (isWhole && troubles.clear('scrubber', ledger.id)) this.onWhole();
      this.#notBeforeMs.set(ledger, performance.now() + (isWhole ? RECHECK_PAUSE_MS : RETRY_PAUSE_MS));
      if (!isWhole && isWanted()) storage.suspects.add(ledger);
    } catch (error) {
      if (!isWanted()) return;
      if (isIndexDamage(error)) storage.journal.fail(toError(error));
      else logger.warn({ ledgerId: ledger.id }, `cannot scrub a ledger, and will try again: ${messageOf(error)}`);
      this.#notBeforeMs.set(ledger, performance.now() + RETRY_PAUSE_MS);
      storage.suspects.add(ledger);
    }
  }

  /** False if damage remains that could not be mended. */
  async #examine(ledger: Ledger, pay: (bytes: number) => Promise<void>): Promise<boolean> {
    const { region, storage, troubles, logger } = this.parts;
    let row: Row<LedgerRecord> | undefined;
    let failure: LedgerError | undefined;
    let mended = 0;
    for (const extent of await this.#listExtents(ledger)) {
      await pay(extent.sizeBytes);
      if (!storage.ledgers.has(ledger)) return true;
      const room = borrowBuffer(extent.sizeBytes);
      const intact = await this.#intactBlocks(ledger, extent, room);
      if (intact.reduce((sum, block) => sum + block.length, 0) === extent.sizeBytes) {
        returnBuffer(room);
        continue;
      }
      // Compaction has moved it, and what was damaged is damaged there too.
      const key = extentKey(ledger.id, extent.lastEntry);
      const value = await storage.index.get(key);
      if (!value || decodeExtent(key, value).logId !== extent.logId) {
        storage.suspects.add(ledger);
        continue;
      }
      row ??= await region.ledgers.get(stampName(ledger.id));
      // It is about to be collected, or is kept for a restore to find.
      if (!row) return true;
      try {
        const pieces: Piece[] = [];
        for (const run of this.#neededRuns(row.value, extent)) pieces.push(await this.#assemble(row, run, intact));
        await storage.compactor.mend({ ledger, extent, pieces });
        mended += 1;
      } catch (error) {
        if (!(error instanceof LedgerError)) throw error;
        failure ??= error;
      }
    }
    if (mended > 0) logger.warn({ ledgerId: ledger.id, extents: mended }, 'replacing damaged blocks with good copies');
    if (row && failure) await troubles.raise('scrubber', row, `its copy here is damaged, and ${failure.message}`);
    return !failure;
  }

  /** Not while the ledger is being flushed. LevelDB can drop damaged records without a word, but then they do not add up. */
  async #listExtents(ledger: Ledger): Promise<Extent[]> {
    const { recordChecksum } = ledger;
    const rows = await this.parts.storage.index.iterator(extentKeys(ledger.id)).all();
    const extents = rows.map(([key, value]) => decodeExtent(key, value));
    const total = (items: readonly { sizeBytes: number }[]): number =>
      items.reduce((sum, one) => sum + one.sizeBytes, 0);
    if (ledger.recordChecksum === recordChecksum && total(extents) !== total(ledger.shares)) {
      throw new IndexDamageError(`the index has lost extents of ledger ${ledger.id}`);
    }
    return extents;
  }

  async #intactBlocks(ledger: Ledger, extent: Extent, room: Buffer): Promise<Buffer[]> {
    const blocks: Buffer[] = [];
    try {
      const bytes = await this.parts.storage.logs.read(extent, room);
      for (let at = 0; isFramed(bytes, at); at += blockSize(bytes, at)) {
        const isInPlace =
          blockLedgerId(bytes, at) === ledger.id &&
          blockFirstEntry(bytes, at) >= extent.firstEntry &&
          blockLastEntry(bytes, at) <= extent.lastEntry;
        if (isInPlace && isIntact(bytes, at)) blocks.push(bytes.subarray(at, at + blockSize(bytes, at)));
      }
    } catch (error) {
      if (!isDamage(error)) throw error;
    }
    return blocks;
  }

  /** Until a ledger is closed that is everything, since to drop an entry is to call it absent. */
  #neededRuns(record: LedgerRecord, { firstEntry, lastEntry }: Extent): EntryRun[] {
    if (record.state !== 'closed') return [{ first: firstEntry, last: lastEntry }];
    return spansOf(record)
      .filter(({ ensemble }) => ensemble.some((member) => folderOf(member) === folderOf(this.parts.bookieId)))
      .flatMap(({ needed }) => needed)
      .map(({ first, last }) => ({ first: Math.max(first, firstEntry), last: Math.min(last, lastEntry) }))
      .filter(({ first, last }) => first <= last);
  }

  async #assemble(row: Row<LedgerRecord>, { first, last }: EntryRun, intact: readonly Buffer[]): Promise<Piece> {
    const own = new Map(intact.map((block) => [blockFirstEntry(block), block]));
    const blocks: Buffer[] = [];
    for (let next = first; next <= last;) {
      const kept = own.get(next);
      for (const block of kept ? [kept] : await fetchBlocks(this.parts, row, { first: next, last })) {
        blocks.push(block);
        next = blockLastEntry(block) + 1;
      }
    }
    return { firstEntry: first, lastEntry: last, bytes: Buffer.concat(blocks) };
  }
}
