import { LRUCache } from 'lru-cache';
import { countRemoved, gapsFromRecords } from '../../lib/log/gaps.js';
import { isRequestOpen } from '../../lib/metadata/offload-progress.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { TableFeed } from '../../lib/metadata/table-feed.js';
import type { Row, Table } from '../../lib/metadata/table.js';
import type { ArchiveRoot } from '../../proto/generated/geminga/ArchiveRoot.js';

const CACHED_MAX = 10_000;

type Listener = (origin: number, root: ArchiveRoot, wasPending: boolean) => void;

export function isPruneDue({ gaps, prunedEntries }: ArchiveRoot): boolean {
  return countRemoved(gapsFromRecords(gaps)) > prunedEntries;
}

/** The archives' roots that call for work, and those that were used lately. Any may lag. */
export class Roots {
  readonly #pending = new Map<number, Row<ArchiveRoot>>();
  readonly #cached = new LRUCache<number, Row<ArchiveRoot>>({ max: CACHED_MAX });
  readonly #listeners: Listener[] = [];
  readonly #feed: TableFeed<ArchiveRoot>;

  constructor(
    readonly table: Table<ArchiveRoot>,
    stopping: AbortSignal,
  ) {
    const forget = (): void => {
      this.#pending.clear();
      this.#cached.clear();
    };
    this.#feed = new TableFeed(table, { forget, note: this.#note.bind(this) }, stopping);
  }

  /** For once all who follow it have said so. */
  start(): Promise<void> {
    return this.#feed.start();
  }

  /** Tells of every root with an open request or a prune due, and of each change to one. */
  follow(listener: Listener): void {
    this.#listeners.push(listener);
  }

  /** Only if it has an open request or a prune due. */
  pending(origin: number): Row<ArchiveRoot> | undefined {
    return this.#pending.get(origin);
  }

  cached(origin: number): ArchiveRoot | undefined {
    return this.#cached.get(origin)?.value;
  }

  async latest(origin: number): Promise<ArchiveRoot | undefined> {
    const { row, isTold } = await this.#feed.read(stampName(origin));
    if (row && isTold && !this.#cached.has(origin)) this.#cached.set(origin, row);
    return row?.value;
  }

  #note(name: string, row: Row<ArchiveRoot> | undefined): void {
    const origin = Number(name);
    const known = this.#pending.get(origin) ?? this.#cached.peek(origin);
    if (row && known && row.revision <= known.revision) return;
    if (!row) this.#cached.delete(origin);
    // A scan evicts nothing that a reader uses.
    else if (this.#cached.has(origin) || this.#cached.size < CACHED_MAX) this.#cached.set(origin, row);
    if (!row || !(isRequestOpen(row.value) || isPruneDue(row.value))) {
      this.#pending.delete(origin);
      return;
    }
    const wasPending = this.#pending.has(origin);
    this.#pending.set(origin, row);
    for (const listener of this.#listeners) listener(origin, row.value, wasPending);
  }
}
