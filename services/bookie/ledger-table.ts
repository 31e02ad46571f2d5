import { bisect } from '../../lib/runtime/bisect.js';
import { IndexDamageError, type SortedStore } from './disk.js';
import {
  CHECKPOINT_KEY,
  decodeCheckpoint,
  decodeLedger,
  decodeReport,
  encodeReport,
  LEDGER_KEYS,
  ledgerKey,
  REPORT_KEY,
  type Checkpoint,
} from './index-format.js';
import { Ledger } from './ledger.js';

const RECORDS_PER_READ = 4096;

/**
 * Every ledger that the bookie holds or has fenced. One number is the tombstone of all that it has collected: a ledger
 * below that id which it does not know may be one of them, so it is doubted until the metadata shows it open.
 */
export class LedgerTable {
  readonly byId = new Map<number, Ledger>();
  /** The highest seen. A store that is behind it has gone back in time, and lacks live ledgers. */
  storeRevision = 0;
  /** Of the bookie's own record, which no one else writes, so that such a store cannot catch up with it. */
  reportRevision = 0;
  /** Of the ledgers that are new since the start. */
  highestNewId = 0;
  /** In rising order. Those of collected ledgers stay until they are half of it. */
  #ids: number[] = [];
  #collectedBelow = 0;
  #checksum = 0;

  /** Also gives the first journal generation that the index does not cover. */
  static async load(index: SortedStore): Promise<{ ledgers: LedgerTable; generation: number }> {
    const stored = await index.get(CHECKPOINT_KEY);
    if (!stored) throw new IndexDamageError('the index has lost its checkpoint');
    const checkpoint = decodeCheckpoint(stored);
    const ledgers = new LedgerTable();
    ledgers.#collectedBelow = checkpoint.collectedBelow;
    ledgers.storeRevision = checkpoint.storeRevision;
    const report = await index.get(REPORT_KEY);
    ledgers.reportRevision = report ? decodeReport(report) : 0;
    const readFrom = (gte: Buffer): Promise<[Buffer, Buffer][]> =>
      index.iterator({ ...LEDGER_KEYS, gte, limit: RECORDS_PER_READ }).all();
    for (let rows = await readFrom(LEDGER_KEYS.gte); rows.length > 0;) {
      for (const [key, value] of rows) {
        const ledger = decodeLedger(key, value);
        ledgers.byId.set(ledger.id, ledger);
        ledgers.#ids.push(ledger.id);
        ledgers.#checksum = (ledgers.#checksum + ledger.recordChecksum) >>> 0;
      }
      rows = rows.length < RECORDS_PER_READ ? [] : await readFrom(ledgerKey((ledgers.#ids.at(-1) ?? 0) + 1));
    }
    if (ledgers.#checksum !== checkpoint.ledgersChecksum)
      throw new IndexDamageError('the index has lost ledger records');
    return { ledgers, generation: checkpoint.generation };
  }

  async noteReport(index: SortedStore, revision: number): Promise<void> {
    this.reportRevision = revision;
    const batch = index.batch();
    batch.put(REPORT_KEY, encodeReport(revision));
    await batch.write({ sync: true });
  }

  /** False once it has been collected, even if a namesake has come since. */
  has(ledger: Ledger): boolean {
    return this.byId.get(ledger.id) === ledger;
  }

  /** By rising id. The table may change meanwhile. */
  *after(ledgerId: number): Generator<Ledger> {
    for (let place = this.#placeAfter(ledgerId), id; (id = this.#ids[place]) !== undefined;) {
      const ledger = this.byId.get(id);
      if (ledger) yield ledger;
      place = this.#ids[place] === id ? place + 1 : this.#placeAfter(id);
    }
  }

  /** By falling id. The table must not change meanwhile. */
  *newestFirst(): Generator<Ledger> {
    for (let place = this.#ids.length - 1; place >= 0; place--) {
      const ledger = this.byId.get(this.#ids[place] ?? -1);
      if (ledger) yield ledger;
    }
  }

  /** The id at this share of the way through them, or -1. */
  idAt(share: number): number {
    return this.#ids[Math.floor(share * this.#ids.length)] ?? -1;
  }

  ensure(ledgerId: number): Ledger {
    let ledger = this.byId.get(ledgerId);
    if (ledger) return ledger;
    this.byId.set(ledgerId, (ledger = new Ledger(ledgerId, ledgerId < this.#collectedBelow)));
    const place = this.#placeAfter(ledgerId);
    if (this.#ids[place - 1] !== ledgerId) this.#ids.splice(place, 0, ledgerId);
    this.highestNewId = Math.max(this.highestNewId, ledgerId);
    return ledger;
  }

  remove(ledger: Ledger): void {
    this.byId.delete(ledger.id);
    if (this.#ids.length > 2 * this.byId.size) this.#ids = this.#ids.filter((id) => this.byId.has(id));
    this.#collectedBelow = Math.max(this.#collectedBelow, ledger.id + 1);
    this.noteRecord(ledger, 0);
  }

  /** The next checkpoint stores the ledger's record with this checksum. */
  noteRecord(ledger: Ledger, checksum: number): void {
    this.#checksum = (this.#checksum - ledger.recordChecksum + checksum) >>> 0;
    ledger.recordChecksum = checksum;
  }

  checkpointAt(generation: number): Checkpoint {
    const { storeRevision } = this;
    return { generation, collectedBelow: this.#collectedBelow, ledgersChecksum: this.#checksum, storeRevision };
  }

  #placeAfter(ledgerId: number): number {
    const ids = this.#ids;
    return bisect(ids.length, (place) => (ids[place] ?? Infinity) > ledgerId);
  }
}
