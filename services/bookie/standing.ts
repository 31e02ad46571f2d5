import type { Logger } from 'pino';
import type { Region } from '../../lib/metadata/region.js';
import { folderOf } from '../../lib/metadata/roster.js';
import { commit } from '../../lib/metadata/store.js';
import type { Row } from '../../lib/metadata/table.js';
import { messageOf, SetupError, toError } from '../../lib/runtime/errors.js';
import type { BookieRecord } from '../../proto/generated/geminga/BookieRecord.js';
import type { OpenFolder } from './data-folder.js';

/** How soon a new ledger is reported, and so how recent a copy of the metadata has to be to pass for the current one. */
export const REPORT_LOOK_MS = 250;
const REPORT_PAUSE_MS = 10_000;
/** Less of a change in free space would not alter where ledgers go. */
const FREE_SHARE_WORTH_A_REPORT = 0.01;

type Description = Pick<BookieRecord, 'address' | 'zone' | 'rack' | 'group'>;

/** The bookie's own record in the metadata, which also shows whether the store has gone back in time. */
export class Standing {
  #last: { readonly record: BookieRecord; readonly appendCount: number; readonly atMs: number } | undefined;
  #isReporting = false;

  constructor(
    private readonly region: Region,
    private readonly folder: OpenFolder,
    private readonly logger: Logger,
    private readonly onRollback: (error: Error) => void,
    private readonly stopping: AbortSignal,
  ) {}

  /**
   * For a start. Resolves to the highest ledger that the store is known to have had. One above it that has no record may
   * have been made in a later state of the store, in the moment before any bookie had reported it.
   */
  async refuseRollback(): Promise<number> {
    const { rollback } = await this.#look();
    if (rollback) throw rollback;
    return Math.max(0, ...(await this.region.bookies.list()).map(({ value }) => value.highestLedgerId));
  }

  noteRevision(revision: number): void {
    const { ledgers } = this.folder.storage;
    ledgers.storeRevision = Math.max(ledgers.storeRevision, revision);
  }

  /** Rejects unless the store is still this region's, and knows all that the bookie has seen in it. */
  async verify(): Promise<Row<BookieRecord> | undefined> {
    const { row, rollback } = await this.#look();
    if (!(await this.region.isStoreOurs())) throw new Error("the metadata store is no longer this region's");
    if (!rollback) return row;
    this.onRollback(rollback);
    throw rollback;
  }

  /** The first report. A new bookie gets the rack and group that an operator gave to the last one at its address. */
  async enrol(description: Description): Promise<void> {
    const { bookies, bookieOrders, store } = this.region;
    const name = folderOf(this.folder.bookieId);
    const rows = (await bookies.list()).sort((one, other) => other.revision - one.revision);
    const predecessor = rows.find(({ value }) => value.address === description.address);
    const orders = predecessor && !rows.some((row) => row.name === name) && (await bookieOrders.get(predecessor.name));
    if (orders && (orders.value.rack || orders.value.group)) {
      const put = bookieOrders.put(name, { ...orders.value, isDraining: false });
      await commit(store, { guards: [bookieOrders.guard(name, undefined)], puts: [put] });
    }
    let highestId = 0;
    for (const { id, isKept } of this.folder.storage.ledgers.newestFirst()) {
      if (isKept) continue;
      highestId = id;
      break;
    }
    await this.#report(description, highestId);
  }

  /** Called every REPORT_LOOK_MS, once it has enrolled. */
  look(): void {
    if (!this.#last || this.#isReporting) return;
    const { record, appendCount, atMs } = this.#last;
    const { space, journal, ledgers } = this.folder.storage;
    const isUrgent = space.isReadOnly !== record.isReadOnly || ledgers.highestNewId > record.highestLedgerId;
    const hasChanged =
      journal.appendCount !== appendCount ||
      Math.abs(space.freeBytes - record.freeBytes) > FREE_SHARE_WORTH_A_REPORT * space.capacityBytes;
    if (!isUrgent && !(hasChanged && performance.now() - atMs >= REPORT_PAUSE_MS)) return;
    this.#isReporting = true;
    void this.#report(record, ledgers.highestNewId)
      .catch((error: unknown) => {
        this.logger.debug(`cannot report: ${messageOf(error)}`);
      })
      .finally(() => (this.#isReporting = false));
  }

  async #report(description: Description, highestId: number): Promise<void> {
    const { bookies, store } = this.region;
    const { bookieId, storage } = this.folder;
    const row = await this.verify();
    // The folder's next life may have reported since.
    this.stopping.throwIfAborted();
    const { freeBytes, capacityBytes, isReadOnly } = storage.space;
    const { appendCount } = storage.journal;
    const generation = storage.durableGeneration;
    const highestLedgerId = Math.max(highestId, row?.value.highestLedgerId ?? 0);
    const record = { ...description, id: bookieId, freeBytes, capacityBytes, isReadOnly, generation, highestLedgerId };
    const name = folderOf(bookieId);
    const revision = await commit(store, { guards: [bookies.guard(name, row)], puts: [bookies.put(name, record)] });
    if (revision === undefined) return this.#report(description, highestId);
    if (isReadOnly !== (this.#last?.record.isReadOnly ?? false)) {
      const news = isReadOnly ? 'is nearly full: the bookie is read-only' : 'has room again: the bookie is writable';
      this.logger.warn({ freeBytes }, `the disk ${news}`);
    }
    this.#last = { record, appendCount, atMs: performance.now() };
    if (freeBytes === 0 || this.stopping.aborted) return;
    await storage.ledgers.noteReport(storage.index, revision).catch((error: unknown) => {
      if (!this.stopping.aborted) storage.journal.fail(toError(error));
    });
  }

  async #look(): Promise<{ row: Row<BookieRecord> | undefined; rollback?: SetupError }> {
    const { bookies, store } = this.region;
    const { storeRevision, reportRevision } = this.folder.storage.ledgers;
    const key = bookies.key(folderOf(this.folder.bookieId));
    const { items, revision } = await store.page(key, key, 1);
    const row = items[0] && bookies.decode(items[0]);
    if (revision >= storeRevision && (row?.revision ?? 0) >= reportRevision) return { row };
    const rollback = new SetupError(
      'the store holds an older copy of the metadata than this bookie has seen, and nothing was deleted: to go on with ' +
        'it, run "geminga metadata backup FILE" and then "geminga metadata restore FILE --force" (with --dir for a standalone)',
    );
    return { row, rollback };
  }
}
