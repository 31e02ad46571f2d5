import { randomUUID } from 'node:crypto';
import type { Stats } from 'node:fs';
import { access, constants, mkdir, readdir, rename, rm, rmdir, stat } from 'node:fs/promises';
import path from 'node:path';
import { BulkFile } from '../runtime/bulk-file.js';
import { messageOf, SetupError } from '../runtime/errors.js';
import { syncPath } from '../runtime/files.js';
import { SharedRuns } from '../runtime/shared-runs.js';
import {
  ObjectError,
  type ReadRange,
  type ListedObject,
  type ObjectContent,
  type ObjectStore,
  type PutOptions,
  type Upload,
} from './store.js';

const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException).code;

const PARTIAL = '.partial';

/** A folder as the bucket. An object is written as `<key>.partial`, which counts as an upload, and then renamed. */
export class FolderStore implements ObjectStore {
  readonly #root: string;
  readonly #folderSyncs = new SharedRuns(syncPath);

  constructor(root: string) {
    this.#root = path.resolve(root);
  }

  async check(): Promise<void> {
    try {
      const firstCreated = await mkdir(this.#root, { recursive: true });
      if (firstCreated) await this.#syncUp(this.#root, path.dirname(firstCreated));
      await access(this.#root, constants.R_OK | constants.W_OK);
    } catch (error) {
      throw new SetupError(`cannot use ${this.#root} as the bucket: ${messageOf(error)}`);
    }
  }

  async put(key: string, content: ObjectContent, { overwrite = false }: PutOptions = {}): Promise<void> {
    const file = this.#fileOf(key);
    // A key may be overwritten many times, and no try that was cut off may stand in the next one's way.
    const partial = (overwrite ? `${file}~${randomUUID()}` : file) + PARTIAL;
    const written = await this.#attempt(key, () => this.#create(key, partial));
    try {
      // No rival can come between this and the rename, since it would need the same partial file.
      if (!overwrite && (await this.#unlessGone(key, () => stat(file))))
        throw new ObjectError('taken', key, `it is already in ${this.#root}`);
      await this.#write(key, written, content);
      await this.#attempt(key, async () => {
        await written.handle.sync();
        await rename(partial, file);
        // Any of the folders may be new, and whoever made it may not have synced it yet.
        await this.#syncUp(path.dirname(file), this.#root);
      });
    } catch (error) {
      await rm(partial, { force: true });
      throw error;
    } finally {
      await written.close();
    }
  }

  read(key: string, range?: ReadRange): Promise<Buffer> {
    return this.#attempt(key, async () => {
      const file = await BulkFile.open(this.#fileOf(key), 'r').catch((error: unknown) => {
        throw codeOf(error) === 'ENOENT' ? new ObjectError('missing', key, `it is not in ${this.#root}`) : error;
      });
      try {
        if (!range) return await file.handle.readFile();
        const bytes = range.into ?? Buffer.allocUnsafe(range.sizeBytes);
        if ((await file.read(range.at, bytes)) === bytes.length) return bytes;
        throw new ObjectError('damaged', key, `it ends before byte ${range.at + bytes.length}`);
      } finally {
        await file.close();
      }
    });
  }

  async *list(folder: string, after = ''): AsyncGenerator<ListedObject> {
    for await (const [key, { size }] of this.#files(folder, after, false)) yield { key, sizeBytes: size };
  }

  async *listFolders(folder: string): AsyncGenerator<string> {
    yield* (await this.#keysIn(folder)).filter((key) => key.endsWith('/'));
  }

  async *listUploads(folder: string): AsyncGenerator<Upload> {
    // Not every file system knows when a file was made. The last write is later, which is the safe side.
    for await (const [id, { mtimeMs }] of this.#files(folder, '', true)) {
      yield { key: id.slice(0, -PARTIAL.length).replace(/~[\w-]{36}$/, ''), id, startedAtMs: mtimeMs };
    }
  }

  abortUpload({ id }: Upload): Promise<void> {
    return this.remove(id);
  }

  async remove(key: string): Promise<void> {
    const file = this.#fileOf(key);
    await this.#attempt(key, () => rm(file, { force: true }));
    let folder = path.dirname(file);
    try {
      for (; folder !== this.#root; folder = path.dirname(folder)) await rmdir(folder);
    } catch {
      // The folder is in use, or another removal has taken it.
    }
    await this.#unlessGone(path.relative(this.#root, folder), (left) => this.#folderSyncs.request(left));
  }

  close(): Promise<void> {
    return Promise.resolve();
  }

  #fileOf(key: string): string {
    if (key.split(/[/\\]/).includes('..')) throw new ObjectError('damaged', key, 'its key leads out of the bucket');
    return path.join(this.#root, key);
  }

  async #keysIn(folder: string): Promise<string[]> {
    const entries = await this.#unlessGone(folder, (file) => readdir(file, { withFileTypes: true }));
    return (entries ?? []).map((entry) => folder + entry.name + (entry.isDirectory() ? '/' : '')).sort();
  }

  async *#files(folder: string, after: string, arePartial: boolean): AsyncGenerator<[string, Stats]> {
    for (const key of await this.#keysIn(folder)) {
      if (key.endsWith('/')) {
        if (key > after || after.startsWith(key)) yield* this.#files(key, after, arePartial);
      } else if (key > after && key.endsWith(PARTIAL) === arePartial) {
        const status = await this.#unlessGone(key, (file) => stat(file));
        if (status) yield [key, status];
      }
    }
  }

  async #create(key: string, file: string): Promise<BulkFile> {
    for (let triesLeft = 8; ; triesLeft--) {
      try {
        await mkdir(path.dirname(file), { recursive: true });
        return await BulkFile.open(file, 'wx');
      } catch (error) {
        if (codeOf(error) === 'EEXIST') throw new ObjectError('taken', key, `it is being written in ${this.#root}`);
        // A removal may prune the folders while they are still empty.
        if (codeOf(error) !== 'ENOENT' || triesLeft === 0) throw error;
      }
    }
  }

  async #write(key: string, file: BulkFile, content: ObjectContent): Promise<void> {
    let failure: { readonly error: unknown } | undefined;
    // A failure of the content is not the store's.
    async function* untilFailure(): AsyncGenerator<Buffer> {
      try {
        yield* content;
      } catch (error) {
        failure = { error };
      }
    }
    await this.#attempt(key, () => file.write(0, untilFailure()));
    if (failure) throw failure.error;
  }

  async #syncUp(from: string, top: string): Promise<void> {
    for (let folder = from; folder !== top; folder = path.dirname(folder)) await this.#folderSyncs.request(folder);
    await this.#folderSyncs.request(top);
  }

  #unlessGone<Result>(key: string, operation: (file: string) => Promise<Result>): Promise<Result | undefined> {
    return this.#attempt(key, () =>
      operation(this.#fileOf(key)).catch((error: unknown) => {
        if (codeOf(error) !== 'ENOENT') throw error;
        return undefined;
      }),
    );
  }

  async #attempt<Result>(key: string, operation: () => Promise<Result>): Promise<Result> {
    try {
      return await operation();
    } catch (cause) {
      throw cause instanceof ObjectError ? cause : new ObjectError('unavailable', key, messageOf(cause), { cause });
    }
  }
}
