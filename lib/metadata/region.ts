import { randomUUID } from 'node:crypto';
import type { ArchiveRoot } from '../../proto/generated/geminga/ArchiveRoot.js';
import type { BookieOrders } from '../../proto/generated/geminga/BookieOrders.js';
import type { BookieRecord } from '../../proto/generated/geminga/BookieRecord.js';
import type { BucketRecord } from '../../proto/generated/geminga/BucketRecord.js';
import type { CursorLogRecord } from '../../proto/generated/geminga/CursorLogRecord.js';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import type { NodeRecord } from '../../proto/generated/geminga/NodeRecord.js';
import type { RegionRecord } from '../../proto/generated/geminga/RegionRecord.js';
import type { SegmentRecord } from '../../proto/generated/geminga/SegmentRecord.js';
import type { SettingRecord } from '../../proto/generated/geminga/SettingRecord.js';
import type { ShardRecord } from '../../proto/generated/geminga/ShardRecord.js';
import type { TopicRecord } from '../../proto/generated/geminga/TopicRecord.js';
import type { TrashRecord } from '../../proto/generated/geminga/TrashRecord.js';
import type { TroubleRecord } from '../../proto/generated/geminga/TroubleRecord.js';
import { records } from '../../proto/records.js';
import { SetupError } from '../runtime/errors.js';
import { regionTag, stampName, StampSource } from './stamps.js';
import { commit, type MetadataStore } from './store.js';
import { Table } from './table.js';

const FORMAT_VERSION = 1;
const SHARD_COUNT = 256;

export type Role = 'bookie' | 'broker' | 'replicator' | 'offloader';

export function segmentName(origin: number, ledgerId: number): string {
  return `${stampName(origin)}/${stampName(ledgerId)}`;
}

/** Every key of one region. */
export class Region {
  readonly identity: string;
  /** Changes with every restore from a backup. */
  readonly restoreId: string;
  readonly shardCount: number;
  readonly tag: number;
  readonly stamps: StampSource;
  /** By shard number. */
  readonly shards: Table<ShardRecord>;
  /** By shard number. */
  readonly cursorLogs: Table<CursorLogRecord>;
  /** By `stampName(ledgerId)`. */
  readonly ledgers: Table<LedgerRecord>;
  /** By `stampName(ledgerId)`. */
  readonly troubles: Table<TroubleRecord>;
  /** By `folderOf(bookieId)`. */
  readonly bookies: Table<BookieRecord>;
  /** By `folderOf(bookieId)`. */
  readonly bookieOrders: Table<BookieOrders>;
  /** By `TopicName.path`. */
  readonly topics: Table<TopicRecord>;
  /** By `segmentName`. */
  readonly segments: Table<SegmentRecord>;
  /** By `stampName(origin)`. */
  readonly archives: Table<ArchiveRoot>;
  /** By `stampName(origin)`. */
  readonly trash: Table<TrashRecord>;
  /** One row, with an empty name. */
  readonly bucket: Table<BucketRecord>;
  /** By kind and name: see settings.ts. */
  readonly settings: Table<SettingRecord>;
  readonly #prefix: string;

  private constructor(
    readonly store: MetadataStore,
    readonly name: string,
    private readonly identities: Table<RegionRecord>,
    record: RegionRecord,
  ) {
    const prefix = (this.#prefix = `geminga/${name}/`);
    this.identity = record.identity;
    this.restoreId = record.restoreId;
    this.shardCount = record.shardCount;
    this.tag = regionTag(name);
    this.stamps = new StampSource(new Table(store, `${prefix}stamps`, records.StampReservation), this.tag);
    this.shards = new Table(store, `${prefix}shards/`, records.ShardRecord);
    this.cursorLogs = new Table(store, `${prefix}cursor-logs/`, records.CursorLogRecord);
    this.ledgers = new Table(store, `${prefix}ledgers/`, records.LedgerRecord);
    this.troubles = new Table(store, `${prefix}troubles/`, records.TroubleRecord);
    this.bookies = new Table(store, `${prefix}bookies/`, records.BookieRecord);
    this.bookieOrders = new Table(store, `${prefix}bookie-orders/`, records.BookieOrders);
    this.topics = new Table(store, `${prefix}topics/`, records.TopicRecord);
    this.segments = new Table(store, `${prefix}segments/`, records.SegmentRecord);
    this.archives = new Table(store, `${prefix}archives/`, records.ArchiveRoot);
    this.trash = new Table(store, `${prefix}trash/`, records.TrashRecord);
    this.bucket = new Table(store, `${prefix}bucket`, records.BucketRecord);
    this.settings = new Table(store, `${prefix}settings/`, records.SettingRecord);
  }

  /** Creates the region if the store does not know it. */
  static async open(store: MetadataStore, name: string): Promise<Region> {
    const identities = new Table<RegionRecord>(store, `geminga/${name}/region`, records.RegionRecord);
    for (;;) {
      const record = (await identities.get(''))?.value;
      if (record?.formatVersion === FORMAT_VERSION) return new Region(store, name, identities, record);
      if (record) throw new SetupError(`region ${name} has metadata format ${record.formatVersion}: upgrade Geminga`);
      const created = { formatVersion: FORMAT_VERSION, identity: randomUUID(), shardCount: SHARD_COUNT };
      await commit(store, { guards: [identities.guard('', undefined)], puts: [identities.put('', created)] });
    }
  }

  /** The live nodes of a role, by id. */
  nodes(role: Role): Table<NodeRecord> {
    return new Table(this.store, `${this.#prefix}nodes/${role}/`, records.NodeRecord);
  }

  /** Lists a node as live. Resolves to the way to take it off the list. */
  register(role: Role, id: string, node: Partial<NodeRecord>): Promise<() => Promise<void>> {
    return this.store.hold(this.nodes(role).put(id, { incarnation: randomUUID(), ...node }));
  }

  /** A missing key means "deleted" only if the store is still this region's. Ask after reading the key. */
  async isStoreOurs(): Promise<boolean> {
    const record = (await this.identities.get(''))?.value;
    return record?.identity === this.identity && record.restoreId === this.restoreId;
  }
}
