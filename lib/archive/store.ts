export class ObjectError extends Error {
  override readonly name = 'ObjectError';
  constructor(
    /** `unsupported` is a later format, or a request that the server lacks. Only `unavailable` may pass by itself. */
    readonly code: 'missing' | 'damaged' | 'taken' | 'unsupported' | 'unavailable',
    readonly key: string,
    readonly detail: string,
    options?: ErrorOptions,
  ) {
    super(`object ${key} is ${code}: ${detail}`, options);
  }
}

/** It is in a class such as Glacier. Nothing is lost, but only a person can make it readable. */
export class ArchivedObjectError extends ObjectError {
  constructor(key: string, detail: string) {
    super('unavailable', key, detail);
  }
}

export function isDamage(error: unknown): error is ObjectError {
  return error instanceof ObjectError && (error.code === 'missing' || error.code === 'damaged');
}

export interface ByteRange {
  readonly at: number;
  readonly sizeBytes: number;
}

export interface ReadRange extends ByteRange {
  /** Of the range's size, to be filled in place of a new buffer. */
  readonly into?: Buffer | undefined;
}

export interface ListedObject {
  readonly key: string;
  readonly sizeBytes: number;
}

/** A put that is under way, or that a crash cut off. It takes room, and is no object. */
export interface Upload {
  readonly key: string;
  readonly id: string;
  /** By the store's clock. */
  readonly startedAtMs: number;
}

export interface PutOptions {
  /** Replaces the object at one stroke, if there is one. */
  readonly overwrite?: boolean;
}

/** A store is done with each buffer before it asks for the next, so the same memory may carry them all. */
export type ObjectContent = AsyncIterable<Buffer> | Iterable<Buffer>;

/** A bucket, or a folder in its place. A failure of the store itself is an ObjectError. */
export interface ObjectStore {
  /** Throws SetupError if the store refuses us, and ObjectError if it cannot be reached. */
  check(folder: string): Promise<void>;
  /**
   * The object appears whole and durable, or not at all. A key that is in use is refused as `taken`, if the server
   * can tell. An error thrown by `content` is passed on as it is.
   */
  put(key: string, content: ObjectContent, options?: PutOptions): Promise<void>;
  /** Exactly the range, or else the whole object. */
  read(key: string, range?: ReadRange): Promise<Buffer>;
  /** Everything under a folder, whose name ends with a slash, in the order of the keys. `after` is a whole key. */
  list(folder: string, after?: string): AsyncIterable<ListedObject>;
  /** The folders directly in a folder, in order, each as a whole key with its slash. */
  listFolders(folder: string): AsyncIterable<string>;
  /** At any depth, in no order. Fails as `unsupported` on a server that cannot list them. */
  listUploads(folder: string): AsyncIterable<Upload>;
  /** Fails the put if it is still under way. Succeeds if the upload has already ended, in either way. */
  abortUpload(upload: Upload): Promise<void>;
  /** Succeeds if the object is already gone. */
  remove(key: string): Promise<void>;
  /** Fails the calls that are under way, or lets them end if they are local. */
  close(): Promise<void>;
}

const PARALLEL_REMOVALS = 16;

export async function removeFolder(store: ObjectStore, folder: string): Promise<void> {
  const keys: string[] = [];
  const flush = (): Promise<unknown> => Promise.all(keys.splice(0).map((key) => store.remove(key)));
  for await (const { key } of store.list(folder)) if (keys.push(key) === PARALLEL_REMOVALS) await flush();
  await flush();
}
