import { LRUCache } from 'lru-cache';
import { blockBody, blockFirstEntry, blockLastEntry } from '../../../lib/ledger/block.js';
import { entryOf } from '../../../lib/log/memory-block.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { FIRST_ANNEX_ENTRY, type Annex } from '../log/annexes.js';
import type { EntryId } from '../topic/message-ids.js';
import { contentsOf } from './contents.js';
import { decodePage, type Page } from './page.js';

/** What stands in for lost pages takes up several entries. */
interface PlacedPage extends Page {
  readonly firstEntry: number;
  readonly lastEntry: number;
  /** Of the stored page, which any one of its blocks keeps in memory. */
  readonly storedBytes: number;
}

/** `batchSize` counts a batch's messages up to the last that is left in it. */
export type LastId = EntryId & { readonly batchSize: number };
export type PageCache = LRUCache<string, PlacedPage>;

/** What a cached block costs beyond its bytes. */
const BLOCK_OVERHEAD_BYTES = 300;

export function newPageCache(bytesMax: number): PageCache {
  return new LRUCache({
    maxSize: bytesMax,
    sizeCalculation: ({ blocks, storedBytes }) => {
      const shownBytes = blocks.reduce((sum, { bytes }) => sum + bytes.length, 0);
      return Math.max(storedBytes, shownBytes) + BLOCK_OVERHEAD_BYTES * (1 + blocks.length);
    },
  });
}

export function lastIn(block: TopicBlock): LastId | undefined {
  let last: LastId | undefined;
  for (let offset = block.endOffset - 1; !last && offset >= block.firstOffset; offset--) {
    const { payload, batchSize } = entryOf(block, offset);
    const contents = contentsOf(payload, batchSize);
    const left = contents.kind === 'batch' ? contents.members.findLastIndex((one) => !one.isRemoved) + 1 : batchSize;
    if (contents.kind !== 'chunk' || contents.isLast) last = { stamp: block.stamp, offset, batchSize: left };
  }
  return last;
}

/** One stored view. It never changes. */
export class View {
  /** By whether hidden messages count. */
  readonly #lastIds = new Map<boolean, LastId | undefined>();

  constructor(
    readonly annex: Pick<Annex, 'ledgerId' | 'lastEntry'>,
    /** Short of what is stored, if the log has lost its tail since. */
    readonly endOffset: number,
    private readonly readBlock: (entry: number) => Promise<Buffer>,
    readonly cache: PageCache,
  ) {}

  cacheKey(entry: number, showsHidden: boolean): string {
    return `${this.annex.ledgerId}/${entry}/${showsHidden}`;
  }

  async page(entry: number, showsHidden: boolean): Promise<PlacedPage> {
    const cached = this.cache.get(this.cacheKey(entry, showsHidden));
    if (cached) return cached;
    const block = await this.readBlock(entry);
    const { endOffset, blocks } = decodePage(blockBody(block), showsHidden);
    const page = {
      endOffset: Math.min(endOffset, this.endOffset),
      blocks: blocks.filter(({ firstOffset }) => firstOffset < this.endOffset),
      firstEntry: blockFirstEntry(block),
      lastEntry: blockLastEntry(block),
      storedBytes: block.length,
    };
    this.cache.set(this.cacheKey(entry, showsHidden), page);
    return page;
  }

  /** The first entry from `low` on whose page ends after the offset. It is past the last page if there is none. */
  async search(offset: number, low: number, showsHidden: boolean): Promise<number> {
    // Most readers want the very next page.
    for (let high = this.annex.lastEntry + 1, entry = low; low < high; entry = (low + high) >> 1) {
      const page = await this.page(entry, showsHidden);
      if (page.endOffset > offset) high = page.firstEntry;
      else low = page.lastEntry + 1;
    }
    return low;
  }

  /** Of the last message that a reader gets. Undefined if it gets none. */
  async lastId(showsHidden: boolean): Promise<LastId | undefined> {
    if (this.#lastIds.has(showsHidden)) return this.#lastIds.get(showsHidden);
    let last: LastId | undefined;
    for (let entry = this.annex.lastEntry; !last && entry >= FIRST_ANNEX_ENTRY;) {
      const { blocks, firstEntry } = await this.page(entry, showsHidden);
      for (const block of blocks.toReversed()) last ??= lastIn(block);
      entry = firstEntry - 1;
    }
    this.#lastIds.set(showsHidden, last);
    return last;
  }
}

function locateIn({ blocks, endOffset }: Page, offset: number): TopicBlock | number {
  let low = 0;
  for (let high = blocks.length; low < high;) {
    const middle = (low + high) >> 1;
    if ((blocks[middle]?.endOffset ?? 0) > offset) high = middle;
    else low = middle + 1;
  }
  const block = blocks[low];
  return block && block.firstOffset <= offset ? block : (block?.firstOffset ?? endOffset);
}

/** One reader's place in a view. Each method gives the block that holds an offset, or a later offset to go on from. */
export class ViewWalk {
  /** The page that was last fetched, and offsets that it is known to stand for. The cache alone holds it. */
  #place: { key: string; firstOffset: number; endOffset: number; lastEntry: number } | undefined;

  constructor(
    readonly view: View,
    readonly showsHidden: boolean,
  ) {}

  cached(offset: number): TopicBlock | number | undefined {
    const place = this.#place;
    const page = place && place.firstOffset <= offset && offset < place.endOffset && this.view.cache.get(place.key);
    return page ? locateIn(page, offset) : undefined;
  }

  async fetch(offset: number): Promise<TopicBlock | number> {
    const { view, showsHidden } = this;
    const low = this.#place && offset >= this.#place.endOffset ? this.#place.lastEntry + 1 : FIRST_ANNEX_ENTRY;
    const entry = await view.search(offset, low, showsHidden);
    if (entry > view.annex.lastEntry) return view.endOffset;
    const page = await view.page(entry, showsHidden);
    const { endOffset, lastEntry } = page;
    this.#place = { key: view.cacheKey(entry, showsHidden), firstOffset: offset, endOffset, lastEntry };
    return locateIn(page, offset);
  }
}
