import type { ArchivedLife } from '../../proto/generated/geminga/ArchivedLife.js';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import type { NodeRecord } from '../../proto/generated/geminga/NodeRecord.js';
import type { RestoreNote } from '../../proto/generated/geminga/RestoreNote.js';
import type { RestoreRecord } from '../../proto/generated/geminga/RestoreRecord.js';
import type { TopicRecord } from '../../proto/generated/geminga/TopicRecord.js';
import { records } from '../../proto/records.js';
import { pause } from '../runtime/async.js';
import { Batch, GuardFailedError } from './batch.js';
import { regionPrefix, type Region } from './region.js';
import { stampName } from './stamps.js';
import { commit, outwaitOutage, type MetadataStore } from './store.js';
import { Table, type Row } from './table.js';

export const RESTORE_POLL_MS = 200;
export const AWAITING_OFFLOADER =
  'an offloader to read the bucket; if the region has never had one, run "geminga metadata proceed bucket"';

/**
 * The keys of a restore. The command writes the backup, an offloader then surveys the bucket, and last a broker
 * reconciles the records with that survey and with the bookies.
 */
export class Restoration {
  readonly prefix: string;
  /** One row, with an empty name, until the restore is over. */
  readonly state: Table<RestoreRecord>;
  /** The backup's ledger records. In their usual place, repair would act on ensembles that have changed since. */
  readonly oldLedgers: Table<LedgerRecord>;
  /** By `stampName(origin)`. */
  readonly archivedLives: Table<ArchivedLife>;
  /** Those of the store that the backup replaced: one to a row, by `stampName` of its own origin. */
  readonly resumptions: Table<TopicRecord>;
  /** The offloaders that are ready to survey, and the brokers that are ready to reconcile. */
  readonly workers: Table<NodeRecord>;
  /** By subject. They stay until the next restore. */
  readonly notes: Table<RestoreNote>;
  readonly #store: MetadataStore;

  constructor({ store, name }: Pick<Region, 'store' | 'name'>) {
    const prefix = (this.prefix = `${regionPrefix(name)}restore/`);
    this.#store = store;
    this.state = new Table(store, `${prefix}state`, records.RestoreRecord);
    this.oldLedgers = new Table(store, `${prefix}ledgers/`, records.LedgerRecord);
    this.archivedLives = new Table(store, `${prefix}lives/`, records.ArchivedLife);
    this.resumptions = new Table(store, `${prefix}resumptions/`, records.TopicRecord);
    this.workers = new Table(store, `${prefix}workers/`, records.NodeRecord);
    this.notes = new Table(store, `${prefix}notes/`, records.RestoreNote);
  }

  /** Throws GuardFailedError if the row is no longer the latest. */
  async update(row: Row<RestoreRecord>, changes: Partial<RestoreRecord>): Promise<Row<RestoreRecord>> {
    const value = { ...row.value, ...changes };
    const revision = await commit(this.#store, { guards: [row], puts: [this.state.put('', value)] });
    if (revision === undefined) throw new GuardFailedError('the state of the restore was changed by another process');
    return { ...row, value, revision };
  }

  /** Whether a worker that is still running has the job. */
  async isTaken({ value: { worker } }: Row<RestoreRecord>): Promise<boolean> {
    return worker !== '' && (await this.workers.get(worker)) !== undefined;
  }

  /** For the worker that the row names. Its writes fail once anyone else has changed the row. */
  batch({ value, revision }: Row<RestoreRecord>): Batch {
    return new Batch(this.#store, { ...this.state.put('', value), revision });
  }

  async untilOver(signal: AbortSignal): Promise<void> {
    const stopped = AbortSignal.any([signal, this.#store.closed]);
    while (await outwaitOutage(stopped, () => this.state.get(''))) {
      await pause(RESTORE_POLL_MS, stopped);
      stopped.throwIfAborted();
    }
  }
}

/**
 * Lets the running bookies collect a ledger that they have kept since a restore, by giving it a record and deleting
 * that. False if the ledger has a record, and so is in use.
 */
export async function releaseLedger({ store, ledgers }: Region, ledgerId: number): Promise<boolean> {
  const name = stampName(ledgerId);
  const put = ledgers.put(name, { state: 'closed', lastEntry: -1, fragments: [{ firstEntry: 0, ensemble: [] }] });
  const found = await store.get(put.key);
  // A release that was cut short has left its own record.
  if (found && !found.value.equals(put.value)) return false;
  const revision = await commit(store, { guards: [ledgers.guard(name, found)], puts: [put] });
  if (revision === undefined) return false;
  return (await commit(store, { guards: [ledgers.guard(name, { revision })], deletes: [put.key] })) !== undefined;
}
