import { setMaxListeners } from 'node:events';
import { closeSync, constants, openSync, readFileSync, writeSync } from 'node:fs';
import path from 'node:path';
import { crc32c } from '@node-rs/crc32';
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
// LevelDB drops damaged records without a word. So this key's value is the u32 sum of the checksums of all that is not
// held, and the file has the last revision that was synced, then its checksum.
const REVISION_KEY = '\0revision';
const MARK_FILE = 'synced';

export class DamagedStoreError extends SetupError {
  constructor(folder: string, cause: string) {
    super(
      `the metadata in ${folder} is damaged (${cause}), though the messages are untouched: ` +
        'run "geminga metadata restore FILE --dir DIR", or with no backup "geminga metadata rebuild --dir DIR"',
    );
  }
}

function checksumOf(key: string, bytes: Buffer | undefined): number {
  return !bytes || bytes[HELD_AT] || key === REVISION_KEY ? 0 : crc32c(bytes, crc32c(key));
}

function markOf(revision: number): Buffer {
  const mark = Buffer.alloc(12);
  writeUint53(mark, 0, revision);
  mark.writeUInt32LE(crc32c(mark.subarray(0, 8)), 8);
  return mark;
}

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

/** Also lets go of what the last run held. */
async function verify(
  database: ClassicLevel<string, Buffer>,
  mark: Buffer,
): Promise<{ revision: number; checksum: number }> {
  let checksum = 0;
  const held: string[] = [];
  for await (const [key, bytes] of database.iterator()) {
    checksum = (checksum + checksumOf(key, bytes)) >>> 0;
    if (bytes[HELD_AT]) held.push(key);
  }
  const counter = (await database.get(REVISION_KEY)) ?? wrap(Buffer.alloc(4), 0, false);
  const revision = readUint53(counter, 0);
  // The first stores had no sum.
  if (counter.length > VALUE_AT && counter.readUInt32LE(VALUE_AT) !== checksum)
    throw new Error('records fail their checksum');
  const marked = mark.length === 12 ? readUint53(mark, 0) : 0;
  if (marked > revision && Number.isSafeInteger(marked) && mark.equals(markOf(marked)))
    throw new Error('its last writes are gone');
  for (const key of held) await database.del(key);
  return { revision, checksum };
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
    private checksum: number,
    private readonly markFile: number,
  ) {
    setMaxListeners(0, this.closed);
  }

  static async open(folder: string): Promise<EmbeddedStore> {
    const database = new ClassicLevel<string, Buffer>(folder, { valueEncoding: 'buffer' });
    try {
      await database.open();
    } catch (error) {
      const cause = (error as Error).cause as NodeJS.ErrnoException | undefined;
      // LevelDB has one code for a file that is gone and for one that is out of reach.
      const lacksFile = cause?.code === 'LEVEL_IO_ERROR' && /No such file|Invalid argument/.test(cause.message);
      if (cause?.code === 'LEVEL_CORRUPTION' || lacksFile) throw new DamagedStoreError(folder, cause.message);
      const reason = cause?.code === 'LEVEL_LOCKED' ? 'another process is using it' : messageOf(cause ?? error);
      throw new SetupError(`cannot open ${folder}: ${reason}`);
    }
    const markFile = openSync(path.join(folder, MARK_FILE), constants.O_RDWR | constants.O_CREAT);
    try {
      const { revision, checksum } = await verify(database, readFileSync(markFile));
      return new EmbeddedStore(database, revision, checksum, markFile);
    } catch (error) {
      closeSync(markFile);
      await database.close();
      throw new DamagedStoreError(folder, messageOf(error));
    }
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

  count(prefix: string, from = prefix): Promise<number> {
    return this.#inTurn(async () => (await this.database.keys({ gte: from, lte: endOf(prefix) }).all()).length);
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
      if (!follower.wantsChangesOnly) for await (const page of scanPages(this, prefix)) items.push(...page.items);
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
    const wasOpen = !this.closed.aborted;
    this.#closing.abort();
    await this.#queue;
    if (wasOpen) closeSync(this.markFile);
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
    const changes = new Map<string, Buffer | undefined>(
      puts.map(({ key, value }) => [key, wrap(value, revision, held)]),
    );
    for (const key of deletes) changes.set(key, undefined);
    const batch = this.database.batch();
    let { checksum } = this;
    for (const [key, bytes] of changes) {
      checksum = (checksum - checksumOf(key, this.database.getSync(key)) + checksumOf(key, bytes)) >>> 0;
      if (bytes) batch.put(key, bytes);
      else batch.del(key);
    }
    const counter = wrap(Buffer.alloc(4), revision, false);
    counter.writeUInt32LE(checksum, VALUE_AT);
    await batch.put(REVISION_KEY, counter).write({ sync: true });
    this.revision = revision;
    this.checksum = checksum;
    writeSync(this.markFile, markOf(revision), 0, undefined, 0);
    for (const [follower, prefix] of this.#followers) {
      for (const { key, value } of puts) if (key.startsWith(prefix)) follower.change(key, value, revision);
      for (const key of deletes) if (key.startsWith(prefix)) follower.change(key, undefined, revision);
    }
    return revision;
  }
}
