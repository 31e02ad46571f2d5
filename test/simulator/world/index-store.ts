import type { KeyRange, SortedStore } from '../../../services/bookie/disk.js';
import { extentKey } from '../../../services/bookie/index-format.js';
import type { Disk } from './disk.js';
import type { Process } from './kernel.js';
import type { Random } from './random.js';

/** Keys are kept as Latin-1 text, which sorts as their bytes do. No value means a deletion. */
type Write = readonly [key: string, value: Buffer | undefined];

const isExtent = (key: string) => key.length === extentKey(0, 0).length;

function apply(rows: Map<string, Buffer>, writes: readonly Write[]): void {
  for (const [key, value] of writes) {
    if (value) rows.set(key, value);
    else rows.delete(key);
  }
}

/** Stands in for LevelDB's files: batches are atomic, and reach the medium in order. */
export class IndexState {
  rows = new Map<string, Buffer>();
  isUnreadable = false;
  readonly #durable = new Map<string, Buffer>();
  #unsynced: (readonly Write[])[] = [];

  write(writes: readonly Write[]): void {
    apply(this.rows, writes);
    this.#unsynced.push(writes);
  }

  sync(): void {
    for (const writes of this.#unsynced.splice(0)) apply(this.#durable, writes);
  }

  losePower(random: Random): void {
    this.#unsynced = this.#unsynced.slice(0, random.between(0, this.#unsynced.length));
    this.sync();
    this.rows = new Map(this.#durable);
  }

  /** Changes or drops a row, as a damaged table file does. */
  damage(key: string, value: Buffer | undefined): void {
    apply(this.rows, [[key, value]]);
    apply(this.#durable, [[key, value]]);
  }

  keysIn({ gte, lte }: KeyRange): string[] {
    const [low, high] = [gte.toString('latin1'), lte.toString('latin1')];
    const keys: string[] = [];
    for (const key of this.rows.keys()) if (key >= low && key <= high) keys.push(key);
    return keys.sort();
  }
}

/** One process's handle on the index. */
export class IndexStore implements SortedStore {
  constructor(
    private readonly disk: Disk,
    private readonly state: IndexState,
    private readonly process: Process,
  ) {}

  get(key: Buffer): Promise<Buffer | undefined> {
    return this.disk.later(this.process, () => this.state.rows.get(key.toString('latin1')));
  }

  /** Sees the rows as they are at this call. */
  iterator(range: KeyRange & { limit?: number }) {
    const { state } = this;
    const keys = state.keysIn(range).slice(0, range.limit);
    const rows = keys.map((key) => [Buffer.from(key, 'latin1'), state.rows.get(key)] as [Buffer, Buffer]);
    const all = () => this.disk.later(this.process, () => rows);
    return {
      all,
      async *[Symbol.asyncIterator]() {
        yield* await all();
      },
    };
  }

  batch() {
    const { disk, state, process } = this;
    const writes: Write[] = [];
    return {
      put: (key: Buffer, value: Buffer) => writes.push([key.toString('latin1'), Buffer.from(value)]),
      del: (key: Buffer) => writes.push([key.toString('latin1'), undefined]),
      async write({ sync }: { sync: boolean }) {
        await disk.change(process, () => {
          if (writes.some(([key, value]) => value && isExtent(key) && state.rows.has(key)))
            disk.world.count('extent moved');
          disk.needRoom(writes.length);
          state.write(writes);
        });
        if (!sync) return;
        await disk.change(process, () => {
          disk.sync(state);
          disk.world.count('index synced');
        });
      },
    };
  }

  close(): Promise<void> {
    return Promise.resolve();
  }
}
