import { writeGapList } from '../../lib/archive/gap-lists.js';
import { startOffsetOf } from '../../lib/archive/keys.js';
import { heldEntries } from '../../lib/archive/manifest.js';
import { removeFolder } from '../../lib/archive/store.js';
import { countRemoved, gapAt, gapsFromRecords, type Gap } from '../../lib/log/gaps.js';
import type { Mirror } from '../../lib/metadata/mirror.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { commit } from '../../lib/metadata/store.js';
import { mapConcurrently } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { ArchiveRoot } from '../../proto/generated/geminga/ArchiveRoot.js';
import type { Life } from './catalog.js';
import type { Parts } from './parts.js';
import { WorkQueue, type Worker } from './work-queue.js';

const PARALLEL_TOPICS = 4;
const PARALLEL_REMOVALS = 16;
const REMOVALS_A_BATCH = 1000;

const isDue = ({ gaps, prunedEntries }: ArchiveRoot): boolean => countRemoved(gapsFromRecords(gaps)) > prunedEntries;

interface Held {
  /** The names of the pages that still lead to a segment, and of the head. */
  readonly pages: Set<string>;
  sizeBytes: number;
  segmentCount: number;
}

/**
 * Takes out of the bucket what retention has removed. A gap is for good, and no upload into one can commit, so each step
 * can be repeated, by several offloaders at once.
 */
export class Pruner implements Worker {
  readonly #queue = new WorkQueue(PARALLEL_TOPICS, this);

  constructor(
    private readonly parts: Parts,
    private readonly roots: Mirror<ArchiveRoot>,
  ) {
    roots.onChange((name, row) => {
      if (row && isDue(row.value)) this.#queue.wake(Number(name));
    });
    for (const { name, value } of roots.rows()) if (isDue(value)) this.#queue.wake(Number(name));
  }

  stop(): Promise<void> {
    return this.#queue.stop();
  }

  async step(origin: number): Promise<undefined> {
    const { region, store, marker, catalog, stopping } = this.parts;
    await this.parts.reconciled;
    const name = stampName(origin);
    const root = (await this.roots.refresh(name))?.value;
    if (!root || !isDue(root) || (await region.trash.get(name))) return undefined;
    const life = catalog.lifeOf({ topic: root.topic, origin });
    const gaps = gapsFromRecords(root.gaps);
    await marker.claim();
    await writeGapList(store, life.folder, gaps);
    await this.#removeObjects(life, gaps, (await this.#held(life, root)).pages);

    for (let row; (row = await region.archives.get(name));) {
      const { sizeBytes, segmentCount } = await this.#held(life, row.value);
      const prunedEntries = Math.max(row.value.prunedEntries, countRemoved(gaps));
      const put = region.archives.put(name, { ...row.value, sizeBytes, segmentCount, prunedEntries });
      if ((await commit(region.store, { guards: [row], puts: [put] }, stopping)) !== undefined) return undefined;
    }
    // The topic has been deleted meanwhile, and its folder may have been emptied before the list was written.
    if (await region.isStoreOurs()) await removeFolder(store, life.folder);
    return undefined;
  }

  failed(origin: number, error: unknown): void {
    const topic = this.roots.get(stampName(origin))?.value.topic;
    const text = `cannot remove expired objects, and will try again: ${messageOf(error)}`;
    this.parts.logger.warn({ topic, origin }, text);
  }

  async #held(life: Life, { page, gaps }: ArchiveRoot): Promise<Held> {
    const held = { pages: new Set([page]), sizeBytes: 0, segmentCount: 0 };
    if (!page) return held;
    for await (const entry of heldEntries((name) => this.parts.catalog.page(life, name), page, gapsFromRecords(gaps))) {
      if (entry.height > 0) held.pages.add(entry.name);
      else held.segmentCount++;
      held.sizeBytes += entry.blocksBytes;
    }
    return held;
  }

  /** A page is kept beside the segment that filled it, and may outlast that. */
  async #removeObjects(life: Life, gaps: readonly Gap[], pages: ReadonlySet<string>): Promise<void> {
    const { store } = this.parts;
    const keys: string[] = [];
    const flush = (): Promise<unknown> =>
      mapConcurrently(keys.splice(0), PARALLEL_REMOVALS, (key) => store.remove(key));
    for await (const { key } of store.list(life.folder)) {
      const name = key.slice(life.folder.length);
      const startOffset = startOffsetOf(name);
      if (startOffset === undefined) continue;
      if (startOffset >= (gaps.at(-1)?.end.offset ?? 0)) break;
      if (gapAt(gaps, startOffset) && !pages.has(name) && keys.push(key) === REMOVALS_A_BATCH) await flush();
    }
    await flush();
  }
}
