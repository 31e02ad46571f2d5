import { commit, type Guard, type MetadataStore, type Put } from './store.js';

/** etcd takes 128 operations and 1.5 MiB in one transaction. */
const OPERATIONS_MAX = 100;
const BYTES_MAX = 512 << 10;

export class GuardFailedError extends Error {
  override readonly name = 'GuardFailedError';
}

/** Any number of writes that are safe to repeat, applied in order, a transaction's worth at a time. */
export class Batch {
  /** No value means a deletion. A transaction may not name a key twice. */
  readonly #writes = new Map<string, Buffer | undefined>();
  #bytes = 0;

  constructor(
    private readonly store: MetadataStore,
    private readonly guard: Guard,
  ) {}

  put({ key, value }: Put): Promise<void> {
    return this.#add(key, value);
  }

  delete(key: string): Promise<void> {
    return this.#add(key, undefined);
  }

  async flush(): Promise<void> {
    const writes = [...this.#writes];
    this.#writes.clear();
    this.#bytes = 0;
    if (writes.length === 0) return;
    const revision = await commit(this.store, {
      guards: [this.guard],
      puts: writes.flatMap(([key, value]) => (value ? [{ key, value }] : [])),
      deletes: writes.flatMap(([key, value]) => (value ? [] : [key])),
    });
    if (revision === undefined) throw new GuardFailedError(`${this.guard.key} was changed by another process`);
  }

  async #add(key: string, value: Buffer | undefined): Promise<void> {
    const bytes = key.length + (value?.length ?? 0);
    if (this.#writes.size === OPERATIONS_MAX || this.#bytes + bytes > BYTES_MAX) await this.flush();
    this.#writes.set(key, value);
    this.#bytes += bytes;
  }
}
