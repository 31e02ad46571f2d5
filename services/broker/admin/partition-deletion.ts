import type { TopicName } from '../../../lib/log/names.js';
import { schemaPathOf } from '../../../lib/metadata/schema-store.js';
import { CLEARED, fieldOf, nextTimeMs, withFields } from '../../../lib/metadata/setting-record.js';
import { lastValue, rewriteSetting, settingName, settingValue } from '../../../lib/metadata/settings.js';
import { commit } from '../../../lib/metadata/store.js';
import {
  chooseDeletionTime,
  deleteCount,
  deleteTopicSettings,
  isDeletedEverywhere,
  isHeldElsewhere,
} from '../deletion/topic-settings.js';
import { BrokerError } from '../errors.js';
import type { BrokerParts } from '../parts.js';
import { askPartitions } from './routing.js';
import { spreadSetting } from './setting-news.js';
import { addStats } from './topic-stats.js';

function deleteEach(parts: BrokerParts, topic: TopicName, partitions: number, force: boolean): Promise<unknown> {
  return askPartitions(parts, topic, partitions, { method: 'DELETE', suffix: `?force=${force}`, tolerated: [404] });
}

/** Checked for all first, so that a refusal deletes nothing. */
async function checkUnused(parts: BrokerParts, topic: TopicName, partitions: number): Promise<void> {
  const stats = await askPartitions(parts, topic, partitions, { method: 'GET', suffix: '/stats', tolerated: [404] });
  const { publishers = [], subscriptions = {} } = addStats([...stats.values()]) as {
    publishers?: unknown[];
    subscriptions?: Record<string, { consumers: unknown[] }>;
  };
  if (publishers.length > 0 || Object.values(subscriptions).some(({ consumers }) => consumers.length > 0)) {
    throw new BrokerError('notAllowed', `${topic.full} has connected producers or consumers`);
  }
}

/** In one step with its policies, so that a namesake never inherits them. */
async function removeCount(parts: BrokerParts, topic: TopicName, partitions: number): Promise<void> {
  const { settings, store } = parts.region;
  const kinds = ['partitioned', 'topics'] as const;
  const name = settingName('partitioned', topic.path);
  const row = await settings.get(name);
  if (!row) return;
  const deletion = {
    guards: [settings.guard(name, row)],
    deletes: kinds.map((kind) => settings.key(settingName(kind, topic.path))),
  };
  const hasGrown = settingValue('partitioned', row.value)?.partitions !== partitions;
  if (hasGrown || (await commit(store, deletion)) === undefined) {
    throw new BrokerError('tryAgain', `${topic.full} was changed while it was being deleted`);
  }
  await Promise.all(kinds.map((kind) => spreadSetting(parts, kind, topic.path)));
}

async function deleteHere(parts: BrokerParts, topic: TopicName, partitions: number, force: boolean): Promise<void> {
  const { catalog, schemas } = parts;
  const dropSchemas = async (): Promise<void> => {
    if (await catalog.ownsSchemas(topic)) await schemas.store.drop(schemaPathOf(topic));
  };
  await deleteEach(parts, topic, partitions, force);
  // Before the count, so that a deletion which is cut short can be repeated.
  await dropSchemas();
  if (!isHeldElsewhere(catalog, topic)) await removeCount(parts, topic, partitions);
  // Clients that were sent away may have created partitions again in between.
  await deleteEach(parts, topic, partitions, true);
  await dropSchemas();
}

/** For once the count has gone, which keeps the clients of every region from creating partitions again. */
async function finishEverywhere(parts: BrokerParts, topic: TopicName, partitions: number, atMs: number): Promise<void> {
  const { region, catalog } = parts;
  await spreadSetting(parts, 'partitioned', topic.path);
  await deleteEach(parts, topic, partitions, true);
  await deleteTopicSettings(catalog, topic, atMs);
  await rewriteSetting(region, settingName('partitioned', topic.path), (record) =>
    withFields(record, { isBeingDeleted: null }, region.name, nextTimeMs(record)),
  );
  await Promise.all([spreadSetting(parts, 'partitioned', topic.path), spreadSetting(parts, 'topics', topic.path)]);
}

/** One that is cut short can be repeated. */
export async function deletePartitioned(parts: BrokerParts, topic: TopicName, force: boolean): Promise<void> {
  const { region, catalog } = parts;
  const record = (await region.settings.get(settingName('partitioned', topic.path)))?.value;
  const partitions = settingValue('partitioned', record)?.partitions;
  if (partitions === undefined) {
    const { isBeingDeleted, deletedPartitions } = lastValue('partitioned', record);
    if (!isBeingDeleted) throw new BrokerError('notFound', `${topic.full} is not a partitioned topic`);
    return finishEverywhere(parts, topic, deletedPartitions ?? 0, fieldOf(record, CLEARED)?.timeMs ?? 0);
  }
  if (!force) await checkUnused(parts, topic, partitions);
  if (!isDeletedEverywhere(catalog, topic)) return deleteHere(parts, topic, partitions, force);
  const atMs = await chooseDeletionTime(catalog, topic);
  await deleteCount(catalog, topic, partitions, atMs);
  return finishEverywhere(parts, topic, partitions, atMs);
}
