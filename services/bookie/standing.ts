import type { Logger } from 'pino';
import type { Region } from '../../lib/metadata/region.js';
import { folderOf } from '../../lib/metadata/roster.js';
import { commit } from '../../lib/metadata/store.js';
import type { Row } from '../../lib/metadata/table.js';
import { messageOf, SetupError } from '../../lib/runtime/errors.js';
import type { BookieRecord } from '../../proto/generated/geminga/BookieRecord.js';
import type { OpenFolder } from './data-folder.js';

const TICKS_BETWEEN_REPORTS = 10;
/** Less of a change in free space would not alter where ledgers go. */
const FREE_SHARE_WORTH_A_REPORT = 0.01;

type Description = Pick<BookieRecord, 'address' | 'zone' | 'rack' | 'group'>;

/** The bookie's own record in the metadata, which also shows whether the store has gone back in time. */
export class Standing {
  #last: { readonly record: BookieRecord; readonly appendCount: number } | undefined;
  #ticksSinceReport = 0;
  #isReporting = false;

  constructor(
    private readonly region: Region,
    private readonly folder: OpenFolder,
    private readonly logger: Logger,
    private readonly onRollback: (error: Error) => void,
    private readonly stopping: AbortSignal,
  ) {}

  /** Like `verify`, for a start, which a store that has gone back refuses like any other mistake in the set-up. */
  async refuseRollback(): Promise<void> {
    const { rollback } = await this.#look();
    if (rollback) throw rollback;
  }

  noteRevision(revision: number): void {
    const { ledgers } = this.folder.storage;
    if (revision > ledgers.witness.storeRevision) ledgers.witness = { ...ledgers.witness, storeRevision: revision };
  }

  /** Rejects unless the store is still this region's, and knows all that the bookie has seen in it. */
  async verify(): Promise<Row<BookieRecord> | undefined> {
    const { row, rollback } = await this.#look();
    if (!(await this.region.isStoreOurs())) throw new Error("the metadata store is no longer this region's");
    if (!rollback) return row;
    this.onRollback(rollback);
    throw rollback;
  }

  async report(description: Description): Promise<void> {
    const { bookies, store } = this.region;
    const { bookieId, storage } = this.folder;
    const row = await this.verify();
    // The folder's next life may have reported since.
    this.stopping.throwIfAborted();
    const { freeBytes, capacityBytes, isReadOnly } = storage.space;
    const { appendCount } = storage.journal;
    const generation = storage.durableGeneration;
    const record = { ...description, id: bookieId, freeBytes, capacityBytes, isReadOnly, generation };
    const name = folderOf(bookieId);
    const revision = await commit(store, { guards: [bookies.guard(name, row)], puts: [bookies.put(name, record)] });
    if (revision === undefined) return this.report(description);
    storage.ledgers.witness = { ...storage.ledgers.witness, reportRevision: revision };
    if (isReadOnly !== (this.#last?.record.isReadOnly ?? false)) {
      const news = isReadOnly ? 'is nearly full: the bookie is read-only' : 'has room again: the bookie is writable';
      this.logger.warn({ freeBytes }, `the disk ${news}`);
    }
    this.#last = { record, appendCount };
  }

  /** Called every TICK_MS, once it has reported. */
  tick(): void {
    if (!this.#last || this.#isReporting) return;
    const { record, appendCount } = this.#last;
    const { space, journal } = this.folder.storage;
    const hasChanged =
      journal.appendCount !== appendCount ||
      Math.abs(space.freeBytes - record.freeBytes) > FREE_SHARE_WORTH_A_REPORT * space.capacityBytes;
    const isDue = ++this.#ticksSinceReport >= TICKS_BETWEEN_REPORTS && hasChanged;
    if (!isDue && space.isReadOnly === record.isReadOnly) return;
    this.#ticksSinceReport = 0;
    this.#isReporting = true;
    void this.report(record)
      .catch((error: unknown) => {
        this.logger.debug(`cannot report: ${messageOf(error)}`);
      })
      .finally(() => (this.#isReporting = false));
  }

  async #look(): Promise<{ row: Row<BookieRecord> | undefined; rollback?: SetupError }> {
    const { bookies, store } = this.region;
    const { storeRevision, reportRevision } = this.folder.storage.ledgers.witness;
    const key = bookies.key(folderOf(this.folder.bookieId));
    const { items, revision } = await store.page(key, key, 1);
    const row = items[0] && bookies.decode(items[0]);
    if (revision >= storeRevision && (row?.revision ?? 0) >= reportRevision) return { row };
    const rollback = new SetupError(
      'the store holds an older copy of the metadata than this bookie has seen, and nothing was deleted: ' +
        'to go on with it, run "geminga metadata backup" and then "geminga metadata restore --force"',
    );
    return { row, rollback };
  }
}
