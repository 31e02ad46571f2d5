import pLimit, { type LimitFunction } from 'p-limit';
import { newPageCache, type PageCache } from './view.js';

/** What the compacted topics of a broker share. */
export interface CompactionServices {
  readonly limitRuns: LimitFunction;
  readonly pages: PageCache;
  /** For the keys of each run. */
  readonly tableBytesMax: number;
}

const RUNS_AT_ONCE = 2;
const PAGE_CACHE_BYTES = 32 << 20;
const TABLE_BYTES_MAX = 64 << 20;

export function newCompactionServices(): CompactionServices {
  return { limitRuns: pLimit(RUNS_AT_ONCE), pages: newPageCache(PAGE_CACHE_BYTES), tableBytesMax: TABLE_BYTES_MAX };
}
