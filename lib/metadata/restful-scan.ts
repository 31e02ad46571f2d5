import { pause } from '../runtime/async.js';
import { scanPages, type MetadataStore, type Page } from './store.js';

const UNRESTED_RECORDS = 10_000;
const REST_PER_PAGE_TIME = 4;

/** For a pass that no one waits for. A long one rests after each page, and so takes a fifth of its process at most. */
export async function* scanRestfully(store: MetadataStore, prefix: string): AsyncGenerator<Page> {
  let [count, pageStartMs] = [0, performance.now()];
  for await (const page of scanPages(store, prefix)) {
    yield page;
    if ((count += page.items.length) > UNRESTED_RECORDS) {
      await pause(REST_PER_PAGE_TIME * (performance.now() - pageStartMs), store.closed);
    }
    pageStartMs = performance.now();
  }
}
