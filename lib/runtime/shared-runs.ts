/**
 * For work such as a sync, of which any run that begins after a request serves it. Requests that come during a run share
 * the next. It keeps nothing for a key that is at rest.
 */
export class SharedRuns {
  readonly #running = new Map<string, Promise<void>>();
  readonly #next = new Map<string, Promise<void>>();

  constructor(private readonly work: (key: string) => Promise<void>) {}

  request(key: string): Promise<void> {
    const waiting = this.#next.get(key);
    if (waiting) return waiting;
    const running = this.#running.get(key);
    if (!running) return this.#begin(key);
    const begin = (): Promise<void> => this.#begin(key);
    const next = running.then(begin, begin);
    this.#next.set(key, next);
    return next;
  }

  #begin(key: string): Promise<void> {
    this.#next.delete(key);
    const run = this.work(key).finally(() => this.#running.delete(key));
    this.#running.set(key, run);
    return run;
  }
}
