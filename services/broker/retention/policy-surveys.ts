import { hash } from 'node:crypto';
import { crc32c } from '@node-rs/crc32';
import type { TopicRecord } from '../../../proto/generated/geminga/TopicRecord.js';
import { TopicName } from '../../../lib/log/names.js';
import type { Policies } from '../../../lib/metadata/policies.js';
import { listSegments } from '../../../lib/metadata/segments.js';
import { settingName, wasEverShared } from '../../../lib/metadata/settings.js';
import { PLAN_FIELD } from '../../../lib/metadata/sharing.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import { commit, scanPages } from '../../../lib/metadata/store.js';
import type { Row } from '../../../lib/metadata/table.js';
import { mapConcurrently } from '../../../lib/runtime/async.js';
import type { Catalog } from '../catalog.js';
import type { AlarmParts } from './alarm-clock.js';
import { moveAlarm } from './alarms.js';
import { timeOfStamp } from './extents.js';
import { actWhenIdle, evicts, retentionBytes, retentionMs } from './limits.js';

const SURVEYED_SETTING = /^(namespaces|topics)\/(.*)$/s;
const SURVEYED_FIELDS: readonly string[] = [
  'retention',
  'messageTtlSeconds',
  'sizeQuota',
  'ageQuota',
  'compactionThresholdBytes',
] satisfies (keyof Policies)[];
const TOPICS_AT_ONCE = 32;
const SETTINGS_AT_ONCE = 16;

/** Another broker may have acted on a change that this one has not heard of. */
export async function storedPoliciesOf(catalog: Catalog, name: TopicName): Promise<Policies> {
  const settings = [settingName('namespaces', name.namespace), settingName('topics', name.base.path)];
  await Promise.all(settings.map((setting) => catalog.settings.refresh(setting)));
  return catalog.policiesOf(name);
}

/** The soonest that anything can be due in a topic of this size, none of whose entries is older than this. */
function earliestDueMs(policies: Policies, sizeBytes: number, oldestMs: number): number {
  const { retention, messageTtlSeconds, sizeQuota, ageQuota, compactionThresholdBytes } = policies;
  const bytesMax = Math.min(
    retentionBytes(retention),
    evicts(sizeQuota) ? sizeQuota.limit : Infinity,
    compactionThresholdBytes || Infinity,
  );
  const ageMsMax = Math.min(
    retentionMs(retention),
    1000 * (messageTtlSeconds || Infinity),
    evicts(ageQuota) ? 1000 * ageQuota.limit : Infinity,
  );
  return Math.max(Date.now(), sizeBytes >= bytesMax ? 0 : oldestMs + ageMsMax);
}

/**
 * Gives idle topics their alarms after a change of policy, from their metadata alone. One broker surveys each setting, and
 * records what it went by only at the end, so a survey that is cut short, or was never begun, is made by another.
 */
export class PolicySurveys {
  readonly #pending = new Set<string>();
  #hasListed = false;

  constructor(
    private readonly parts: AlarmParts,
    private readonly signal: AbortSignal,
  ) {
    parts.catalog.settings.onChange((name) => {
      if (SURVEYED_SETTING.test(name)) this.#pending.add(name);
    });
  }

  async tick(): Promise<void> {
    const { region, catalog } = this.parts;
    if (!this.#hasListed) {
      const surveyed = new Map((await region.policySurveys.list()).map(({ name, value }) => [name, value.fingerprint]));
      for (const name of [...surveyed.keys(), ...catalog.settings.rows().map((row) => row.name)]) {
        if (SURVEYED_SETTING.test(name) && this.#fingerprintOf(name) !== (surveyed.get(name) ?? ''))
          this.#pending.add(name);
      }
      this.#hasListed = true;
    }
    await mapConcurrently([...this.#pending], SETTINGS_AT_ONCE, async (name) => {
      const fingerprint = this.#fingerprintOf(name);
      if ((await this.#settle(name, fingerprint)) && fingerprint === this.#fingerprintOf(name))
        this.#pending.delete(name);
    });
  }

  /** Empty for a setting that has no say. A restore makes every alarm out of date, and a peer that leaves frees entries. */
  #fingerprintOf(name: string): string {
    const { region, catalog } = this.parts;
    const record = catalog.settings.get(name)?.value;
    const isShared = wasEverShared(region.name, record);
    const fields = (record?.fields ?? []).filter(
      (field) => SURVEYED_FIELDS.includes(field.name) || (isShared && PLAN_FIELD.test(field.name)),
    );
    return fields.length === 0 ? '' : hash('sha256', JSON.stringify([region.restoreId, fields]), 'base64');
  }

  /** False if it is still to be done by another broker. */
  async #settle(name: string, fingerprint: string): Promise<boolean> {
    const { region, shardMap, incarnation } = this.parts;
    const { policySurveys, topics, store } = region;
    const row = await policySurveys.get(name);
    if ((row?.value.fingerprint ?? '') === fingerprint) return true;
    if ((await shardMap.ownerOf(crc32c(name) % region.shardCount)).value.incarnation !== incarnation) return false;
    const [, kind, path = ''] = SURVEYED_SETTING.exec(name) ?? [];
    await this.parts.catalog.settings.refresh(settingName('namespaces', path.split('/', 2).join('/')));
    for await (const { items } of scanPages(store, topics.key(kind === 'topics' ? path : `${path}/`))) {
      this.signal.throwIfAborted();
      const rows = items
        .map((item) => topics.decode(item))
        .filter((one) => kind !== 'topics' || TopicName.parse(one.name).base.path === path);
      await mapConcurrently(rows, TOPICS_AT_ONCE, (one) => this.#survey(one));
    }
    const write = fingerprint
      ? { puts: [policySurveys.put(name, { fingerprint })] }
      : { deletes: [policySurveys.key(name)] };
    return (await commit(store, { guards: [policySurveys.guard(name, row)], ...write }, this.signal)) !== undefined;
  }

  async #survey({ name: path, value: { origin } }: Row<TopicRecord>): Promise<void> {
    const { region, catalog } = this.parts;
    const name = TopicName.parse(path);
    const policies = catalog.policiesOf(name);
    if (!actWhenIdle(policies) && policies.compactionThresholdBytes === 0) return;
    // In this order, since a segment is dropped only after the root has come to cover it.
    const segments = (await listSegments(region, origin)).map(({ value }) => value);
    const root = (await region.archives.get(stampName(origin)))?.value;
    const oldestStamp = root?.segmentCount ? origin : segments[0]?.ledgerId;
    if (oldestStamp === undefined) return;
    const sizeBytes = segments.reduce(
      (bytes, segment) =>
        bytes + (segment.sealedAtMs === 0 ? Infinity : segment.offloadedAtMs > 0 ? 0 : segment.sizeBytes),
      root?.sizeBytes ?? 0,
    );
    // An entry from another region may be older than the ledger that holds it.
    const isShared = wasEverShared(region.name, catalog.settings.get(settingName('namespaces', name.namespace))?.value);
    const dueAtMs = earliestDueMs(policies, sizeBytes, isShared ? 0 : timeOfStamp(oldestStamp));
    if (dueAtMs === Infinity) return;
    // Written even if it stays, so that a broker which is unloading the topic under the old policies leaves it early.
    await moveAlarm(region, { topic: name.full, origin }, this.signal, (row) =>
      Math.min(row?.value.dueAtMs ?? Infinity, dueAtMs),
    );
    // A deletion removes the record and then the alarm, and may have done both since the record was read.
    if ((await region.topics.get(name.path))?.value.origin === origin) return;
    await moveAlarm(region, { topic: name.full, origin }, this.signal, () => Infinity);
  }
}
