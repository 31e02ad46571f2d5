import { LRUCache } from 'lru-cache';
import type { DiskFile } from './disk.js';

const OPEN_LOGS_MAX = 32;

interface Shared {
  readonly opening: Promise<DiskFile>;
  /** Its readers, and the cache. */
  holders: number;
}

/** Has the reads of an entry log share one open file, since opening and closing cost more than a small read. */
export class OpenLogs {
  readonly #closings = new Set<Promise<unknown>>();
  readonly #shared = new LRUCache<number, Shared>({
    max: OPEN_LOGS_MAX,
    dispose: (shared) => {
      this.#release(shared);
    },
  });

  constructor(private readonly open: (logId: number) => Promise<DiskFile>) {}

  async read(logId: number, position: number, sizeBytes: number, into?: Buffer): Promise<Buffer> {
    let shared = this.#shared.get(logId);
    if (!shared) this.#shared.set(logId, (shared = { opening: this.open(logId), holders: 1 }));
    shared.holders++;
    try {
      return await (await shared.opening).read(position, sizeBytes, into);
    } catch (error) {
      if (this.#shared.peek(logId) === shared) this.#shared.delete(logId);
      throw error;
    } finally {
      this.#release(shared);
    }
  }

  /** Later reads open their files anew, and so find out if one is gone. Resolves when those not in use are closed. */
  async forget(): Promise<void> {
    this.#shared.clear();
    await Promise.all(this.#closings);
  }

  #release(shared: Shared): void {
    if (--shared.holders > 0) return;
    // Nothing was written through it, so a failure loses nothing.
    const closing = shared.opening.then((file) => file.close()).catch(() => undefined);
    this.#closings.add(closing);
    void closing.then(() => this.#closings.delete(closing));
  }
}
