import type { SettingRecord } from '../../proto/generated/geminga/SettingRecord.js';
import { isJournal } from '../../lib/jobs/names.js';
import type { Placement } from '../../lib/ledger/placement.js';
import { checkPlainName, NON_PERSISTENT_MARK, TopicName } from '../../lib/log/names.js';
import type { Mirror } from '../../lib/metadata/mirror.js';
import { DEFAULT_POLICIES, resolvePolicies, type Policies } from '../../lib/metadata/policies.js';
import type { Region } from '../../lib/metadata/region.js';
import { ReplicationPlan } from '../../lib/metadata/replication-plan.js';
import {
  lastValue,
  settingName,
  settingValue,
  type NamespaceSettings,
  type SettingKind,
  type SettingKinds,
} from '../../lib/metadata/settings.js';
import { planOf } from '../../lib/metadata/sharing.js';
import { scanPages, type Guard } from '../../lib/metadata/store.js';
import { BrokerError } from './errors.js';
import { journalPolicies } from './jobs/journal-policies.js';
import { Allowances } from './limits/allowances.js';
import { BySettings } from './topic/shared-policies.js';

const { retention, messageTtlSeconds, sizeQuota, ageQuota } = DEFAULT_POLICIES;
/** For a region that is off a topic's list. It may hold the only copy of what it had not sent. */
const KEEP_EVERYTHING = { retention, messageTtlSeconds, sizeQuota, ageQuota };

/** Answers what exists: namespaces, partitioned topics and topics. */
export class Catalog {
  readonly allowances: Allowances;

  readonly #resolved = new BySettings<{ plan: ReplicationPlan; policies: Policies }>();
  readonly #resolvedForJournals = new BySettings<{ plan: ReplicationPlan; policies: Policies }>();
  constructor(
    readonly region: Region,
    readonly settings: Mirror<SettingRecord>,
  ) {
    this.allowances = new Allowances(region, settings);
  }

  /** The other regions that a topic replicates with, or a namespace as a whole. */
  peersOf(holder: TopicName | string): string[] {
    const plan =
      typeof holder === 'string' ? new ReplicationPlan(this.#mirrored('namespaces', holder)) : this.planOf(holder);
    return plan.peersOf(this.region.name);
  }

  planOf(topic: TopicName): ReplicationPlan {
    return this.#resolve(topic).plan;
  }

  /** Where the namespace's policies put its ledgers in this region. */
  placementOf(namespace: string): Partial<Placement> {
    const settings = this.#mirrored('namespaces', namespace);
    return { ...settings?.persistence, ...settings?.[`affinity ${this.region.name}`] };
  }

  /** The topic's own policies, over those of its namespace, over the defaults. */
  policiesOf(topic: TopicName): Policies {
    return this.#resolve(topic).policies;
  }

  async namespace(name: string): Promise<NamespaceSettings> {
    const settings = await this.#find('namespaces', name);
    if (!settings) throw new BrokerError('notFound', `namespace ${name} does not exist`);
    return settings;
  }

  /** 0 if the topic is not partitioned. */
  async partitionCount(topic: TopicName, isLoaded = false): Promise<number> {
    if (topic.partition >= 0) return 0;
    // While a plain topic has the name, only a peer can give it a count.
    if (isLoaded) return this.#mirrored('partitioned', topic.path)?.partitions ?? 0;
    return (await this.#find('partitioned', topic.path))?.partitions ?? 0;
  }

  /** Whether it is one of the partitions of a replicated topic whose count has gone ahead of them. */
  async isBeingDeleted({ base, partition }: TopicName): Promise<boolean> {
    if (partition < 0) return false;
    const count = lastValue('partitioned', (await this.settings.refresh(settingName('partitioned', base.path)))?.value);
    return (count.isBeingDeleted ?? false) && partition < (count.deletedPartitions ?? 0);
  }

  /** Whether the partition came after its topic was created. A peer's entries may come ahead of the greater count. */
  isAddedPartition(topic: TopicName): boolean {
    const count = topic.partition > 0 ? this.#mirrored('partitioned', topic.base.path) : undefined;
    return count !== undefined && topic.partition >= (count.initialPartitions ?? count.partitions);
  }

  /** Returns a guard against a partitioned topic taking the name meanwhile. */
  async checkCreatable(topic: TopicName): Promise<Guard> {
    await this.namespace(topic.namespace);
    const row = await this.settings.refresh(settingName('partitioned', topic.base.path));
    const partitions = settingValue('partitioned', row?.value)?.partitions ?? 0;
    if (topic.partition < 0 && partitions > 0) {
      throw new BrokerError('conflict', `${topic.full} is partitioned, so only its partitions hold messages`);
    }
    if (topic.partition >= partitions) {
      throw new BrokerError('notFound', `${topic.base.full} has no partition ${topic.partition}`);
    }
    return this.region.settings.guard(settingName('partitioned', topic.base.path), row);
  }

  isWritable(topic: TopicName): boolean {
    return this.planOf(topic).regions.includes(this.region.name);
  }

  async checkWritable(topic: TopicName): Promise<void> {
    await this.namespace(topic.namespace);
    if (this.isWritable(topic)) return;
    const owner = this.#mirrored('topics', topic.base.path)?.replicationClusters ? topic.base.full : topic.namespace;
    throw new BrokerError('notAllowed', `${this.region.name} is not among the replication clusters of ${owner}`);
  }

  async exists(topic: TopicName): Promise<boolean> {
    return (await this.region.topics.get(topic.path)) !== undefined;
  }

  /** A partition's schemas are its topic's, and a non-persistent topic shares those of a persistent namesake. */
  async ownsSchemas(topic: TopicName): Promise<boolean> {
    if (topic.partition >= 0) return false;
    const namesake = TopicName.parse(`${topic.namespace}/${topic.local}`);
    return topic.isPersistent || !((await this.exists(namesake)) || (await this.partitionCount(namesake)) > 0);
  }

  /** In the order of their keys, with each partition singly. `after` is of the same namespace and kind. */
  async *scanTopics(namespace: string, isPersistent?: boolean, after?: TopicName): AsyncGenerator<TopicName> {
    await this.#checkListable(namespace);
    const { store, topics } = this.region;
    const prefix = topics.key(`${namespace}/${isPersistent === false ? NON_PERSISTENT_MARK : ''}`);
    for await (const { items } of scanPages(store, prefix, after && `${topics.key(after.path)}\0`)) {
      for (const { key } of items) {
        const topic = TopicName.parse(key.slice(topics.prefix.length));
        if (topic.isPersistent === (isPersistent ?? topic.isPersistent)) yield topic;
      }
    }
  }

  /** Full names, with each partition listed singly. */
  async listTopics(namespace: string, isPersistent?: boolean): Promise<string[]> {
    const names: string[] = [];
    for await (const { full } of this.scanTopics(namespace, isPersistent)) names.push(full);
    return names;
  }

  /** As `scanTopics`, but of the partitioned topics themselves. */
  async *scanPartitioned(namespace: string, isPersistent?: boolean, after?: TopicName): AsyncGenerator<TopicName> {
    await this.#checkListable(namespace);
    const { store, settings } = this.region;
    const keyOf = (path: string): string => settings.key(settingName('partitioned', path));
    const prefix = keyOf(`${namespace}/${isPersistent === false ? NON_PERSISTENT_MARK : ''}`);
    for await (const { items } of scanPages(store, prefix, after && `${keyOf(after.path)}\0`)) {
      for (const stored of items) {
        if (!settingValue('partitioned', settings.decode(stored).value)) continue;
        const topic = TopicName.parse(stored.key.slice(keyOf('').length));
        if (topic.isPersistent === (isPersistent ?? topic.isPersistent)) yield topic;
      }
    }
  }

  async listPartitioned(namespace: string): Promise<string[]> {
    const names: string[] = [];
    for await (const { full } of this.scanPartitioned(namespace)) names.push(full);
    return names;
  }

  async #checkListable(namespace: string): Promise<void> {
    for (const part of namespace.split('/')) checkPlainName('namespace', part);
    await this.namespace(namespace);
  }

  #resolve(topic: TopicName): { plan: ReplicationPlan; policies: Policies } {
    const tenant = this.settings.get(settingName('tenants', topic.tenant))?.value;
    const namespace = this.settings.get(settingName('namespaces', topic.namespace))?.value;
    const own = this.settings.get(settingName('topics', topic.base.path))?.value;
    return (isJournal(topic) ? this.#resolvedForJournals : this.#resolved).get(tenant, namespace, own, () => {
      const plan = planOf(this.settings, topic);
      const { ioPriority = null } = settingValue('tenants', tenant) ?? {};
      const levels = [{ ioPriority }, settingValue('namespaces', namespace), settingValue('topics', own)];
      const isWritable = plan.regions.includes(this.region.name);
      const policies = resolvePolicies(...levels, isWritable ? undefined : KEEP_EVERYTHING);
      return { plan, policies: isJournal(topic) ? journalPolicies(policies) : policies };
    });
  }

  #mirrored<Kind extends SettingKind>(kind: Kind, name: string): SettingKinds[Kind] | undefined {
    return settingValue(kind, this.settings.get(settingName(kind, name))?.value);
  }

  /** A miss is checked against the store, since another broker may have created the setting just now. */
  async #find<Kind extends SettingKind>(kind: Kind, name: string): Promise<SettingKinds[Kind] | undefined> {
    return (
      this.#mirrored(kind, name) ?? settingValue(kind, (await this.settings.refresh(settingName(kind, name)))?.value)
    );
  }
}
