import type { LimitFunction } from 'p-limit';
import type { Logger } from 'pino';
import type { TopicRecord } from '../../../proto/generated/geminga/TopicRecord.js';
import { gapsToRecords } from '../../../lib/log/gaps.js';
import type { TopicName } from '../../../lib/log/names.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import type { Position } from '../../../lib/log/position.js';
import type { Policies } from '../../../lib/metadata/policies.js';
import { tagOf } from '../../../lib/metadata/stamps.js';
import type { Histogram } from '../../../lib/metrics/histogram.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import { Compaction } from '../compaction/compaction.js';
import type { CompactionServices } from '../compaction/services.js';
import type { CursorLog } from '../cursors/cursor-log.js';
import { TopicCursors } from '../cursors/topic-cursors.js';
import type { TopicState } from '../cursors/topic-state.js';
import type { DelayBudget } from '../delay/delay-budget.js';
import { TopicDelays } from '../delay/topic-delays.js';
import type { KeySample } from '../doctor/key-sample.js';
import { BrokerError } from '../errors.js';
import { Switching } from '../failover/switching.js';
import { TopicLimits, type LimitServices } from '../limits/topic-limits.js';
import { Annexes } from '../log/annexes.js';
import { TopicCache, type BlockCache } from '../log/block-cache.js';
import { LogReader } from '../log/log-reader.js';
import type { TopicLife } from '../log/offloaders.js';
import { SegmentList } from '../log/segment-list.js';
import { StoredBlocks, type BlockSources } from '../log/stored-blocks.js';
import { TopicLog } from '../log/topic-log.js';
import type { Tenure } from '../ownership/tenure.js';
import type { FeedLinks } from '../replication/feed-links.js';
import { Feeds } from '../replication/feeds.js';
import { RegionalSubscriptions } from '../replication/regional-subscriptions.js';
import type { Rider } from '../replication/rider.js';
import { SideOrigins } from '../replication/side-origins.js';
import { forgetOldTombstones } from '../replication/unsubscribed.js';
import { ZeroLoss } from '../replication/zero-loss.js';
import { inheritedCheckpoint, learnSideOrigins } from '../restore/first-load.js';
import { Retention } from '../retention/retention.js';
import { Sealing } from '../retention/sealing.js';
import type { TopicTrace } from '../trace/topic-trace.js';
import type { Tracer } from '../trace/tracer.js';
import { Tracing } from '../trace/tracing.js';
import { Twins } from '../twins/twins.js';
import type { Consumer } from './consumer.js';
import { MessageIds } from './message-ids.js';
import { ProducerHistory } from './producer-history.js';
import { Producers, type ProducedTopic } from './producers.js';
import { areSamePolicies } from './shared-policies.js';
import type { SubscribedTopic } from './subscription.js';
import { Subscriptions } from './subscriptions.js';
import { Termination } from './termination.js';
import type { TopicPart } from './topic-part.js';

/** What all the topics of a broker share. */
export interface TopicServices {
  readonly sources: BlockSources;
  readonly cache: BlockCache;
  readonly delayBudget: DelayBudget;
  readonly compaction: CompactionServices;
  readonly feedLinks: FeedLinks;
  readonly limits: LimitServices;
  readonly publishTimes: Histogram;
  readonly tracer?: Tracer;
  readonly logger: Logger;
  readonly ledgerBytesMax: number;
  readonly ledgerMsMax: number;
  readonly limitSeals: LimitFunction;
  readonly clockSkewMs: number;
}

export interface TopicHome {
  readonly tenure: Tenure;
  readonly cursorLog: Promise<CursorLog>;
  readonly policies: Policies;
  /** The topic's log has failed, and the topic has been abandoned. */
  readonly onFailure: (error: Error) => void;
}

/** Bounds what a new owner has to read to rebuild the producers' marks. */
const CHECKPOINT_AFTER_BYTES = 16 << 20;

/** A topic that is loaded on its owner. */
export class Topic implements SubscribedTopic, ProducedTopic {
  policies: Policies;
  readonly tenure: Tenure;
  readonly logger: Logger;
  readonly annexes: Annexes;
  readonly life: TopicLife;
  readonly log: TopicLog;
  readonly stored: StoredBlocks;
  readonly reader: LogReader;
  readonly ids: MessageIds;
  readonly cursors: TopicCursors;
  readonly producers: Producers;
  readonly subscriptions: Subscriptions;
  readonly limits: TopicLimits;
  readonly feeds: Feeds;
  readonly riders: Rider[] = [];
  readonly sideOrigins: SideOrigins;
  readonly regional: RegionalSubscriptions;
  readonly zeroLoss = new ZeroLoss(this);
  readonly twins: Twins;
  readonly delays: TopicDelays;
  readonly termination: Termination;
  readonly compaction: Compaction;
  readonly retention: Retention;
  readonly switching: Switching;
  /** Its shard is being handed over, so its consumers stay, and may acknowledge, until it is abandoned. */
  isMoving = false;
  /** Only while the doctor wants one. */
  keySample: KeySample | undefined;
  /** Only while the namespace is traced. */
  trace: TopicTrace | undefined;
  readonly #parts: TopicPart[];
  #bytesSinceCheckpoint = 0;
  #isClosed = false;

  private constructor(
    readonly name: TopicName,
    private readonly services: TopicServices,
    home: TopicHome,
    state: TopicState,
    recovered: { segments: SegmentList; end: Position; annexes: Annexes; cursorLog: CursorLog },
    { resumptions, ancestry, isTerminated = false }: TopicRecord,
  ) {
    const { origin } = state;
    const checkpoint = state.checkpoint ?? inheritedCheckpoint(ancestry);
    const logger = (this.logger = services.logger.child({ topic: name.full }));
    this.policies = home.policies;
    this.tenure = home.tenure;
    this.annexes = recovered.annexes;
    this.life = { topic: name.full, origin };
    this.log = new TopicLog(recovered.segments, recovered.end, services, {
      confirmed: (block, enteredAtMs) => {
        services.publishTimes.observe(performance.now() - enteredAtMs, block.endOffset - block.firstOffset);
        this.#onConfirmed(block);
      },
      failed: (error) => {
        logger.warn(`unloading the topic: ${messageOf(error)}`);
        home.onFailure(error);
      },
    });
    this.stored = new StoredBlocks(this.life, this.log, services.sources, this);
    this.reader = new LogReader(this.log, this.stored, new TopicCache(services.cache), () =>
      Math.min(this.subscriptions.neededFrom, this.feeds.neededFrom),
    );
    this.ids = new MessageIds(origin, this.reader, resumptions, ancestry?.ancestors);
    this.cursors = new TopicCursors(state, recovered.cursorLog, home.tenure.region.name, (record) => {
      this.feeds.share(record);
    });
    const sendOrigin = resumptions.at(-1)?.origin ?? origin;
    const { region } = home.tenure;
    const mint = (): Promise<number> => region.stamps.mint(sendOrigin);
    this.sideOrigins = new SideOrigins({ region: region.name, sendOrigin, mint }, checkpoint);
    this.twins = new Twins(this, checkpoint);
    const history = new ProducerHistory(this.reader, sendOrigin, checkpoint, home.policies.deduplication);
    this.producers = new Producers(this, sendOrigin, history, checkpoint?.admission);
    this.subscriptions = new Subscriptions(this, this.cursors);
    const countLateAcks = (): number => this.subscriptions.all.filter(({ hasLateAcks }) => hasLateAcks).length;
    this.regional = new RegionalSubscriptions(this, checkpoint);
    const { reader, cursors, sideOrigins, regional, riders } = this;
    this.feeds = new Feeds(
      { path: name.path, region: region.name, reader, cursors, sideOrigins, regional, riders, logger, countLateAcks },
      services.feedLinks,
    );
    this.termination = new Termination(this, isTerminated);
    this.compaction = new Compaction(this, services.compaction);
    const mayNameTimes = (block: TopicBlock): boolean => this.producers.hasNamedTimes || block.origin !== sendOrigin;
    this.delays = new TopicDelays(this, services.delayBudget, checkpoint, mayNameTimes);
    this.retention = new Retention(this, services.sources.offloaders);
    this.switching = new Switching(this, services.clockSkewMs);
    this.limits = new TopicLimits(services.limits, this);
    this.#parts = [
      this.limits,
      this.twins,
      this.producers,
      this.termination,
      this.annexes,
      this.compaction,
      this.delays,
      this.retention,
      new Sealing(this, services),
      this.switching,
      this.zeroLoss,
      regional,
      new Tracing(this, services.tracer),
    ];
    riders.push(this.switching, this.zeroLoss, regional);
  }

  /** Fences the previous owner, and rebuilds the topic from what that one stored. */
  static async load(name: TopicName, record: TopicRecord, services: TopicServices, home: TopicHome): Promise<Topic> {
    const { origin } = record;
    const life = { topic: name.full, origin };
    const [recovered, cursorLog, annexes] = await Promise.all([
      SegmentList.recover(home.tenure, life),
      home.cursorLog,
      // Until its cursor log is fenced, the previous owner can still have a checkpoint name an annex.
      home.cursorLog.then(() => Annexes.load(home.tenure, life)),
    ]);
    const state = await cursorLog.load(origin);
    const topic = new Topic(name, services, home, state, { ...recovered, annexes, cursorLog }, record);
    try {
      const checkpoint = state.checkpoint ?? inheritedCheckpoint(record.ancestry);
      if (record.ancestry && !state.checkpoint)
        await learnSideOrigins(topic.reader, topic.sideOrigins, record.ancestry);
      for await (const block of topic.reader.scan(checkpoint?.offset ?? 0, recovered.end.offset)) {
        if (tagOf(block.origin) === tagOf(origin)) topic.producers.history?.replay(block);
        topic.sideOrigins.learn(block);
        topic.twins.onRecovered(block);
        topic.delays.onRecovered(block);
      }
      // After a restore that lost the log's tail, the checkpoint would vouch for entries that are yet to come.
      if ((state.checkpoint?.offset ?? 0) > recovered.end.offset) await topic.saveCheckpoint();
      for (const part of topic.#parts) await part.load?.();
      return topic;
    } catch (error) {
      topic.abandon();
      throw error;
    }
  }

  get hasClients(): boolean {
    return this.producers.all.length > 0 || this.subscriptions.consumerCount > 0;
  }

  /** Whether it has work of its own to finish. */
  get isBusy(): boolean {
    return this.feeds.isBusy || this.#parts.some((part) => part.isBusy);
  }

  get isTerminated(): boolean {
    return this.termination.isDone;
  }

  setPolicies(policies: Policies): void {
    const previous = this.policies;
    this.policies = policies;
    if (areSamePolicies(previous, policies)) return;
    for (const part of this.#parts) part.onPolicies?.(previous);
    this.subscriptions.onPolicies(previous);
  }

  checkOpen(): void {
    if (this.#isClosed) throw new BrokerError('tryAgain', `${this.name.full} has been unloaded`);
  }

  checkTakesProducers(): void {
    this.checkOpen();
    this.termination.checkNotBegun();
    const { refusal } = this.zeroLoss;
    if (refusal) throw refusal;
  }

  async saveCheckpoint(): Promise<void> {
    this.checkOpen();
    this.#checkpoint(true);
    await this.cursors.save();
  }

  /** For before anything is appended. A write that found no room would unload the topic, and its consumers with it. */
  checkRoom(): void {
    this.termination.checkNotBegun();
    const full = this.services.sources.ledgers.whyFull(this.log.segments.placement);
    if (full) throw full;
    this.retention.checkQuotas();
  }

  isReplicated(subscriptionName: string): boolean {
    return this.feeds.all.length > 0 && !this.regional.has(subscriptionName);
  }

  unsubscribe(name: string, force: boolean, by?: Consumer): Promise<void> {
    this.checkOpen();
    const removed = this.subscriptions.unsubscribe(name, { by, force, isReplicated: this.isReplicated(name) });
    this.regional.rejoin(name);
    return removed;
  }

  /** Called every few seconds. */
  sweep(nowMs: number): void {
    this.subscriptions.sweep(nowMs);
    this.feeds.sweep(nowMs);
    forgetOldTombstones(this.cursors, nowMs);
    for (const part of this.#parts) part.sweep?.(nowMs);
    this.#checkpoint();
  }

  /** Sends the clients away, and waits for what they had under way. `abandon` must follow, whatever happens. */
  async stop(): Promise<void> {
    const subscriptions = this.subscriptions.all;
    // First, since these acks are dropped once the topic counts as closed.
    await Promise.all(subscriptions.map((subscription) => subscription.settleAcks()));
    this.#evictClients(this.isMoving);
    await this.log.stop();
  }

  /** Stops, then saves everything and seals the open ledger. */
  async close(): Promise<void> {
    await this.stop();
    for (const part of this.#parts) await part.close?.();
    this.#checkpoint();
    await this.cursors.save();
    await this.log.sealLast();
  }

  /** For once it has been deleted. */
  forgetCursors(): Promise<void> {
    this.cursors.deleteAll();
    return this.cursors.save();
  }

  /** Lets go at once. The next owner recovers whatever was under way. */
  abandon(): void {
    this.#evictClients();
    this.log.abandon(new BrokerError('tryAgain', `${this.name.full} has been unloaded`));
    for (const part of this.#parts) part.abandon?.();
    this.feeds.close();
    this.reader.close();
    this.cursors.release();
  }

  #evictClients(keepsConsumers = false): void {
    this.#isClosed = true;
    for (const producer of this.producers.all) producer.evict();
    if (!keepsConsumers) for (const subscription of this.subscriptions.all) subscription.evictConsumers();
  }

  #onConfirmed(block: TopicBlock): void {
    this.reader.offer(block);
    this.sideOrigins.learn(block);
    // By name, since a loop over parts of many shapes is slow for every block.
    this.delays.onConfirmed(block);
    this.compaction.onConfirmed(block);
    this.retention.onConfirmed(block);
    this.switching.onConfirmed(block);
    this.keySample?.note(block);
    this.trace?.stored(block);
    const consumersNeedFrom = this.subscriptions.dispatch();
    this.feeds.onConfirmed(block);
    this.reader.keepFrom(Math.min(consumersNeedFrom, this.feeds.neededFrom));
    this.#bytesSinceCheckpoint += block.bytes.length;
    if (this.#bytesSinceCheckpoint >= CHECKPOINT_AFTER_BYTES) this.#checkpoint();
  }

  #checkpoint(isDue = this.producers.hasChanged || this.delays.hasChanged || this.regional.hasChanged): void {
    const offset = this.reader.endOffset;
    const peers = this.feeds.takeProgress();
    const { checkpoint, cursors } = this.cursors.state;
    const isUnnamed = !checkpoint && cursors.size > 0;
    if (offset === (checkpoint?.offset ?? 0) && !peers.hasMoved && !isUnnamed && !isDue) return;
    this.#bytesSinceCheckpoint = 0;
    const marks = this.producers.checkpoint(this.termination.hasBegun);
    const delays = this.delays.checkpoint();
    const { gaps } = this.reader;
    const removed = gaps.length > 0 && { removed: { gaps: gapsToRecords(gaps) } };
    this.cursors.checkpoint({
      topic: this.name.full,
      offset,
      peers: peers.progress,
      delays,
      twins: this.twins.checkpoint(),
      ...marks,
      ...removed,
      ...this.sideOrigins.checkpoint(),
      ...this.regional.checkpoint(),
    });
  }
}
