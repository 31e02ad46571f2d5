import type { TopicRecord } from '../../../proto/generated/geminga/TopicRecord.js';
import type { TopicUpdate } from '../../../proto/generated/geminga/TopicUpdate.js';
import { TopicName } from '../../../lib/log/names.js';
import { tombstoneName } from '../../../lib/metadata/deletions.js';
import type { ShardMap } from '../../../lib/metadata/shard-map.js';
import { mapConcurrently } from '../../../lib/runtime/async.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import { Slices } from '../../../lib/runtime/slices.js';
import type { Catalog } from '../catalog.js';
import { bury, carryOver } from '../deletion/burial.js';
import { deleteLocally } from '../deletion/local-deletion.js';
import { TombstoneKeeper } from '../deletion/tombstone-keeper.js';
import { checkSameSide, DeletionRider, deletionsOf, unappliedTo, writeTombstone } from '../deletion/tombstone.js';
import { isDeletedEverywhere, isHeldElsewhere } from '../deletion/topic-settings.js';
import { BrokerError, toBrokerError } from '../errors.js';
import { NonPersistentTopic } from '../non-persistent/non-persistent-topic.js';
import type { Peers } from '../peers/peers.js';
import { checkAutoCreation } from '../topic/creation.js';
import { requirePersistent, type ServedTopic } from '../topic/served-topic.js';
import { Topic, type TopicServices } from '../topic/topic.js';
import { DormantTopics, type DormantTopic } from './dormant-topics.js';
import { inheritSubscriptions } from './inheritance.js';
import { SettingIndex } from './setting-index.js';
import type { Shards } from './shards.js';
import { SPARE_BOUNDS, SpareTopics, type Usage } from './spare-topics.js';
import { commitAsOwner, type Tenure } from './tenure.js';

/**
 * Whether a missing topic is created: never, if the catalog and the namespace's policy allow it, if the catalog does,
 * whatever they say, or for a peer's update.
 */
export type Creation = 'never' | 'ifAllowed' | 'byOperator' | 'always' | Pick<TopicUpdate, 'deletions'>;

export interface Loaded extends Usage {
  readonly topic: ServedTopic;
  readonly tenure: Tenure;
  /** The stamps of the deletions that this life has come after. */
  readonly deletions: readonly number[];
  /** Until then no setting is applied, so it has no feeds. */
  isReady: boolean;
  usedAtMs: number;
  heldUntilMs: number;
  /** Abandons the topic, and forgets it. */
  readonly discard: () => void;
}

const IDLE_MS = 60_000;
const VISIT_MS = 10_000;
const UNLOADS_AT_ONCE = 32;

/** The topics that are loaded. Loading, unloading and deleting one topic take turns. */
export class TopicRegistry {
  readonly #loaded = new Map<string, Loaded>();
  readonly #dormant = new DormantTopics();
  readonly #bySetting = new SettingIndex<Loaded>();
  readonly #transitions = new Map<string, Promise<unknown>>();
  readonly #spare = new SpareTopics<Loaded>({
    loaded: this.#loaded,
    idleMs: IDLE_MS,
    isFree: (loaded) => !this.#isStopping && !loaded.topic.name.isReserved && this.#isFree(loaded),
    unload: (loaded) => this.#unloadOrLeave(loaded),
  });
  readonly #keeper: TombstoneKeeper;
  #isSweeping = false;
  #isSweepUnloading = false;
  #isStopping = false;

  constructor(
    private readonly shards: Shards,
    private readonly shardMap: ShardMap,
    private readonly catalog: Catalog,
    private readonly peers: Peers,
    private readonly services: TopicServices,
  ) {
    catalog.settings.onChange((name) => {
      for (const { topic, deletions, isReady } of this.#bySetting.under(name)) {
        if (!isReady) continue;
        // The settings of a topic that is about to be deleted may be those of its successor.
        if (unappliedTo(catalog, topic.name, deletions).length === 0) this.#applySettings(topic);
      }
    });
    this.#keeper = new TombstoneKeeper({
      catalog,
      shardMap,
      logger: services.logger,
      isOwner: (shard) => shards.isOwner(shard),
      applyTombstone: (name) => this.#inTurn(name, () => this.#applyTombstone(name)),
    });
  }

  isLoaded(name: TopicName): boolean {
    return this.#loaded.has(name.path);
  }

  loadedIn(namespace: string): ServedTopic[] {
    return Array.from(this.#loaded.values(), ({ topic }) => topic).filter(({ name }) => name.namespace === namespace);
  }

  get all(): Iterable<Readonly<Loaded>> {
    return this.#loaded.values();
  }

  /** Tenants' topics, loaded or with a backlog, each at most once. It gives way to other work as it goes. */
  async *walk(slices: Slices): AsyncGenerator<ServedTopic | DormantTopic> {
    const dormant = this.#dormant.all();
    for (const { topic, isReady } of [...this.#loaded.values()]) {
      if (isReady && !topic.name.isReserved) yield topic;
      if (slices.isOver) await slices.next();
    }
    for (const topic of dormant) {
      // A change of its regions reaches only a topic that is loaded.
      const regions = topic.peers.length > 0 ? this.catalog.peersOf(topic.name) : [];
      const peers = topic.peers.filter(({ name }) => regions.includes(name));
      yield peers.length < topic.peers.length ? { ...topic, peers } : topic;
      if (slices.isOver) await slices.next();
    }
  }

  /** For a shard that is marked as leaving: its topics, once none is being loaded, unloaded or deleted. */
  async settledOn(shard: number): Promise<Loaded[]> {
    const changing = [...this.#transitions].filter(([path]) => this.shardMap.shardOf(TopicName.parse(path)) === shard);
    await Promise.all(changing.map(([, transition]) => transition));
    return [...this.#loaded.values()].filter(({ tenure }) => tenure.shard === shard);
  }

  /** For a pass over many topics, which must not keep them all loaded. */
  async visit(name: TopicName): Promise<ServedTopic> {
    const loaded = await this.#ensureLoaded(name, 'never');
    loaded.usedAtMs = Math.max(loaded.usedAtMs, Date.now() - IDLE_MS + VISIT_MS);
    loaded.heldUntilMs = Date.now() + VISIT_MS;
    return loaded.topic;
  }

  /** For what only a persistent topic can do. */
  async open(name: TopicName, creation: Creation): Promise<Topic> {
    return requirePersistent(await this.serve(name, name.isPersistent ? creation : 'never'));
  }

  /** One of the region's own, which is created if it is missing. */
  async openReserved(name: TopicName): Promise<Topic> {
    const loaded = await this.#ensureLoaded(name, 'always');
    loaded.usedAtMs = Date.now();
    return requirePersistent(loaded.topic);
  }

  async serve(name: TopicName, creation: Creation): Promise<ServedTopic> {
    if (name.isReserved) throw new BrokerError('notFound', `namespace ${name.namespace} does not exist`);
    const loaded = await this.#ensureLoaded(name, creation);
    loaded.usedAtMs = Date.now();
    return loaded.topic;
  }

  /** Loads a topic for just as long as its feeds need it. */
  async wake(name: TopicName): Promise<void> {
    if (!name.isPersistent) return;
    const loaded = await this.#ensureLoaded(name, 'never');
    // Some of the work that it is woken for starts only at a sweep.
    loaded.heldUntilMs = Date.now() + VISIT_MS;
  }

  create(name: TopicName): Promise<void> {
    return this.#inTurn(name, async () => {
      if (await this.catalog.exists(name)) throw new BrokerError('conflict', `${name.full} already exists`);
      await this.#load(name, 'byOperator');
    });
  }

  unload(name: TopicName): Promise<void> {
    return this.#inTurn(name, () => this.#unload(name));
  }

  delete(name: TopicName, force: boolean): Promise<void> {
    return this.#inTurn(name, async () => {
      const { catalog } = this;
      const isEverywhere = isDeletedEverywhere(catalog, name);
      // A partition that has not been used here may have been in another region.
      const isOwed = isEverywhere && name.isPersistent && (await catalog.isBeingDeleted(name));
      const { topic, tenure, deletions, discard } =
        this.#loaded.get(name.path) ?? (await this.#load(name, isOwed ? 'always' : 'never'));
      if (topic.hasClients && !force) {
        throw new BrokerError('notAllowed', `${name.full} has connected producers or consumers`);
      }
      try {
        // Sealing would only have the ledger offloaded on its way to deletion.
        if (topic instanceof Topic) await topic.stop();
        if (topic instanceof Topic && isEverywhere) {
          await writeTombstone(catalog, topic);
          await bury(catalog, topic, deletions);
        } else {
          await deleteLocally(catalog, topic, tenure);
        }
      } finally {
        discard();
      }
      this.#shedCursors(tenure);
    });
  }

  /** Called every few seconds. It gives way to other work as it goes. */
  async sweep(): Promise<void> {
    if (this.#isSweeping) return;
    this.#keeper.sweep();
    const slices = new Slices();
    const idle: Loaded[] = [];
    for (const loaded of this.#loaded.values()) {
      if (this.#transitions.has(loaded.topic.name.path) || this.shardMap.leaving(loaded.tenure.shard)) continue;
      const nowMs = Date.now();
      loaded.topic.sweep(nowMs);
      if (loaded.topic.hasClients) loaded.usedAtMs = nowMs;
      else if (this.#isIdle(loaded)) idle.push(loaded);
      if (!slices.isOver) continue;
      this.#isSweeping = true;
      await slices.next();
      this.#isSweeping = false;
    }
    this.#spare.look();
    if (this.#isSweepUnloading) return;
    this.#isSweepUnloading = true;
    await this.#unloadEach(idle, (loaded) => this.#isIdle(loaded));
    this.#isSweepUnloading = false;
  }

  async close(): Promise<void> {
    this.#isStopping = true;
    this.#keeper.stop();
    await Promise.allSettled(this.#transitions.values());
    await this.#unloadEach([...this.#loaded.values()], () => true);
  }

  #isIdle(loaded: Loaded): boolean {
    return Date.now() - loaded.usedAtMs > IDLE_MS && this.#isFree(loaded);
  }

  /** Whether an unload would start at once, and cut nothing short. */
  #isFree(loaded: Loaded): boolean {
    const { topic, tenure } = loaded;
    const { path } = topic.name;
    if (topic.hasClients || topic.isBusy || this.#loaded.get(path) !== loaded) return false;
    return !this.#transitions.has(path) && !this.shardMap.leaving(tenure.shard);
  }

  async #unloadEach(candidates: Loaded[], isDue: (loaded: Loaded) => boolean): Promise<void> {
    await mapConcurrently(candidates, UNLOADS_AT_ONCE, async (loaded) => {
      if (this.#loaded.get(loaded.topic.name.path) === loaded && isDue(loaded)) await this.#unloadOrLeave(loaded);
    });
  }

  async #unloadOrLeave({ topic: { name } }: Loaded): Promise<void> {
    try {
      await this.unload(name);
    } catch (error) {
      this.services.logger.warn({ topic: name.full }, `the topic is left for recovery: ${messageOf(error)}`);
    }
  }

  #ensureLoaded(name: TopicName, creation: Creation): Loaded | Promise<Loaded> {
    const loaded = this.#transitions.has(name.path) ? undefined : this.#loaded.get(name.path);
    if (loaded && !this.shardMap.leaving(loaded.tenure.shard)) return loaded;
    return this.#inTurn(name, async () => this.#loaded.get(name.path) ?? (await this.#load(name, creation)));
  }

  #inTurn<Result>(name: TopicName, transition: () => Promise<Result>): Promise<Result> {
    const leaving = this.shardMap.leaving(this.shardMap.shardOf(name));
    if (leaving) return leaving.then(() => this.#inTurn(name, transition));
    const { path } = name;
    const result = (this.#transitions.get(path) ?? Promise.resolve()).then(transition);
    const settled = Promise.allSettled([result]).then(() => {
      if (this.#transitions.get(path) === settled) this.#transitions.delete(path);
    });
    this.#transitions.set(path, settled);
    return result;
  }

  /** In the topic's turn. What is left of the topic stays loaded, for the other regions to get. */
  async #applyTombstone(name: TopicName): Promise<void> {
    const loaded = this.#loaded.get(name.path);
    if (loaded && !(await this.#buryIfDeleted(loaded))) return;
    if (!(await this.catalog.exists(name))) return;
    await this.#load(name, 'never').catch((error: unknown) => {
      if (toBrokerError(error).kind !== 'notFound') throw error;
    });
  }

  /** Says whether a tombstone was due, which unloads the topic. */
  async #buryIfDeleted({ topic, deletions, discard }: Loaded): Promise<boolean> {
    if (!(topic instanceof Topic) || unappliedTo(this.catalog, topic.name, deletions).length === 0) return false;
    try {
      await topic.stop();
      await bury(this.catalog, topic, deletions);
      return true;
    } finally {
      discard();
    }
  }

  async #load(name: TopicName, creation: Creation): Promise<Loaded> {
    const room = name.isReserved ? undefined : this.#spare.makeRoom();
    if (room) await room;
    if (this.#isStopping) throw new BrokerError('tryAgain', 'the broker is stopping');
    this.#dormant.forget(name);
    const shard = await this.shards.own(this.shardMap.shardOf(name));
    const { tenure } = shard;
    if (!name.isReserved) await this.catalog.namespace(name.namespace);
    const record =
      (await tenure.region.topics.get(name.path))?.value ?? (await this.#createRecord(name, tenure, creation));
    const discard = (): void => {
      if (this.#loaded.get(name.path)?.topic !== topic) return;
      this.#loaded.delete(name.path);
      this.#bySetting.delete(name, loaded);
      tenure.signal.removeEventListener('abort', discard);
      topic.abandon();
    };
    const { services } = this;
    const policies = this.catalog.policiesOf(name);
    const topic = name.isPersistent
      ? await Topic.load(name, record, services, {
          tenure,
          cursorLog: shard.cursorLog,
          policies,
          onFailure: discard,
        })
      : new NonPersistentTopic(name, await tenure.region.stamps.mint(), policies, services.logger, services.limits);
    const deletions = record.rebirth?.deletions ?? [];
    const isWantedBack = this.#spare.isWantedBack(name.path);
    const loaded = { topic, tenure, deletions, isReady: false, usedAtMs: 0, heldUntilMs: 0, isWantedBack, discard };
    this.#loaded.set(name.path, loaded);
    this.#bySetting.add(name, loaded);
    tenure.signal.addEventListener('abort', discard);
    if (tenure.signal.aborted) discard();
    try {
      if (topic instanceof Topic) {
        if (record.rebirth?.predecessor) await carryOver(topic, record.rebirth, services, await shard.cursorLog);
        await inheritSubscriptions({ catalog: this.catalog, shardMap: this.shardMap, peers: this.peers }, topic);
        topic.riders.unshift(new DeletionRider(this.catalog, name, deletions));
      }
    } catch (error) {
      discard();
      throw error;
    }
    if (await this.#buryIfDeleted(loaded)) return this.#load(name, creation);
    topic.checkOpen();
    loaded.isReady = true;
    loaded.heldUntilMs = Date.now() + SPARE_BOUNDS.graceMs;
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
    const isChecked = creation === 'ifAllowed' || creation === 'byOperator';
    const guards = isChecked ? [await this.catalog.checkCreatable(name)] : [];
    if (creation === 'ifAllowed') checkAutoCreation(this.catalog, name);
    const { stamps, topics } = tenure.region;
    // The topic's last owner may have deleted it just now.
    if (isHeldElsewhere(this.catalog, name)) await this.catalog.settings.refresh(tombstoneName(name));
    const deletions = deletionsOf(this.catalog, name).map(({ stamp }) => stamp);
    if (typeof creation === 'object') checkSameSide(this.catalog, name, deletions, creation.deletions);
    const rebirth = deletions.length > 0 && { rebirth: { deletions, predecessor: 0, covered: [] } };
    const record = { origin: await stamps.mint(), resumptions: [], ...rebirth };
    const store = (): Promise<void> =>
      commitAsOwner(tenure, {
        guards: [...guards, topics.guard(name.path, undefined)],
        puts: [topics.put(name.path, record)],
      });
    await (isChecked ? this.catalog.allowances.forTopic(name, 1, store) : store());
    return record;
  }

  async #unload(name: TopicName): Promise<void> {
    const loaded = this.#loaded.get(name.path);
    try {
      await loaded?.topic.close();
      if (loaded?.topic instanceof Topic && !name.isReserved) this.#dormant.note(loaded.topic);
    } finally {
      loaded?.discard();
    }
    if (loaded) this.#shedCursors(loaded.tenure);
  }

  #shedCursors({ shard }: Tenure): void {
    // A log that fails to open has its shard dropped.
    this.shards.get(shard)?.cursorLog.then(
      (log) => {
        log.shedUnloaded(() => !this.#isStopping && !this.shardMap.leaving(shard));
      },
      () => undefined,
    );
  }
}
