import type { DeletionsApplied } from '../../../proto/generated/geminga/DeletionsApplied.js';
import type { TopicUpdate } from '../../../proto/generated/geminga/TopicUpdate.js';
import type { TopicName } from '../../../lib/log/names.js';
import { joinVectors } from '../../../lib/log/vector.js';
import {
  DELETED_BY,
  deletionsIn,
  isSeenByAll,
  isSpent,
  tombstoneName,
  type Deletion,
} from '../../../lib/metadata/deletions.js';
import { CLEARED, fieldOf, nextTimeMs, withFields } from '../../../lib/metadata/setting-record.js';
import { lastValue, rewriteSetting, settingName } from '../../../lib/metadata/settings.js';
import type { Catalog } from '../catalog.js';
import { BrokerError } from '../errors.js';
import type { Rider } from '../replication/rider.js';
import type { Topic } from '../topic/topic.js';
import { chooseDeletionTime, withHolders } from './topic-settings.js';

/** They add up only if the name is used and deleted again and again while a region is down. */
const COVERED_ORIGINS_MAX = 1000;

/** The deletions of a topic's name that are in force, as this broker last heard. */
export function deletionsOf({ settings }: Catalog, topic: TopicName): Deletion[] {
  const setting = tombstoneName(topic);
  const tombstone = settings.get(setting)?.value;
  return tombstone && !isSpent(settings, setting, tombstone) ? deletionsIn(tombstone) : [];
}

/** Those that a life of the topic has neither come after nor outlived. */
export function unappliedTo(catalog: Catalog, topic: TopicName, applied: readonly number[] = []): Deletion[] {
  return deletionsOf(catalog, topic).filter(({ stamp }) => !applied.includes(stamp));
}

async function settingsDeletedWith(
  catalog: Catalog,
  topic: TopicName,
): Promise<Pick<Deletion, 'settingsAtMs' | 'partitions'>> {
  const count = (await catalog.settings.refresh(settingName('partitioned', topic.base.path)))?.value;
  const { isBeingDeleted, deletedPartitions } = lastValue('partitioned', count);
  if (topic.partition >= 0 && isBeingDeleted) {
    return { settingsAtMs: fieldOf(count, CLEARED)?.timeMs ?? 0, partitions: deletedPartitions ?? 0 };
  }
  // A plain topic may share its name, and so its settings, with a partitioned one.
  const isAlone = topic.partition < 0 && (await catalog.partitionCount(topic)) === 0;
  return { settingsAtMs: isAlone ? await chooseDeletionTime(catalog, topic) : 0, partitions: 0 };
}

/** The one step that deletes a replicated topic: all else follows from it. The topic must have been stopped. */
export async function writeTombstone(catalog: Catalog, { name, reader }: Topic): Promise<void> {
  const { region, settings } = catalog;
  const [setting, field] = [tombstoneName(name), DELETED_BY + region.name];
  const [stamp, settingsDeleted] = await Promise.all([region.stamps.mint(), settingsDeletedWith(catalog, name)]);
  await rewriteSetting(region, setting, (record) => {
    const earlier = isSeenByAll(settings, setting, record) ? undefined : fieldOf(record, field);
    const covered = joinVectors(reader.vector, new Map(earlier && (JSON.parse(earlier.json) as Deletion).covered));
    if (earlier && covered.size > COVERED_ORIGINS_MAX) {
      throw new BrokerError('notAllowed', `too many deletions of ${name.full} have yet to reach one of its regions`);
    }
    const deletion: Deletion = { stamp, covered: [...covered], ...settingsDeleted };
    return withHolders(catalog, name, withFields(record, { [field]: deletion }, region.name, nextTimeMs(record)));
  });
  await settings.refresh(setting);
}

/**
 * Refuses an update from the other side of a deletion. One from before it would bring back entries and subscriptions,
 * and one from after it would have its own deleted.
 */
export function checkSameSide(
  catalog: Catalog,
  topic: TopicName,
  applied: readonly number[],
  theirs: DeletionsApplied | null | undefined,
): void {
  const isBehind = theirs?.isUnderWay && theirs.deletions.some((stamp) => !applied.includes(stamp));
  if (isBehind || [applied, theirs?.deletions].some((one) => unappliedTo(catalog, topic, one).length > 0)) {
    throw new BrokerError('tryAgain', `a deletion of ${topic.full} has not been applied in both regions yet`);
  }
}

/** Keeps the lives of a topic from before a deletion apart from those after it. */
export class DeletionRider implements Rider {
  constructor(
    private readonly catalog: Catalog,
    private readonly topic: TopicName,
    private readonly applied: number[],
  ) {}

  addToUpdate(update: TopicUpdate): void {
    if (this.applied.length === 0) return;
    const { settings } = this.catalog;
    const setting = tombstoneName(this.topic);
    const tombstone = settings.get(setting)?.value;
    const isUnderWay = tombstone !== undefined && !isSeenByAll(settings, setting, tombstone);
    update.deletions = { deletions: this.applied, isUnderWay };
  }

  onUpdate(update: TopicUpdate): void {
    checkSameSide(this.catalog, this.topic, this.applied, update.deletions);
  }
}
