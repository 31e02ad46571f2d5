import { EventEmitter } from 'node:events';
import { pause } from '../runtime/async.js';
import type { Row, Table } from './table.js';

export type MirrorListener<Value> = (
  name: string,
  row: Row<Value> | undefined,
  previous: Row<Value> | undefined,
) => void;

const DOUBT_POLL_MS = 100;

/** A copy of a table in memory. It may lag, and it keeps its last state through an outage. */
export class Mirror<Value> {
  readonly #rows = new Map<string, Row<Value>>();
  readonly #events = new EventEmitter<{ change: Parameters<MirrorListener<Value>> }>().setMaxListeners(0);
  readonly #doubted = new Set<string>();
  #followedRevision = 0;

  private constructor(
    readonly table: Table<Value>,
    private readonly signal: AbortSignal,
  ) {}

  static async open<Value>(table: Table<Value>, signal: AbortSignal): Promise<Mirror<Value>> {
    const mirror = new Mirror(table, signal);
    await table.store.follow(
      table.prefix,
      {
        reset(items, revision) {
          mirror.#followedRevision = revision;
          const rows = new Map(items.map((stored) => table.decode(stored)).map((row) => [row.name, row]));
          for (const name of new Set([...mirror.#rows.keys(), ...rows.keys()])) {
            mirror.#apply(name, rows.get(name), revision);
          }
        },
        change(key, value, revision) {
          mirror.#followedRevision = revision;
          mirror.#apply(key.slice(table.prefix.length), value && table.decode({ key, value, revision }), revision);
        },
      },
      signal,
    );
    return mirror;
  }

  get(name: string): Row<Value> | undefined {
    return this.#rows.get(name);
  }

  rows(): Row<Value>[] {
    return [...this.#rows.values()];
  }

  /** Reads one key from the store, so that the mirror is no older than this call for it. */
  async refresh(name: string): Promise<Row<Value> | undefined> {
    await this.#read(name);
    return this.#rows.get(name);
  }

  /** Returns the way to stop listening. */
  onChange(listener: MirrorListener<Value>): () => void {
    this.#events.on('change', listener);
    return () => this.#events.off('change', listener);
  }

  /** False if the watch overtook the read, which then counts for nothing. */
  async #read(name: string): Promise<boolean> {
    const key = this.table.key(name);
    const { items, revision } = await this.table.store.page(key, key, 1);
    if (revision < this.#followedRevision) return false;
    const stored = items.find((item) => item.key === key);
    this.#apply(name, stored && this.table.decode(stored), revision);
    return true;
  }

  #apply(name: string, row: Row<Value> | undefined, seenAtRevision: number): void {
    const previous = this.#rows.get(name);
    const isNews = row ? row.revision > (previous?.revision ?? 0) : previous && previous.revision < seenAtRevision;
    if (!isNews) return;
    if (!row && this.table.isHeld && this.table.store.isSettling) {
      if (!this.#doubted.has(name)) void this.#doubt(name);
      return;
    }
    if (row) this.#rows.set(name, row);
    else this.#rows.delete(name);
    this.#events.emit('change', name, row, previous);
  }

  /** An outage ends every lease at once. Whoever is back first must not take the others for dead. */
  async #doubt(name: string): Promise<void> {
    const { store } = this.table;
    this.#doubted.add(name);
    while (this.#doubted.has(name) && !this.signal.aborted && !store.closed.aborted) {
      await pause(DOUBT_POLL_MS, this.signal);
      if (store.isSettling) continue;
      // A read that fails, is overtaken, or is slow enough to count as an outage, decides nothing.
      const isDecided = await this.#read(name).then(
        (isApplied) => isApplied && !store.isSettling,
        () => false,
      );
      if (isDecided) this.#doubted.delete(name);
    }
  }
}
