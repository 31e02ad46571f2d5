import type { Region } from '../../../lib/metadata/region.js';
import { scanPages } from '../../../lib/metadata/store.js';
import { mapConcurrently } from '../../../lib/runtime/async.js';

export const PATROLLED_LEDGERS = 10_000;
const READS_AT_ONCE = 64;

/** For a region that is too large to check whole. Each stretch takes up where the last clean one ended. */
export class LedgerPatrol {
  #from: string;

  constructor(private readonly region: Region) {
    this.#from = region.ledgers.prefix;
  }

  /** The keys of those of the next ledgers whose referrer is gone. */
  async findLeaked(): Promise<string[]> {
    const { store, ledgers } = this.region;
    const leaked: string[] = [];
    let next = ledgers.prefix;
    let count = 0;
    for await (const { items } of scanPages(store, ledgers.prefix, this.#from)) {
      await mapConcurrently(items, READS_AT_ONCE, async (stored) => {
        const { referrer } = ledgers.decode(stored).value;
        if (!referrer || (await store.get(referrer))) return;
        // The two are deleted together, which may have happened since the page was read.
        if ((await store.get(stored.key))?.revision === stored.revision) leaked.push(stored.key);
      });
      if ((count += items.length) < PATROLLED_LEDGERS) continue;
      next = `${items.at(-1)?.key ?? ''}\0`;
      break;
    }
    if (leaked.length === 0) this.#from = next;
    return leaked.sort();
  }
}
