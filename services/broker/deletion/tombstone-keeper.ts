import { isDeepStrictEqual } from 'node:util';
import { crc32c } from '@node-rs/crc32';
import pLimit from 'p-limit';
import type { Logger } from 'pino';
import type { SettingRecord } from '../../../proto/generated/geminga/SettingRecord.js';
import { TopicName } from '../../../lib/log/names.js';
import { DELETIONS, isPassingTombstone, isSeenBy, isSpent, marksOf } from '../../../lib/metadata/deletions.js';
import { schemaPathOf, SchemaStore } from '../../../lib/metadata/schema-store.js';
import { nextTimeMs, SEEN, withFields } from '../../../lib/metadata/setting-record.js';
import { rewriteSetting } from '../../../lib/metadata/settings.js';
import type { ShardMap } from '../../../lib/metadata/shard-map.js';
import { splitSettingName } from '../../../lib/metadata/sharing.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import type { Catalog } from '../catalog.js';

export interface KeeperParts {
  readonly catalog: Catalog;
  readonly shardMap: ShardMap;
  readonly logger: Logger;
  isOwner(shard: number): Promise<boolean>;
  applyTombstone(topic: TopicName): Promise<void>;
}

const TOMBSTONES_AT_ONCE = 16;

/** Applies the tombstones of this broker's shards, says so in them, and removes them once every region has. */
export class TombstoneKeeper {
  readonly #tombstones = new Set<string>();
  readonly #working = new Set<string>();
  readonly #limit = pLimit(TOMBSTONES_AT_ONCE);
  #isStopped = false;

  constructor(private readonly parts: KeeperParts) {
    const { settings } = parts.catalog;
    for (const { name, value } of settings.rows()) if (isPassingTombstone(name, value)) this.#tombstones.add(name);
    settings.onChange((name, row) => {
      if (row && isPassingTombstone(name, row.value)) this.#tombstones.add(name);
      else this.#tombstones.delete(name);
      this.#attend(name);
    });
  }

  /** Called every few seconds. */
  sweep(): void {
    for (const setting of this.#tombstones) this.#attend(setting);
  }

  stop(): void {
    this.#isStopped = true;
  }

  /** Undefined unless there is something to do. */
  #due(setting: string): SettingRecord | undefined {
    const { settings, region } = this.parts.catalog;
    const tombstone = this.#tombstones.has(setting) && !this.#isStopped ? settings.get(setting)?.value : undefined;
    const isDue = tombstone && (!isSeenBy(tombstone, region.name) || isSpent(settings, setting, tombstone));
    return isDue ? tombstone : undefined;
  }

  #attend(setting: string): void {
    if (this.#working.has(setting) || !this.#due(setting)) return;
    this.#working.add(setting);
    void this.#limit(() => this.#work(setting))
      .catch((error: unknown) => {
        if (!this.#isStopped) this.parts.logger.warn({ setting }, `a deletion has to wait: ${messageOf(error)}`);
      })
      .finally(() => this.#working.delete(setting));
  }

  async #work(setting: string): Promise<void> {
    const { parts } = this;
    const { region, settings } = parts.catalog;
    const topic = setting.startsWith(DELETIONS) ? TopicName.parse(splitSettingName(setting)[1]) : undefined;
    const shard = topic ? parts.shardMap.shardOf(topic) : crc32c(setting) % region.shardCount;
    if (this.#isStopped || !(await parts.isOwner(shard))) return;
    for (let tombstone = this.#due(setting); tombstone; tombstone = this.#due(setting)) {
      if (isSpent(settings, setting, tombstone)) {
        await this.#remove(setting, tombstone, topic);
      } else {
        const seen = { [SEEN + region.name]: marksOf(tombstone) };
        if (topic) await parts.applyTombstone(topic);
        await rewriteSetting(region, setting, (record) =>
          record.fields.length > 0 ? withFields(record, seen, region.name, nextTimeMs(record)) : undefined,
        );
      }
      await settings.refresh(setting);
    }
  }

  async #remove(setting: string, spent: SettingRecord, topic: TopicName | undefined): Promise<void> {
    const { region } = this.parts.catalog;
    if (topic) {
      await new SchemaStore(region).rewrite(schemaPathOf(topic), (history) => ({
        history: history.entries.length > 0 ? history : undefined,
      }));
    }
    await rewriteSetting(region, setting, (record) => (isDeepStrictEqual(record, spent) ? undefined : record));
  }
}
