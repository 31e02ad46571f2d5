import { setMaxListeners } from 'node:events';
import { ClassicLevel } from 'classic-level';
import { messageOf, SetupError } from '../runtime/errors.js';
import { readUint53, writeUint53 } from '../runtime/uint53.js';
import {
  MetadataUnavailableError,
  PAGE_KEYS,
  scanPages,
  type DumpableStore,
  type Follower,
  type Page,
  type Put,
  type Stored,
  type Transaction,
} from './store.js';

// Every value is prefixed by its revision and by whether it is held, which a restart ends.
const HELD_AT = 8;
const VALUE_AT = 9;
const REVISION_KEY = '\0revision';

function wrap(value: Buffer, revision: number, held: boolean): Buffer {
  const bytes = Buffer.concat([Buffer.alloc(VALUE_AT), value]);
  writeUint53(bytes, 0, revision);
  bytes[HELD_AT] = Number(held);
  return bytes;
}

function unwrap(key: string, bytes: Buffer): Stored {
  return { key, value: bytes.subarray(VALUE_AT), revision: readUint53(bytes, 0) };
}

function endOf(prefix: string): string {
  return `${prefix}\u{10ffff}\u{10ffff}`;
}

/** The metadata store of a standalone process. Operations run one at a time, and writes are fsynced. */
export class EmbeddedStore implements DumpableStore {
  readonly #closing = new AbortController();
  readonly closed: AbortSignal = this.#closing.signal;
  readonly #followers = new Map<Follower, string>();
  #queue: Promise<unknown> = Promise.resolve();

  private constructor(
    private readonly database: ClassicLevel<string, Buffer>,
    private revision: number,
  ) {
    setMaxListeners(0, this.closed);
  }

  static async open(folder: string): Promise<EmbeddedStore> {
    const database = new ClassicLevel<string, Buffer>(folder, { valueEncoding: 'buffer' });
    try {
      await database.open();
    } catch (error) {
      const cause = (error as Error).cause as NodeJS.ErrnoException | undefined;
      const reason = cause?.code === 'LEVEL_LOCKED' ? 'another process is using it' : messageOf(cause ?? error);
      throw new SetupError(`cannot open ${folder}: ${reason}`);
    }
    for await (const [key, bytes] of database.iterator()) if (bytes[HELD_AT]) await database.del(key);
    const counter = await database.get(REVISION_KEY);
    return new EmbeddedStore(database, counter ? readUint53(counter, 0) : 0);
  }

  get(key: string): Promise<Stored | undefined> {
    return this.#inTurn(() => Promise.resolve(this.#get(key)));
  }

  page(prefix: string, from: string, limit: number): Promise<Page> {
    return this.#inTurn(async () => {
      const pairs = await this.database.iterator({ gte: from, lte: endOf(prefix), limit }).all();
      return { items: pairs.map(([key, bytes]) => unwrap(key, bytes)), revision: this.revision };
    });
  }

  async *dump(prefix: string): AsyncGenerator<Page> {
    // An iterator reads from a snapshot.
    const { pairs, revision } = await this.#inTurn(() =>
      Promise.resolve({ pairs: this.database.iterator({ gte: prefix, lte: endOf(prefix) }), revision: this.revision }),
    );
    try {
      for (let some; (some = await pairs.nextv(PAGE_KEYS)).length > 0;) {
        yield { items: some.filter(([, bytes]) => !bytes[HELD_AT]).map((pair) => unwrap(...pair)), revision };
      }
    } finally {
      await pairs.close();
    }
  }

  transact(transaction: Transaction): Promise<number | undefined> {
    return this.#inTurn(() => this.#apply(transaction, false));
  }

  async follow(prefix: string, follower: Follower, signal: AbortSignal): Promise<void> {
    // Changes made while the listing is read are held back, and replayed after it.
    const missed: Parameters<Follower['change']>[] = [];
    const recorder: Follower = { reset: () => undefined, change: (...change) => missed.push(change) };
    this.#followers.set(recorder, prefix);
    const { revision } = this;
    const items: Stored[] = [];
    try {
      for await (const page of scanPages(this, prefix)) items.push(...page.items);
    } finally {
      this.#followers.delete(recorder);
    }
    if (signal.aborted) return;
    this.#followers.set(follower, prefix);
    signal.addEventListener('abort', () => this.#followers.delete(follower));
    follower.reset(items, revision);
    for (const change of missed) follower.change(...change);
  }

  async hold(put: Put): Promise<() => Promise<void>> {
    const revision = (await this.#inTurn(() => this.#apply({ puts: [put] }, true))) ?? 0;
    return async () => {
      if (!this.closed.aborted) await this.transact({ guards: [{ key: put.key, revision }], deletes: [put.key] });
    };
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#queue;
    await this.database.close();
  }

  #inTurn<Result>(operation: () => Promise<Result>): Promise<Result> {
    if (this.closed.aborted) return Promise.reject(new MetadataUnavailableError('the metadata store is closed'));
    const result = this.#queue.then(operation);
    this.#queue = result.catch(() => undefined);
    return result;
  }

  #get(key: string): Stored | undefined {
    const bytes = this.database.getSync(key);
    return bytes && unwrap(key, bytes);
  }

  async #apply({ guards = [], puts = [], deletes = [] }: Transaction, held: boolean): Promise<number | undefined> {
    if (guards.some(({ key, revision }) => (this.#get(key)?.revision ?? 0) !== revision)) return undefined;
    const revision = this.revision + 1;
    const batch = this.database.batch().put(REVISION_KEY, wrap(Buffer.alloc(0), revision, false));
    for (const { key, value } of puts) batch.put(key, wrap(value, revision, held));
    for (const key of deletes) batch.del(key);
    await batch.write({ sync: true });
    this.revision = revision;
    for (const [follower, prefix] of this.#followers) {
      for (const { key, value } of puts) if (key.startsWith(prefix)) follower.change(key, value, revision);
      for (const key of deletes) if (key.startsWith(prefix)) follower.change(key, undefined, revision);
    }
    return revision;
  }
}
