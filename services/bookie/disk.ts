import { open, readdir, rm, type FileHandle } from 'node:fs/promises';
import path from 'node:path';
import { syncPath } from '../../lib/runtime/files.js';

export interface DiskFile {
  size(): Promise<number>;
  /** Every byte asked for, or an error. */
  read(position: number, sizeBytes: number): Promise<Buffer>;
  write(position: number, parts: Buffer[]): Promise<void>;
  truncate(sizeBytes: number): Promise<void>;
  sync(): Promise<void>;
  close(): Promise<void>;
}

export interface Folder {
  list(): Promise<string[]>;
  open(name: string): Promise<DiskFile>;
  /** An empty file whose name is durable. It replaces any namesake. */
  create(name: string): Promise<DiskFile>;
  remove(name: string): Promise<void>;
}

export type Side = 0 | 1;
export type Pair<Value> = readonly [Value, Value];

/** Writes the two journal files from two buffers, in which a byte has the same offset as in its file. */
export interface JournalDevice {
  readonly buffers: Pair<Buffer>;
  /** Writes from `start` to `end`, then zeros up to `zerosEnd`, and syncs. One at a time. */
  commit(side: Side, start: number, end: number, zerosEnd: number, done: (error?: Error) => void): void;
}

export interface KeyRange {
  readonly gte: Buffer;
  readonly lte: Buffer;
}

/** The part of LevelDB that the index uses. */
export interface SortedStore {
  get(key: Buffer): Promise<Buffer | undefined>;
  iterator(range: KeyRange & { limit?: number }): AsyncIterable<[Buffer, Buffer]> & {
    all(): Promise<[Buffer, Buffer][]>;
  };
  clear(range: KeyRange): Promise<void>;
  batch(): {
    put(key: Buffer, value: Buffer): unknown;
    del(key: Buffer): unknown;
    write(options: { sync: boolean }): Promise<void>;
  };
}

/** All that storage touches outside memory. */
export interface Disk {
  readonly journal: Folder;
  readonly journalDevice: JournalDevice;
  readonly entryLogs: Folder;
  readonly index: SortedStore;
}

/** Stored data is not what was written. */
export class DamageError extends Error {
  override readonly name = 'DamageError';
}

function realFile(handle: FileHandle, name: string): DiskFile {
  return {
    size: async () => (await handle.stat()).size,
    async read(position, sizeBytes): Promise<Buffer> {
      const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(sizeBytes), 0, sizeBytes, position);
      if (bytesRead < sizeBytes) throw new DamageError(`${name} ends before byte ${position + sizeBytes}`);
      return buffer;
    },
    async write(position, parts): Promise<void> {
      const { bytesWritten } = await handle.writev(parts, position);
      const sizeBytes = parts.reduce((sum, part) => sum + part.length, 0);
      if (bytesWritten < sizeBytes)
        throw new Error(`${name} took ${bytesWritten} of ${sizeBytes} bytes: is the disk full?`);
    },
    truncate: (sizeBytes) => handle.truncate(sizeBytes),
    sync: () => handle.datasync(),
    close: () => handle.close(),
  };
}

export function realFolder(folder: string): Folder {
  return {
    list: () => readdir(folder),
    open: async (name) => realFile(await open(path.join(folder, name), 'r+'), name),
    async create(name): Promise<DiskFile> {
      const file = realFile(await open(path.join(folder, name), 'w+'), name);
      await syncPath(folder);
      return file;
    },
    remove: (name) => rm(path.join(folder, name), { force: true }),
  };
}
