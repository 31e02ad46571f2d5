import { LRUCache } from 'lru-cache';
import { newGapListAttempt, writeGapList } from '../../lib/archive/gap-lists.js';
import { SEGMENT_SUFFIX, startOffsetOf } from '../../lib/archive/keys.js';
import { isHeld } from '../../lib/archive/manifest.js';
import { countRemoved, gapsFromRecords, type Gap } from '../../lib/log/gaps.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { commit } from '../../lib/metadata/store.js';
import { mapConcurrently } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { ArchiveRoot } from '../../proto/generated/geminga/ArchiveRoot.js';
import type { ManifestEntry } from '../../proto/generated/geminga/ManifestEntry.js';
import { replacing } from './attempts.js';
import type { Life } from './catalog.js';
import { namesLeadingTo } from './leftovers.js';
import type { Parts } from './parts.js';
import { isPruneDue, type Roots } from './roots.js';
import { WorkQueue, type Worker } from './work-queue.js';

const PARALLEL_TOPICS = 4;
const PARALLEL_REMOVALS = 16;
const REMOVALS_A_BATCH = 256;
const PAGE_TOTALS_MAX = 20_000;

type Totals = Pick<ArchiveRoot, 'sizeBytes' | 'segmentCount'>;

function countRemovedWithin(gaps: readonly Gap[], { startOffset, end }: ManifestEntry): number {
  const overlap = (gap: Gap): number =>
    Math.min(gap.end.offset, end?.offset ?? 0) - Math.max(gap.start.offset, startOffset);
  return gaps.reduce((count, gap) => count + Math.max(0, overlap(gap)), 0);
}

/**
 * Takes out of the bucket what retention has removed. A gap is for good, and no upload into one can commit, so each step
 * can be repeated, by several offloaders at once.
 */
export class Pruner implements Worker {
  readonly #queue: WorkQueue;
  /** By page and by how much of it is removed. So a prune reads only the pages that retention has touched since the last. */
  readonly #pageTotals = new LRUCache<string, Totals>({ max: PAGE_TOTALS_MAX });

  constructor(
    private readonly parts: Parts,
    private readonly roots: Roots,
  ) {
    this.#queue = new WorkQueue(parts, PARALLEL_TOPICS, this);
    roots.follow((origin, root) => {
      if (isPruneDue(root)) this.#queue.wake(origin);
    });
  }

  stop(): Promise<void> {
    return this.#queue.stop();
  }

  hasWork(origin: number): boolean {
    const root = this.roots.pending(origin)?.value;
    return root !== undefined && isPruneDue(root);
  }

  async step(origin: number): Promise<undefined> {
    const { region, store, marker, catalog, attempts, stopping } = this.parts;
    await this.parts.reconciled;
    const name = stampName(origin);
    const root = await this.roots.latest(origin);
    if (!root || !isPruneDue(root) || (await region.trash.get(name))) return undefined;
    const life = catalog.lifeOf({ topic: root.topic, origin });
    const gaps = gapsFromRecords(root.gaps);
    const attempt = newGapListAttempt(gaps);
    await marker.claim();
    await attempts.note(life, attempt);
    await writeGapList(store, life.folder, gaps, attempt);
    await this.#removeObjects(life, root);

    for (let row; (row = await region.archives.get(name));) {
      const totals = await this.#totals(life, row.value.page, gapsFromRecords(row.value.gaps));
      const prunedEntries = Math.max(row.value.prunedEntries, countRemoved(gaps));
      const put = region.archives.put(name, { ...row.value, ...totals, prunedEntries });
      const { guards, puts, deletes } = await attempts.changing(life, replacing(attempt));
      const transaction = { guards: [row, ...guards], puts: [put, ...puts], deletes };
      if ((await commit(region.store, transaction, stopping)) !== undefined) return undefined;
    }
    // The topic has been deleted meanwhile, and its folder may have been emptied before the list was written.
    await attempts.note(life, attempt);
    return undefined;
  }

  failed(origin: number, error: unknown): void {
    const topic = this.roots.pending(origin)?.value.topic;
    const text = `cannot remove expired objects, and will try again: ${messageOf(error)}`;
    this.parts.logger.warn({ topic, origin }, text);
  }

  /** Of the segments that a page leads to, and that are held. */
  async #totals(life: Life, page: string, gaps: readonly Gap[]): Promise<Totals> {
    const totals = { sizeBytes: 0, segmentCount: 0 };
    for (const entry of page ? await this.parts.catalog.page(life, page) : []) {
      if (!isHeld(entry, gaps)) continue;
      let held: Totals = { sizeBytes: entry.blocksBytes, segmentCount: 1 };
      if (entry.height > 0) {
        const key = `${life.origin} ${entry.name} ${countRemovedWithin(gaps, entry)}`;
        held = this.#pageTotals.get(key) ?? (await this.#totals(life, entry.name, gaps));
        this.#pageTotals.set(key, held);
      }
      totals.sizeBytes += held.sizeBytes;
      totals.segmentCount += held.segmentCount;
    }
    return totals;
  }

  /** Lists only the gaps, and not the history between them. */
  async #removeObjects(life: Life, root: ArchiveRoot): Promise<void> {
    const { store, catalog, shares } = this.parts;
    const keys: string[] = [];
    async function flush(): Promise<void> {
      await mapConcurrently(keys.splice(0), PARALLEL_REMOVALS, (key) => store.remove(key));
      shares.noteProgress();
    }
    for (const { start, end } of gapsFromRecords(root.gaps)) {
      for await (const { key } of store.list(life.folder, life.folder + stampName(start.offset))) {
        const name = key.slice(life.folder.length);
        const offset = startOffsetOf(name) ?? Infinity;
        if (offset >= end.offset) break;
        // A page is kept beside the segment that filled it, and may outlast that.
        if (!name.endsWith(SEGMENT_SUFFIX) && (await namesLeadingTo(catalog, life, root, offset)).includes(name))
          continue;
        if (keys.push(key) === REMOVALS_A_BATCH) await flush();
      }
    }
    await flush();
  }
}
