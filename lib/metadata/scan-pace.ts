import { pause } from '../runtime/async.js';
import { scanPages, type MetadataStore, type Page } from './store.js';

export const UNRESTED_RECORDS = 10_000;
/** A page that took longer has mostly waited, which is no work. */
const REST_MS_MAX = 500;

/** For one pass that no one waits for. A long one rests after each page, in proportion to the time that it took. */
export class ScanPace {
  restedMs = 0;
  #records = 0;
  #pageStartMs = performance.now();

  constructor(
    private readonly restPerPageTime: number,
    private readonly signal: AbortSignal,
  ) {}

  async endPage(records: number, mayRest = true): Promise<void> {
    const endMs = performance.now();
    if ((this.#records += records) > UNRESTED_RECORDS && mayRest) {
      await pause(Math.min(REST_MS_MAX, this.restPerPageTime * (endMs - this.#pageStartMs)), this.signal);
      this.restedMs += performance.now() - endMs;
    }
    this.#pageStartMs = performance.now();
  }

  async *scan(store: MetadataStore, prefix: string): AsyncGenerator<Page> {
    for await (const page of scanPages(store, prefix)) {
      yield page;
      await this.endPage(page.items.length);
    }
  }
}
