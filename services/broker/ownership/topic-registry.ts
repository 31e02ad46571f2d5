import type { TopicRecord } from '../../../proto/generated/geminga/TopicRecord.js';
import type { TopicName } from '../../../lib/log/names.js';
import { schemaPathOf, SchemaStore } from '../../../lib/metadata/schema-store.js';
import { dropAllSegments } from '../../../lib/metadata/segments.js';
import { settingName } from '../../../lib/metadata/settings.js';
import type { ShardMap } from '../../../lib/metadata/shard-map.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import { mapConcurrently } from '../../../lib/runtime/async.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import type { Catalog } from '../catalog.js';
import { BrokerError } from '../errors.js';
import { NonPersistentTopic } from '../non-persistent/non-persistent-topic.js';
import { requirePersistent, type ServedTopic } from '../topic/served-topic.js';
import { Topic, type TopicServices } from '../topic/topic.js';
import { inheritSubscriptions } from './inheritance.js';
import type { Shards } from './shards.js';
import { commitAsOwner, type Tenure } from './tenure.js';

/** Whether a missing topic is created: never, if the catalog allows the name, or because a peer has it. */
export type Creation = 'never' | 'ifAllowed' | 'always';

interface Loaded {
  readonly topic: ServedTopic;
  readonly tenure: Tenure;
  usedAtMs: number;
  /** Abandons the topic, and forgets it. */
  readonly discard: () => void;
}

const IDLE_MS = 60_000;
const VISIT_MS = 10_000;
const UNLOADS_AT_ONCE = 32;

/** The topics that are loaded. Loading, unloading and deleting one topic take turns. */
export class TopicRegistry {
  readonly #loaded = new Map<string, Loaded>();
  readonly #transitions = new Map<string, Promise<unknown>>();
  #isSweepUnloading = false;
  #isStopping = false;

  constructor(
    private readonly shards: Shards,
    private readonly shardMap: ShardMap,
    private readonly catalog: Catalog,
    private readonly services: TopicServices,
  ) {
    catalog.settings.onChange((name) => {
      const [, kind, path] = /^(namespaces|topics)\/(.*)$/s.exec(name) ?? [];
      if (!kind) return;
      for (const { topic } of this.#loaded.values()) {
        if (path === (kind === 'topics' ? topic.name.base.path : topic.name.namespace)) this.#applySettings(topic);
      }
    });
  }

  isLoaded(name: TopicName): boolean {
    return this.#loaded.has(name.path);
  }

  loadedIn(namespace: string): ServedTopic[] {
    return Array.from(this.#loaded.values(), ({ topic }) => topic).filter(({ name }) => name.namespace === namespace);
  }

  /** For a pass over many topics, which must not keep them all loaded. */
  async visit(name: TopicName): Promise<ServedTopic> {
    const loaded = await this.#ensureLoaded(name, 'never');
    loaded.usedAtMs = Math.max(loaded.usedAtMs, Date.now() - IDLE_MS + VISIT_MS);
    return loaded.topic;
  }

  /** For what only a persistent topic can do. */
  async open(name: TopicName, creation: Creation): Promise<Topic> {
    return requirePersistent(await this.serve(name, name.isPersistent ? creation : 'never'));
  }

  async serve(name: TopicName, creation: Creation): Promise<ServedTopic> {
    const loaded = await this.#ensureLoaded(name, creation);
    loaded.usedAtMs = Date.now();
    return loaded.topic;
  }

  /** Loads a topic for just as long as its feeds need it. */
  async wake(name: TopicName): Promise<void> {
    if (name.isPersistent) await this.#ensureLoaded(name, 'never');
  }

  create(name: TopicName): Promise<void> {
    return this.#inTurn(name, async () => {
      if (await this.catalog.exists(name)) throw new BrokerError('conflict', `${name.full} already exists`);
      await this.#load(name, 'ifAllowed');
    });
  }

  unload(name: TopicName): Promise<void> {
    return this.#inTurn(name, () => this.#unload(name));
  }

  delete(name: TopicName, force: boolean): Promise<void> {
    return this.#inTurn(name, async () => {
      const { topic, tenure, discard } = this.#loaded.get(name.path) ?? (await this.#load(name, 'never'));
      if (topic.hasClients && !force) {
        throw new BrokerError('notAllowed', `${name.full} has connected producers or consumers`);
      }
      const { region } = tenure;
      const life = topic instanceof Topic ? topic.life : undefined;
      // A plain topic may share its name, and so its policies, with a partitioned one.
      const policies = (await this.catalog.partitionCount(name)) > 0 ? [] : [settingName('topics', name.path)];
      try {
        // Sealing would only have the ledger offloaded on its way to deletion.
        if (topic instanceof Topic) await topic.stop();
        // First, so that a deletion which is cut short can be repeated.
        if (await this.catalog.ownsSchemas(name)) {
          await new SchemaStore(region).drop(schemaPathOf(name), (transaction) => commitAsOwner(tenure, transaction));
        }
        const row = await region.topics.get(name.path);
        await commitAsOwner(tenure, {
          guards: [region.topics.guard(name.path, row)],
          puts: life ? [region.trash.put(stampName(life.origin), life)] : [],
          deletes: [region.topics.key(name.path), ...policies.map((setting) => region.settings.key(setting))],
        });
        if (topic instanceof Topic) await topic.forgetCursors();
      } finally {
        discard();
      }
      for (const setting of policies) await this.catalog.settings.refresh(setting);
      if (life) await dropAllSegments(region, life.origin);
    });
  }

  /** Called every few seconds. */
  sweep(): void {
    const nowMs = Date.now();
    const idle: Loaded[] = [];
    for (const loaded of this.#loaded.values()) {
      if (this.#transitions.has(loaded.topic.name.path)) continue;
      loaded.topic.sweep(nowMs);
      if (loaded.topic.hasClients) loaded.usedAtMs = nowMs;
      else if (this.#isIdle(loaded)) idle.push(loaded);
    }
    if (this.#isSweepUnloading) return;
    this.#isSweepUnloading = true;
    void this.#unloadEach(idle, (loaded) => this.#isIdle(loaded)).then(() => (this.#isSweepUnloading = false));
  }

  async close(): Promise<void> {
    this.#isStopping = true;
    await Promise.allSettled(this.#transitions.values());
    await this.#unloadEach([...this.#loaded.values()], () => true);
  }

  #isIdle({ topic, usedAtMs }: Loaded): boolean {
    return Date.now() - usedAtMs > IDLE_MS && !topic.hasClients && !topic.isBusy;
  }

  async #unloadEach(candidates: Loaded[], isDue: (loaded: Loaded) => boolean): Promise<void> {
    await mapConcurrently(candidates, UNLOADS_AT_ONCE, async (loaded) => {
      const { name } = loaded.topic;
      try {
        if (this.#loaded.get(name.path) === loaded && isDue(loaded)) await this.unload(name);
      } catch (error) {
        this.services.logger.warn({ topic: name.full }, `the topic is left for recovery: ${messageOf(error)}`);
      }
    });
  }

  #ensureLoaded(name: TopicName, creation: Creation): Loaded | Promise<Loaded> {
    const loaded = this.#transitions.has(name.path) ? undefined : this.#loaded.get(name.path);
    return loaded ?? this.#inTurn(name, async () => this.#loaded.get(name.path) ?? (await this.#load(name, creation)));
  }

  #inTurn<Result>({ path }: TopicName, transition: () => Promise<Result>): Promise<Result> {
    const result = (this.#transitions.get(path) ?? Promise.resolve()).then(transition);
    const settled = Promise.allSettled([result]).then(() => {
      if (this.#transitions.get(path) === settled) this.#transitions.delete(path);
    });
    this.#transitions.set(path, settled);
    return result;
  }

  async #load(name: TopicName, creation: Creation): Promise<Loaded> {
    if (this.#isStopping) throw new BrokerError('tryAgain', 'the broker is stopping');
    const shard = await this.shards.own(this.shardMap.shardOf(name));
    const { tenure } = shard;
    await this.catalog.namespace(name.namespace);
    const record =
      (await tenure.region.topics.get(name.path))?.value ?? (await this.#createRecord(name, tenure, creation));
    const discard = (): void => {
      if (this.#loaded.get(name.path)?.topic !== topic) return;
      this.#loaded.delete(name.path);
      tenure.signal.removeEventListener('abort', discard);
      topic.abandon();
    };
    const { services } = this;
    const policies = this.catalog.policiesOf(name);
    const topic = name.isPersistent
      ? await Topic.load(name, record, services, {
          tenure,
          cursorLog: await shard.cursorLog,
          policies,
          onFailure: discard,
        })
      : new NonPersistentTopic(name, await tenure.region.stamps.mint(), policies, services.logger);
    const loaded = { topic, tenure, usedAtMs: 0, discard };
    this.#loaded.set(name.path, loaded);
    tenure.signal.addEventListener('abort', discard);
    if (tenure.signal.aborted) discard();
    try {
      if (topic instanceof Topic) await inheritSubscriptions({ catalog: this.catalog, shardMap: this.shardMap }, topic);
    } catch (error) {
      discard();
      throw error;
    }
    topic.checkOpen();
    this.#applySettings(topic);
    return loaded;
  }

  #applySettings(topic: ServedTopic): void {
    const { catalog } = this;
    const { namespace } = topic.name;
    if (topic instanceof Topic) {
      topic.feeds.setPlan(catalog.planOf(topic.name));
      topic.log.place(catalog.placementOf(namespace));
    }
    topic.setPolicies(catalog.policiesOf(topic.name));
    if (!catalog.isWritable(topic.name)) for (const producer of topic.producers.all) producer.evict();
  }

  async #createRecord(name: TopicName, tenure: Tenure, creation: Creation): Promise<TopicRecord> {
    if (creation === 'never') throw new BrokerError('notFound', `${name.full} does not exist`);
    const guards = creation === 'ifAllowed' ? [await this.catalog.checkCreatable(name)] : [];
    const { stamps, topics } = tenure.region;
    const record = { origin: await stamps.mint(), resumptions: [] };
    await commitAsOwner(tenure, {
      guards: [...guards, topics.guard(name.path, undefined)],
      puts: [topics.put(name.path, record)],
    });
    return record;
  }

  async #unload(name: TopicName): Promise<void> {
    const loaded = this.#loaded.get(name.path);
    try {
      await loaded?.topic.close();
    } finally {
      loaded?.discard();
    }
  }
}
