import { readGapList } from '../../lib/archive/gap-lists.js';
import { attemptOf, GAPS_FOLDER, headName, lifeFolder, regionFolder, SEGMENT_SUFFIX } from '../../lib/archive/keys.js';
import { decodePage, newestSegments, type Page } from '../../lib/archive/manifest.js';
import { findFooter } from '../../lib/archive/segment-reader.js';
import { ObjectError, type ObjectStore } from '../../lib/archive/store.js';
import { gapAt, gapsFromRecords, gapsToRecords, joinGaps, type Gap } from '../../lib/log/gaps.js';
import { TopicName } from '../../lib/log/names.js';
import { EMPTY_ROOT } from '../../lib/metadata/segments.js';
import type { Region } from '../../lib/metadata/region.js';
import { stampName } from '../../lib/metadata/stamps.js';
import type { ArchiveRoot } from '../../proto/generated/geminga/ArchiveRoot.js';

export interface ListedLife {
  readonly folder: string;
  readonly origin: number;
  /** By name, relative to the folder. */
  readonly sizes: Map<string, number>;
}

/** Parts that are not plain start with an underscore, and do not tell the name. */
const PLAIN_PATH = /^(?:[a-z0-9][a-z0-9._-]*\/){2}[a-z0-9][a-z0-9._-]*(?=\/)/;

function ignoreDamage(error: unknown): undefined {
  if (error instanceof ObjectError && (error.code === 'missing' || error.code === 'damaged')) return undefined;
  throw error;
}

/** Works out what a folder of the bucket holds. Damage to one object costs no more than it does at any other time. */
export class LifeSurvey {
  /** The backup's topics, by origin. */
  #paths: Promise<Map<number, string>> | undefined;

  constructor(
    private readonly region: Region,
    private readonly store: ObjectStore,
    private readonly prefix: string,
  ) {}

  /**
   * That of the head which lists the newest ledger. It need not have been committed: a head is written only after its
   * segment has been verified, and on top of one that was. Its gaps are those of the bucket and of the backup together.
   */
  async root({ folder, origin, sizes }: ListedLife): Promise<ArchiveRoot | undefined> {
    const backedUp = (await this.region.archives.get(stampName(origin)))?.value;
    const hasGaps = [...sizes.keys()].some((name) => name.startsWith(GAPS_FOLDER));
    const listed = hasGaps ? await readGapList(this.store, folder).catch(ignoreDamage) : undefined;
    const gaps = joinGaps([...(listed ?? []), ...gapsFromRecords(backedUp?.gaps)]);
    const roots: ArchiveRoot[] = gaps.length > 0 ? [EMPTY_ROOT] : [];
    for (const name of sizes.keys()) {
      const root = name === headName(attemptOf(name)) && (await this.#readHead(folder, name, gaps));
      if (root) roots.push(root);
    }
    if (backedUp && sizes.has(backedUp.page)) roots.push(backedUp);
    const rank = ({ page }: ArchiveRoot): number => Number(sizes.has(attemptOf(page) + SEGMENT_SUFFIX));
    const root = roots.sort((one, other) => one.lastLedgerId - other.lastLedgerId || rank(one) - rank(other)).at(-1);
    return root && { ...root, gaps: gapsToRecords(gaps), prunedEntries: 0 };
  }

  /** The full name. Empty if neither the folder's name, nor the backup, nor a footer tells it. */
  async topic(life: ListedLife): Promise<string> {
    for await (const text of this.#names(life)) {
      const name = text ? TopicName.parse(text) : undefined;
      if (name && life.folder === lifeFolder(this.prefix, this.region, name, life.origin)) return name.full;
    }
    return '';
  }

  async *#names({ folder, origin, sizes }: ListedLife): AsyncGenerator<string | undefined> {
    const { region, store, prefix } = this;
    yield PLAIN_PATH.exec(folder.slice(regionFolder(prefix, region.name).length))?.[0];
    this.#paths ??= region.topics.list().then((rows) => new Map(rows.map(({ name, value }) => [value.origin, name])));
    yield (await this.#paths).get(origin);
    for (const [name, sizeBytes] of sizes) {
      if (!name.endsWith(SEGMENT_SUFFIX)) continue;
      yield (await findFooter(store, { key: folder + name, sizeBytes }).catch(ignoreDamage))?.topic;
    }
  }

  /** Undefined if its last segment cannot be told. The totals leave out any other page that is damaged. */
  async #readHead(folder: string, page: string, gaps: readonly Gap[]): Promise<ArchiveRoot | undefined> {
    const read = async (name: string): Promise<Page> => decodePage(folder + name, await this.store.read(folder + name));
    const load = async (name: string): Promise<Page> => (await read(name).catch(ignoreDamage)) ?? [];
    const head = await load(page);
    const segments = await newestSegments(async (name) => (name === page ? head : load(name)), page, Infinity, gaps);
    const edge = head.at(-1);
    if (!edge) return undefined;
    const gap = gapAt(gaps, (edge.end?.offset ?? 0) - 1);
    const last = segments.at(-1);
    const lastLedgerId = gap?.lastLedgerId ?? (last?.end?.offset === edge.end?.offset ? last?.ledgerId : undefined);
    if (lastLedgerId === undefined) return undefined;
    const sizeBytes = segments.reduce((sum, { blocksBytes }) => sum + blocksBytes, 0);
    return { ...EMPTY_ROOT, end: edge.end, lastLedgerId, sizeBytes, segmentCount: segments.length, page };
  }
}
