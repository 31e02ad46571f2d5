import { commit, type MetadataStore, type Put, type Stored } from './store.js';

/** etcd takes 128 operations and 1.5 MiB in one transaction. */
const OPERATIONS_MAX = 100;
const BYTES_MAX = 512 << 10;

export class GuardFailedError extends Error {
  override readonly name = 'GuardFailedError';
}

/**
 * Any number of writes that are safe to repeat, applied in order, a transaction's worth at a time. Each transaction
 * writes the guard's key again, so that an attempt which reaches the store late cannot undo those that followed it.
 */
export class Batch {
  /** No value means a deletion. A transaction may not name a key twice. */
  readonly #writes = new Map<string, Buffer | undefined>();
  #bytes = 0;
  /** The guard's revision after the last transaction. Once one has failed, so do all that follow. */
  #revision: Promise<number>;

  /** The guard's value must be one that no rival would write. */
  constructor(
    private readonly store: MetadataStore,
    private readonly guard: Stored,
  ) {
    this.#revision = Promise.resolve(guard.revision);
  }

  put({ key, value }: Put): Promise<void> {
    return this.#add(key, value);
  }

  delete(key: string): Promise<void> {
    return this.#add(key, undefined);
  }

  /** Resolves to the guard's revision, once everything so far is written. */
  flush(): Promise<number> {
    const writes = [...this.#writes];
    this.#writes.clear();
    this.#bytes = 0;
    if (writes.length > 0) this.#revision = this.#revision.then((revision) => this.#commit(writes, revision));
    return this.#revision;
  }

  async #commit(writes: [string, Buffer | undefined][], guardRevision: number): Promise<number> {
    const { guard } = this;
    const revision = await commit(this.store, {
      guards: [{ key: guard.key, revision: guardRevision }],
      puts: [
        { key: guard.key, value: guard.value },
        ...writes.flatMap(([key, value]) => (value ? [{ key, value }] : [])),
      ],
      deletes: writes.flatMap(([key, value]) => (value ? [] : [key])),
    });
    if (revision === undefined) throw new GuardFailedError(`${guard.key} was changed by another process`);
    return revision;
  }

  async #add(key: string, value: Buffer | undefined): Promise<void> {
    const bytes = key.length + (value?.length ?? 0);
    const flushing = this.#writes.size === OPERATIONS_MAX || this.#bytes + bytes > BYTES_MAX ? this.flush() : undefined;
    this.#writes.set(key, value);
    this.#bytes += bytes;
    await flushing;
  }
}
