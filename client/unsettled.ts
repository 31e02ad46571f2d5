import { deferred, type Deferred } from '../lib/runtime/async.js';

interface Watch extends Deferred<Error | undefined> {
  /** It covers the tickets below this one. */
  readonly endTicket: number;
  remaining: number;
  failure: Error | undefined;
}

/** Counts operations in progress, so that a caller can wait for those begun so far and not for later ones. */
export class Unsettled {
  readonly #watches = new Set<Watch>();
  #nextTicket = 0;
  #count = 0;

  begin(): number {
    this.#count++;
    return this.#nextTicket++;
  }

  settle(ticket: number, failure?: Error): void {
    this.#count--;
    for (const watch of this.#watches) {
      if (ticket >= watch.endTicket) continue;
      watch.failure ??= failure;
      if (--watch.remaining > 0) continue;
      this.#watches.delete(watch);
      watch.resolve(watch.failure);
    }
  }

  /** Resolves with the first failure among them, if any. */
  async drained(): Promise<Error | undefined> {
    if (this.#count === 0) return undefined;
    const result = deferred<Error | undefined>();
    this.#watches.add({ ...result, endTicket: this.#nextTicket, remaining: this.#count, failure: undefined });
    return result.promise;
  }
}
