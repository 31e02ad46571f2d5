import { backoffMs, pause } from '../runtime/async.js';
import { scanPages, type Stored } from './store.js';
import type { Row, Table } from './table.js';

export interface FeedListener<Value> {
  /** Changes have been missed. Every row that there still is will be told again. */
  forget(): void;
  /** A row may be told twice, or an old state after a newer, but the last word on it is the truth. */
  note(name: string, row: Row<Value> | undefined, stored: Stored | undefined): void;
}

/** For a table that is too large to mirror. It keeps nothing: it tells each change, and meanwhile every row, by pages. */
export class TableFeed<Value> {
  /** The keys that the watch has told of while a page is on its way. The page may be older. */
  #overtaken: Set<string> | undefined;
  #followedRevision = 0;
  #isScanWanted = false;
  #isScanning = false;

  constructor(
    readonly table: Table<Value>,
    private readonly listener: FeedListener<Value>,
    private readonly signal: AbortSignal,
  ) {}

  /** Resolves once the watch stands, before any row is read. */
  start(): Promise<void> {
    const { store, prefix } = this.table;
    return store.follow(
      prefix,
      {
        wantsChangesOnly: true,
        reset: (_none, revision) => {
          this.#followedRevision = revision;
          this.#overtaken = undefined;
          this.listener.forget();
          this.rescan();
        },
        change: (key, value, revision) => {
          this.#followedRevision = revision;
          this.#overtaken?.add(key);
          this.#tell(key, value && { key, value, revision });
        },
      },
      this.signal,
    );
  }

  /** Has every row told again, after any scan that is under way. */
  rescan(): void {
    this.#isScanWanted = true;
    if (!this.#isScanning) void this.#keepScanning();
  }

  /** The row as the store has it now. `isTold` is false if the watch has overtaken the read, and may know better. */
  async read(name: string): Promise<{ row: Row<Value> | undefined; isTold: boolean }> {
    const key = this.table.key(name);
    const { items, revision } = await this.table.store.page(key, key, 1);
    const stored = items.find((item) => item.key === key);
    const isTold = revision >= this.#followedRevision;
    return { row: isTold ? this.#tell(key, stored) : stored && this.table.decode(stored), isTold };
  }

  #tell(key: string, stored: Stored | undefined): Row<Value> | undefined {
    const row = stored && this.table.decode(stored);
    this.listener.note(key.slice(this.table.prefix.length), row, stored);
    return row;
  }

  async #keepScanning(): Promise<void> {
    const { signal, table } = this;
    this.#isScanning = true;
    for (let failures = 0; this.#isScanWanted && !signal.aborted && !table.store.closed.aborted;) {
      this.#isScanWanted = false;
      try {
        await this.#scan();
      } catch {
        // The store's own watches and calls report an outage.
        this.#isScanWanted = true;
        await pause(backoffMs(failures++), signal);
      }
    }
    this.#overtaken = undefined;
    this.#isScanning = false;
  }

  /** It is cut short by a stop, or by a break of the watch. */
  async #scan(): Promise<void> {
    const overtaken = (this.#overtaken = new Set<string>());
    for await (const { items } of scanPages(this.table.store, this.table.prefix)) {
      if (this.#overtaken !== overtaken || this.signal.aborted) return;
      for (const stored of items) if (!overtaken.has(stored.key)) this.#tell(stored.key, stored);
      overtaken.clear();
    }
  }
}
