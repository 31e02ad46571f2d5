import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import { lifeFolder, locate } from '../../lib/archive/keys.js';
import {
  findSegment,
  heldEntries,
  newestSegments,
  readPage,
  type Page,
  type PageLoader,
} from '../../lib/archive/manifest.js';
import { chunkOf, readFooter, soleChunk, type Chunk } from '../../lib/archive/segment-reader.js';
import { ObjectError, type ObjectStore } from '../../lib/archive/store.js';
import { gapHolding, gapsFromRecords, type Gap } from '../../lib/log/gaps.js';
import { TopicName } from '../../lib/log/names.js';
import { isPast, positionFromRecord, type Target } from '../../lib/log/position.js';
import type { Region } from '../../lib/metadata/region.js';
import type { ArchiveRoot } from '../../proto/generated/geminga/ArchiveRoot.js';
import type { ManifestEntry } from '../../proto/generated/geminga/ManifestEntry.js';
import type { SegmentFooter } from '../../proto/generated/geminga/SegmentFooter.js';
import type { Roots } from './roots.js';

/** One life of a topic, and where it is in the bucket. */
export interface Life {
  readonly topic: TopicName;
  readonly origin: number;
  readonly folder: string;
}

/** An allowance for one decoded manifest entry or index point. */
const ITEM_BYTES = 400;

type LoadingCache<Value extends object> = LRUCache<string, Value, () => Promise<Value>>;

/** Calls that want the same key share one load, and a failure is not kept. */
function loadingCache<Value extends object>(
  bytesMax: number,
  countItems: (value: Value) => number,
): LoadingCache<Value> {
  return new LRUCache<string, Value, () => Promise<Value>>({
    maxSize: Math.floor(bytesMax),
    sizeCalculation: (value) => (1 + countItems(value)) * ITEM_BYTES,
    fetchMethod: (_key, _stale, { context: load }) => load(),
    ignoreFetchAbort: true,
  });
}

const pageCache = (bytes: number): LoadingCache<Page> => loadingCache(bytes / 2, (page) => page.length);
const footerCache = (bytes: number): LoadingCache<SegmentFooter> =>
  loadingCache(bytes / 2, ({ index }) => index.length);

/** Finds things in the bucket: from a life's root, through its pages and footers. */
export class Catalog {
  #pages: LoadingCache<Page>;
  #footers: LoadingCache<SegmentFooter>;

  constructor(
    private readonly region: Region,
    private readonly roots: Roots,
    private readonly store: ObjectStore,
    private readonly prefix: string,
    private cacheBytes: number,
  ) {
    this.#pages = pageCache(cacheBytes);
    this.#footers = footerCache(cacheBytes);
  }

  /** Another size starts the caches afresh. */
  resize(cacheBytes: number): void {
    if (cacheBytes === this.cacheBytes) return;
    this.cacheBytes = cacheBytes;
    this.#pages = pageCache(cacheBytes);
    this.#footers = footerCache(cacheBytes);
  }

  lifeOf({ topic, origin }: { readonly topic: string; readonly origin: number }): Life {
    const name = TopicName.parse(topic);
    return { topic: name, origin, folder: lifeFolder(this.prefix, this.region, name, origin) };
  }

  page(life: Life, name: string): Promise<Page> {
    return this.#pages.forceFetch(life.folder + name, { context: () => readPage(this.store, life.folder, name) });
  }

  /** Undefined if the archive ends before the target, or if that is in a gap. */
  async findSegment(life: Life, target: Target): Promise<ManifestEntry | undefined> {
    const holdsTarget = (root: ArchiveRoot | undefined): boolean => isPast(positionFromRecord(root?.end), target);
    const known = this.roots.cached(life.origin);
    const root = holdsTarget(known) ? known : await this.#latestRoot(life);
    if (!holdsTarget(root)) return undefined;
    return this.#search(life, root, async (load, head, gaps) =>
      gapHolding(gaps, target) ? undefined : findSegment(load, head, target),
    );
  }

  /** Undefined where `findSegment` is. */
  async findChunk(life: Life, target: Target): Promise<Chunk | undefined> {
    const segment = await this.findSegment(life, target);
    if (!segment) return undefined;
    const { ledgerId, blocksBytes, footerBytes } = segment;
    const { key } = locate(life.folder, segment.name);
    const sole = soleChunk(key, segment);
    if (sole) return sole;
    const load = (): Promise<SegmentFooter> => readFooter(this.store, key, { at: blocksBytes, sizeBytes: footerBytes });
    return { ...chunkOf(key, await this.#footers.forceFetch(key, { context: load }), target), ledgerId };
  }

  async newestSegments(life: Life, countMax: number): Promise<ManifestEntry[]> {
    const root = await this.#latestRoot(life);
    return (await this.#search(life, root, (load, head, gaps) => newestSegments(load, head, countMax, gaps))) ?? [];
  }

  async segmentsFrom(life: Life, startOffset: number, countMax: number): Promise<ManifestEntry[]> {
    const found = await this.#search(life, await this.#latestRoot(life), async (load, head, gaps) => {
      const segments: ManifestEntry[] = [];
      for await (const entry of heldEntries(load, head, gaps, startOffset)) {
        if (segments.length === countMax) break;
        if (entry.height === 0) segments.push(entry);
      }
      return segments;
    });
    return found ?? [];
  }

  /** The last segment that is held before the offset. */
  async segmentBefore(life: Life, offset: number): Promise<ManifestEntry | undefined> {
    if (offset === 0) return undefined;
    const gaps = gapsFromRecords((this.roots.cached(life.origin) ?? (await this.#latestRoot(life)))?.gaps);
    const endOffset = gaps.find(({ end }) => end.offset === offset)?.start.offset ?? offset;
    const segment = await this.findSegment(life, { kind: 'offset', value: endOffset - 1 });
    return segment && segment.startOffset < endOffset ? segment : undefined;
  }

  #latestRoot(life: Life): Promise<ArchiveRoot | undefined> {
    return this.roots.latest(life.origin);
  }

  /** A page is removed only once a later root does without it, so a search that misses one starts again there. */
  async #search<Result>(
    life: Life,
    firstRoot: ArchiveRoot | undefined,
    search: (load: PageLoader, head: string, gaps: readonly Gap[]) => Promise<Result>,
  ): Promise<Result | undefined> {
    for (let root = firstRoot; root?.page;) {
      try {
        return await search((name) => this.page(life, name), root.page, gapsFromRecords(root.gaps));
      } catch (error) {
        if (!(error instanceof ObjectError) || error.code !== 'missing') throw error;
        const latest = await this.#latestRoot(life);
        if (isDeepStrictEqual(latest, root)) throw error;
        root = latest;
      }
    }
    return undefined;
  }
}
