import { deferred, type Deferred } from '../../lib/runtime/async.js';

/** Names that wait for one worker. A name is in it once, so it is bounded by the things that there are to name. */
export class WorkList {
  readonly #names = new Set<string>();
  #filled: Deferred<void> | undefined;

  constructor(private readonly signal: AbortSignal) {
    signal.addEventListener('abort', () => this.#filled?.resolve(), { once: true });
  }

  add(name: string): void {
    this.#names.add(name);
    this.#filled?.resolve();
  }

  /** Waits for at least one name, oldest first. Rejects once the signal has aborted. */
  async take(countMax: number): Promise<string[]> {
    if (this.#names.size === 0 && !this.signal.aborted) await (this.#filled = deferred()).promise;
    this.signal.throwIfAborted();
    const taken: string[] = [];
    for (const name of this.#names) {
      this.#names.delete(name);
      if (taken.push(name) === countMax) break;
    }
    return taken;
  }
}
