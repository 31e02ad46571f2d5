export interface DiskFile {
  size(): Promise<number>;
  /** Every byte asked for, or an error. `into` is of that size, and is filled in place of a new buffer. */
  read(position: number, sizeBytes: number, into?: Buffer): Promise<Buffer>;
  /** For as long as it may dawdle, it leaves the disk mostly to others. */
  write(position: number, parts: Iterable<Buffer>, mayDawdle?: () => boolean): Promise<void>;
  truncate(sizeBytes: number): Promise<void>;
  sync(): Promise<void>;
  close(): Promise<void>;
}

export interface Folder {
  list(): Promise<string[]>;
  /** Rejects with the code ENOENT if there is no such file. */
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
  readonly mark: Buffer;
  /**
   * Writes from `start` to `end`, then zeros up to `zerosEnd`, and syncs. Only then it writes `mark` over the start of
   * the mark's file, which it does not sync. One at a time. It may write whole pages: the buffer's bytes before `start`,
   * and zeros after `end`.
   */
  commit(side: Side, start: number, end: number, zerosEnd: number, done: (error?: Error) => void): void;
  stop(): Promise<void>;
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
  batch(): {
    put(key: Buffer, value: Buffer): unknown;
    del(key: Buffer): unknown;
    write(options: { sync: boolean }): Promise<void>;
  };
  close(): Promise<void>;
}

export interface Space {
  readonly capacityBytes: number;
  readonly freeBytes: number;
  /** Undefined if the journal shares the device. */
  readonly journalFreeBytes?: number;
}

/** All that a bookie touches outside memory and the network. */
export interface Drive {
  readonly root: Folder;
  readonly journal: Folder;
  readonly entryLogs: Folder;
  /** Keeps any other bookie out, and makes the folders that are missing. Resolves to the way to let go. */
  lock(): Promise<() => Promise<void>>;
  /** A missing index opens as an empty one. */
  openIndex(): Promise<SortedStore>;
  destroyIndex(): Promise<void>;
  /** Once the journal's files exist. */
  startJournal(bufferBytes: number): Promise<JournalDevice>;
  space(): Promise<Space>;
}

/** Stored data is not what was written. */
export class DamageError extends Error {
  override readonly name: string = 'DamageError';
}

/** The index has to be rebuilt from the entry logs. */
export class IndexDamageError extends DamageError {
  override readonly name = 'IndexDamageError';
}

function causesOf(error: unknown): NodeJS.ErrnoException[] {
  return error instanceof Error ? [error, ...causesOf(error.cause)] : [];
}

export function isIndexDamage(error: unknown): boolean {
  return causesOf(error).some(
    (cause) =>
      cause instanceof IndexDamageError ||
      cause.code === 'LEVEL_CORRUPTION' ||
      (cause.code === 'LEVEL_IO_ERROR' && /No such file|Invalid argument/.test(cause.message)),
  );
}

/** Whether the error shows that data is gone, as opposed to out of reach or not yet written. */
export function isDamage(error: unknown): boolean {
  return (
    isIndexDamage(error) ||
    causesOf(error).some(
      (cause) =>
        cause instanceof DamageError || cause.code === 'ENOENT' || (cause.code === 'EIO' && cause.syscall === 'read'),
    )
  );
}

/** For a write that found no room. A sync that found none has failed like any other. */
export function isOutOfSpace(error: unknown): boolean {
  const cause = causesOf(error).at(-1);
  return /no space left|quota exceeded/i.test(cause?.message ?? '') && !cause?.syscall?.endsWith('sync');
}

export async function withFile<Result>(
  opening: Promise<DiskFile>,
  use: (file: DiskFile) => Promise<Result>,
): Promise<Result> {
  const file = await opening;
  return use(file).finally(() => file.close());
}

/** Undefined if the file is missing or cannot be read back. */
export function readWhole(folder: Folder, name: string): Promise<Buffer | undefined> {
  return withFile(folder.open(name), async (file) => file.read(0, await file.size())).catch((error: unknown) => {
    if (!isDamage(error)) throw error;
    return undefined;
  });
}
