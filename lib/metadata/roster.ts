import type { BookieOrders } from '../../proto/generated/geminga/BookieOrders.js';
import type { BookieRecord } from '../../proto/generated/geminga/BookieRecord.js';
import type { NodeRecord } from '../../proto/generated/geminga/NodeRecord.js';
import { Mirror } from './mirror.js';
import type { Region } from './region.js';

export const DEFAULT_GROUP = 'default';

/*
 * A bookie's id names one life of one data folder. A life ends when the folder may have lost something without a trace:
 * the next one keeps what could be salvaged, but is bound by none of the old one's promises, and makes none for it.
 */
export const bookieIdOf = (folder: string, life: number): string => (life === 0 ? folder : `${folder}.${life}`);
export const folderOf = (bookieId: string): string =>
  bookieId.includes('.') ? bookieId.slice(0, bookieId.indexOf('.')) : bookieId;
export const lifeOf = (bookieId: string): number => Number(bookieId.slice(folderOf(bookieId).length + 1));

/** The latest life of a data folder, with the operator's orders applied. */
export interface RosterEntry extends BookieRecord {
  readonly isDraining: boolean;
  readonly isListed: boolean;
}

/** Every bookie that the region has had, running or not. */
export class Roster {
  /** By folder. Repair asks for them a dozen times for each ledger. */
  readonly #entries = new Map<string, RosterEntry>();

  private constructor(
    readonly nodes: Mirror<NodeRecord>,
    readonly records: Mirror<BookieRecord>,
    readonly orders: Mirror<BookieOrders>,
  ) {
    for (const mirror of [nodes, records, orders]) mirror.onChange((name) => this.#entries.delete(folderOf(name)));
  }

  static async open(region: Region, signal: AbortSignal): Promise<Roster> {
    const mirrors = await Promise.all([
      Mirror.open(region.nodes('bookie'), signal),
      Mirror.open(region.bookies, signal),
      Mirror.open(region.bookieOrders, signal),
    ]);
    return new Roster(...mirrors);
  }

  /** Its id differs from the one asked for if that life has ended. */
  get(bookieId: string): RosterEntry | undefined {
    const folder = folderOf(bookieId);
    const known = this.#entries.get(folder);
    if (known) return known;
    const record = this.records.get(folder)?.value;
    const entry = record && this.#entryOf(record);
    if (entry) this.#entries.set(folder, entry);
    return entry;
  }

  entries(): RosterEntry[] {
    return this.records.rows().map(({ value }) => this.#entryOf(value));
  }

  onChange(listener: (folder: string) => void, signal: AbortSignal): void {
    for (const mirror of [this.nodes, this.records, this.orders]) {
      const stopListening = mirror.onChange((name) => {
        listener(folderOf(name));
      });
      signal.addEventListener('abort', stopListening);
    }
  }

  #entryOf(record: BookieRecord): RosterEntry {
    const { isDraining = false, rack = '', group = '' } = this.orders.get(folderOf(record.id))?.value ?? {};
    // The new keys come first, which V8 builds ten times as fast.
    return {
      isDraining,
      isListed: this.nodes.get(record.id) !== undefined,
      ...record,
      rack: rack || record.rack,
      group: group || record.group || DEFAULT_GROUP,
    };
  }
}
