import { backoffMs, pause } from '../runtime/async.js';

export interface Stored<Value = Buffer> {
  readonly key: string;
  readonly value: Value;
  /** The store's revision at the key's last change. */
  readonly revision: number;
}

export interface Page {
  readonly items: Stored[];
  /** The store's revision when the page was read. */
  readonly revision: number;
}

/** Holds if the key's last change was at this revision. Revision 0 means that the key does not exist. */
export interface Guard {
  readonly key: string;
  readonly revision: number;
}

export interface Put {
  readonly key: string;
  readonly value: Buffer;
}

export interface Transaction {
  readonly guards?: readonly Guard[];
  readonly puts?: readonly Put[];
  readonly deletes?: readonly string[];
}

export interface Follower {
  /** Then nothing is listed, and a `reset` says only that changes up to its revision may have been missed. */
  readonly wantsChangesOnly?: boolean;
  /** Everything under the prefix: first, and again after any break. */
  reset(items: Stored[], revision: number): void;
  /** No value means that the key was deleted. */
  change(key: string, value: Buffer | undefined, revision: number): void;
}

/** The store could not be reached. A write may or may not have been applied. */
export class MetadataUnavailableError extends Error {
  override readonly name = 'MetadataUnavailableError';
}

/** A linearizable key-value store: etcd, or the embedded one. */
export interface MetadataStore {
  /** Aborts when the store is closed. */
  readonly closed: AbortSignal;
  /** True during an outage and just after it, when a held key may be missing though its holder lives. */
  readonly isSettling?: boolean;
  get(key: string): Promise<Stored | undefined>;
  /** Up to `limit` keys under the prefix, in order, from `from` on. */
  page(prefix: string, from: string, limit: number): Promise<Page>;
  /** For `scanPages`, in a store where a `page` costs as much as all the keys after it. */
  scan?(prefix: string, from: string): AsyncGenerator<Page>;
  /** Of the keys under the prefix, from `from` on. */
  count(prefix: string, from?: string): Promise<number>;
  /** One attempt. Resolves to the new revision, or to undefined if a guard failed. Most callers want `commit`. */
  transact(transaction: Transaction): Promise<number | undefined>;
  /** Resolves after the first `reset`, and goes on through outages until the signal aborts. */
  follow(prefix: string, follower: Follower, signal: AbortSignal): Promise<void>;
  /** Keeps the key in the store while this process lives and can reach it. Resolves to the way to let go. */
  hold(put: Put): Promise<() => Promise<void>>;
  close(): Promise<void>;
}

export interface DumpableStore extends MetadataStore {
  /** Every key under the prefix that is not held, all as of one revision. */
  dump(prefix: string): AsyncGenerator<Page>;
}

export const PAGE_KEYS = 1000;

/** Pages through a prefix, from one of its keys on. Each page is a snapshot, but the whole is not. Any may be short. */
export async function* scanPages(store: MetadataStore, prefix: string, start = prefix): AsyncGenerator<Page> {
  if (store.scan) {
    yield* store.scan(prefix, start);
    return;
  }
  for (let from = start; ;) {
    const page = await store.page(prefix, from, PAGE_KEYS);
    yield page;
    const last = page.items[PAGE_KEYS - 1];
    if (!last) return;
    from = `${last.key}\0`;
  }
}

/** Repeats an operation that is safe to repeat for as long as the store is unreachable, or until the signal aborts. */
export async function outwaitOutage<Result>(signal: AbortSignal, operation: () => Promise<Result>): Promise<Result> {
  for (let failures = 0; ; failures++) {
    try {
      return await operation();
    } catch (error) {
      if (!(error instanceof MetadataUnavailableError) || signal.aborted) throw error;
      await pause(backoffMs(failures, 1000), signal);
    }
  }
}

const COMMIT_PATIENCE_MS = 10_000;

/**
 * Like `transact`, but settles an attempt whose reply was lost. A guard must cover something that the transaction
 * writes, and its first put must be a value that no rival would write, unless either may count as the winner.
 * Throws MetadataUnavailableError if the signal aborts first; with no signal, after ten seconds.
 */
export async function commit(
  store: MetadataStore,
  transaction: Transaction,
  signal?: AbortSignal,
): Promise<number | undefined> {
  const deadlineMs = performance.now() + COMMIT_PATIENCE_MS;
  for (let failures = 0; ; failures++) {
    try {
      const revision = await store.transact(transaction);
      return revision === undefined && failures > 0 ? await revisionIfApplied(store, transaction) : revision;
    } catch (error) {
      const outOfPatience = signal ? signal.aborted : performance.now() > deadlineMs;
      if (!(error instanceof MetadataUnavailableError) || outOfPatience || store.closed.aborted) throw error;
      await pause(backoffMs(failures, 1000), signal);
    }
  }
}

async function revisionIfApplied(store: MetadataStore, transaction: Transaction): Promise<number | undefined> {
  const [put] = transaction.puts ?? [];
  if (!put) {
    const [deleted = ''] = transaction.deletes ?? [];
    const { items, revision } = await store.page(deleted, deleted, 1);
    return items[0]?.key === deleted ? undefined : revision;
  }
  const stored = await store.get(put.key);
  const unchanged = transaction.guards?.some(({ key, revision }) => key === put.key && revision === stored?.revision);
  return stored?.value.equals(put.value) && !unchanged ? stored.revision : undefined;
}
