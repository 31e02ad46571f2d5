import type { SettingRecord } from '../../proto/generated/geminga/SettingRecord.js';
import type { TopicName } from '../log/names.js';
import { joinVectors, type Vector } from '../log/vector.js';
import { DELETED, fieldOf, isTombstone, nextTimeMs, SEEN, TOMBSTONE_GRACE_MS } from './setting-record.js';
import { hasDefault, lastValue, settingName } from './settings.js';
import { holdersOf, listedFor, splitSettingName, type MirroredSettings } from './sharing.js';

/** One region's last deletion of a topic or a partition. It is the field `by REGION` of the topic's tombstone. */
export interface Deletion {
  readonly stamp: number;
  /** The entries that it removes, as pairs of an origin and a sequence. */
  readonly covered: readonly (readonly [number, number])[];
  /** When the topic's policies, schemas and partition count are deleted. 0 if one partition goes by itself. */
  readonly settingsAtMs: number;
  /** The count that is deleted, or 0. */
  readonly partitions: number;
}

export const DELETIONS = 'deletions/';
export const DELETED_BY = 'by ';

export function tombstoneName(topic: TopicName): string {
  return DELETIONS + topic.path;
}

export function deletionsIn(tombstone: SettingRecord | undefined): Deletion[] {
  const fields = tombstone?.fields.filter(({ name }) => name.startsWith(DELETED_BY)) ?? [];
  return fields.map(({ json }) => JSON.parse(json) as Deletion);
}

export function coveredBy(deletions: readonly Deletion[]): Vector {
  return deletions.reduce<Vector>((vector, { covered }) => joinVectors(vector, new Map(covered)), new Map());
}

/** Whether it stands for something deleted, and is to go once the other regions know. */
export function isPassingTombstone(setting: string, record: SettingRecord): boolean {
  return setting.startsWith(DELETIONS) || (isTombstone(record) && !hasDefault(setting));
}

/** What a region has to have seen of a tombstone: the stamps of a topic's deletions, or the time of a setting's. */
export function marksOf(tombstone: SettingRecord): number[] {
  const deleted = fieldOf(tombstone, DELETED);
  return deleted ? [deleted.timeMs] : deletionsIn(tombstone).map(({ stamp }) => stamp);
}

export function isSeenBy(tombstone: SettingRecord, region: string): boolean {
  const seen = JSON.parse(fieldOf(tombstone, SEEN + region)?.json ?? '[]') as number[];
  return marksOf(tombstone).every((mark) => seen.includes(mark));
}

/** A region that has been taken off the namespace, or off the tenant, is not waited for: it may never return. */
function awaitedFor(settings: MirroredSettings, setting: string): readonly string[] {
  const [kind, path] = splitSettingName(setting);
  const holders = holdersOf(settings, setting);
  if (kind === 'tenants' || kind === 'namespaces') return holders;
  const [tenant = '', namespace = ''] = path.split('/');
  const { allowedClusters = holders } = lastValue('tenants', settings.get(settingName('tenants', tenant))?.value);
  const everListed = settings.get(settingName('namespaces', `${tenant}/${namespace}`))?.value.audience ?? [];
  const listed = listedFor(settings, path);
  return holders.filter(
    (name) => listed.includes(name) || (!everListed.includes(name) && allowedClusters.includes(name)),
  );
}

export function isSeenByAll(settings: MirroredSettings, setting: string, tombstone: SettingRecord): boolean {
  return awaitedFor(settings, setting).every((region) => isSeenBy(tombstone, region));
}

/** Since when this process has known each version of a tombstone. */
const knownSinceMs = new WeakMap<SettingRecord, number>();

/** Whether it can be removed. Until it is, it counts for nothing. */
export function isSpent(settings: MirroredSettings, setting: string, tombstone: SettingRecord): boolean {
  const sinceMs = knownSinceMs.get(tombstone) ?? performance.now();
  knownSinceMs.set(tombstone, sinceMs);
  // Its times may be from a clock that is ahead.
  const ageMs = Math.max(Date.now() - nextTimeMs(tombstone, 0), performance.now() - sinceMs);
  return (
    ageMs > TOMBSTONE_GRACE_MS &&
    !lastValue('partitioned', tombstone).isBeingDeleted &&
    isSeenByAll(settings, setting, tombstone)
  );
}
