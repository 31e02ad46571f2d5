import type { AdmissionRecord } from '../../../proto/generated/geminga/AdmissionRecord.js';
import type { TopicCheckpoint } from '../../../proto/generated/geminga/TopicCheckpoint.js';
import type { IoPriority, Policies } from '../../../lib/metadata/policies.js';
import { tagOf } from '../../../lib/metadata/stamps.js';
import { BrokerError, toBrokerError } from '../errors.js';
import { probeRivals, whyNoProducer, whyTooLarge } from '../limits/client-counts.js';
import type { TopicLimits } from '../limits/topic-limits.js';
import type { MessageFacts } from '../protocol/hot-commands.js';
import type { SideOrigins } from '../replication/side-origins.js';
import type { ZeroLoss } from '../replication/zero-loss.js';
import type { TopicTrace } from '../trace/topic-trace.js';
import { SEQUENCES_MAX } from './deduplication.js';
import { Meter } from './meter.js';
import type { ProducerHistory } from './producer-history.js';
import { PLAIN_TERMS, type ProducerIdentity, type ProducerTerms } from './producer-identity.js';
import { Producer, type ProducerHost, type ProducerLog } from './producer.js';
import { RefusedSends } from './refused-sends.js';
import { TopicAccess } from './topic-access.js';

/** What producers need of their topic. */
export interface ProducedTopic {
  readonly name: { readonly full: string };
  readonly policies: Policies;
  readonly log: ProducerLog;
  readonly limits: TopicLimits;
  readonly feeds?: { readonly all: readonly unknown[] };
  readonly sideOrigins?: SideOrigins;
  readonly zeroLoss?: ZeroLoss;
  readonly trace?: TopicTrace | undefined;
  /** Throws unless the topic takes new producers. */
  checkTakesProducers(): void;
  /** Resolves when a checkpoint made now is durable. */
  saveCheckpoint(): Promise<void>;
}

/** The producers of one topic: who is let in, and when. */
export class Producers implements ProducerHost {
  readonly meter = new Meter();
  readonly refused = new RefusedSends();
  readonly fullName: string;
  readonly log: ProducerLog;
  readonly sideOrigins: SideOrigins | undefined;
  readonly zeroLoss: ZeroLoss | undefined;
  /** Whether the last checkpoint is out of date in what its offset does not show. */
  hasChanged: boolean;
  hasNamedTimes = false;
  readonly #access: TopicAccess;

  /** With no history, resends are not recognised and nothing is deduplicated. */
  constructor(
    private readonly topic: ProducedTopic,
    readonly origin: number,
    readonly history: ProducerHistory | undefined,
    stored?: AdmissionRecord | null,
  ) {
    this.fullName = topic.name.full;
    this.log = topic.log;
    this.sideOrigins = topic.sideOrigins;
    this.zeroLoss = topic.zeroLoss;
    this.#access = new TopicAccess(this.fullName, (stored?.epochCount ?? 0) - 1);
    this.hasChanged =
      stored?.sequences.some(({ name, absentSinceMs }) => !history?.deduplication.covers(name) || !absentSinceMs) ??
      false;
  }

  get trace(): TopicTrace | undefined {
    return this.topic.trace;
  }

  get ioPriority(): IoPriority {
    return this.topic.policies.ioPriority;
  }

  /** Those that wait too. */
  get all(): Producer[] {
    return [...this.#access.waiting, ...this.#access.attached.values()];
  }

  get exclusive(): Producer | undefined {
    return this.#access.exclusive;
  }

  get attached(): Producer[] {
    return [...this.#access.attached.values()];
  }

  get waitingCount(): number {
    return this.#access.waiting.size;
  }

  /** -1 if the topic has never had an exclusive producer. */
  get epoch(): number {
    return this.#access.epoch;
  }

  /**
   * `isNewName` means that the broker has just made the name up, so nothing can have been stored under it.
   * A producer that has to wait is returned without an admission, and the caller must heed its `turn`.
   */
  async attach(identity: ProducerIdentity, isNewName: boolean, terms: ProducerTerms = PLAIN_TERMS): Promise<Producer> {
    const { name } = identity;
    const access = this.#access;
    if (terms.accessMode !== 'ExclusiveWithFencing') await this.#probeRivals(identity, terms);
    // What that connection sent must be in the history before this one's resends are judged by it.
    if (!isNewName && !access.attached.has(name)) await this.log.settle(this.origin);
    if (this.#hasMovedHere(name, terms) && this.history?.deduplication.forget(name)) await this.topic.saveCheckpoint();
    this.topic.checkTakesProducers();
    const unencrypted = this.#whyUnencrypted(terms.isEncrypted);
    if (unencrypted) throw unencrypted;
    const limits = this.topic.limits.ofProducers;
    const isBack = limits?.welcomeBack(access.attached.get(name), identity, terms);
    const verdict = isBack ? 'enter' : access.judge(identity, terms);
    const crowded = isBack === true || verdict === 'fence' || verdict === 'replace' ? undefined : this.#whyCrowded();
    if (crowded) throw crowded;
    this.refused.checkMayAttach(name);
    const producer = new Producer(this, identity, terms);
    if (verdict === 'wait') {
      access.waiting.add(producer);
      return producer;
    }
    this.#remember(name);
    if (verdict !== 'enter') {
      const cause = new BrokerError('refusedForGood', `producer ${name} has taken ${this.fullName} for itself`);
      if (verdict === 'fence') this.dismissAll(cause);
      else access.exclusive?.dismiss(cause);
    }
    if (terms.accessMode === 'Shared') {
      access.enter(producer);
      this.#admit(producer, isNewName);
    } else {
      await Promise.all([producer.turn, this.#beginEpoch(producer)]);
    }
    return producer;
  }

  detach(producer: Producer): void {
    this.topic.limits.ofProducers?.onDetached(producer);
    const { deduplication } = this.history ?? {};
    if (this.#access.leave(producer) && deduplication?.covers(producer.identity.name)) {
      deduplication.detach(producer.identity.name, Date.now());
      this.hasChanged = true;
    }
    if (!this.#access.next) return;
    // Not at once, since the next may be about to go too: on the same connection, or with the whole topic.
    queueMicrotask(() => {
      const { next } = this.#access;
      if (next) void this.#beginEpoch(next);
    });
  }

  askForResends(producer: Producer): void {
    const limits = this.topic.limits.ofProducers;
    if (limits) limits.sendAway(producer);
    else producer.evict();
  }

  dismissAll(cause: BrokerError): void {
    for (const producer of this.all) producer.dismiss(cause);
  }

  refusalOf({ isEncrypted, deliverAtTime, publishTime }: MessageFacts, payloadBytes: number): BrokerError | undefined {
    if (deliverAtTime > 0) {
      const { isActive, delayMsMax } = this.topic.policies.delayedDelivery;
      // From the publish time, so that a send which is repeated gets the same answer.
      const delayMs = deliverAtTime - publishTime;
      if (isActive && delayMsMax > 0 && delayMs > delayMsMax) {
        return new BrokerError('notAllowed', `a delay of ${delayMs} ms is over the topic's limit of ${delayMsMax} ms`);
      }
    }
    return this.#whyUnencrypted(isEncrypted) ?? whyTooLarge(this.topic.policies, payloadBytes);
  }

  onPolicies(previous: Policies): void {
    for (const producer of this.all) {
      const unencrypted = this.#whyUnencrypted(producer.terms.isEncrypted);
      if (unencrypted) producer.dismiss(unencrypted);
    }
    const { history, topic } = this;
    if (!history || topic.policies.deduplication === previous.deduplication) return;
    const { deduplication } = history;
    deduplication.switchPolicy(topic.policies.deduplication);
    for (const name of this.#access.attached.keys())
      if (deduplication.covers(name)) deduplication.attach(name, Date.now());
    this.hasChanged = true;
  }

  /** Called every few seconds. */
  sweep(nowMs: number): void {
    this.meter.endInterval(nowMs);
    for (const producer of this.#access.attached.values()) producer.meter.endInterval(nowMs);
  }

  /** Their part of the topic's checkpoint. Also forgets those that have been absent too long. */
  checkpoint(isTerminated: boolean): Pick<TopicCheckpoint, 'producers' | 'forgottenThroughTime' | 'admission'> {
    this.hasChanged = false;
    const { marks, deduplication } = this.history ?? {};
    deduplication?.forgetAbsent(Date.now());
    const admission = { epochCount: this.epoch + 1, isTerminated, sequences: deduplication?.toRecords() ?? [] };
    return {
      producers: [],
      forgottenThroughTime: 0,
      ...marks?.checkpoint((name) => this.#access.attached.has(name)),
      ...((isTerminated || this.epoch >= 0 || admission.sequences.length > 0) && { admission }),
    };
  }

  /** Whoever is in the way may be this same client, on a connection that has died unnoticed. */
  async #probeRivals({ name, link }: ProducerIdentity, { accessMode }: ProducerTerms): Promise<void> {
    const access = this.#access;
    const limits = this.topic.limits.ofProducers;
    if (limits?.isAbsent(access.attached.get(name))) return;
    if (limits && (access.exclusive || accessMode === 'Exclusive' || this.#whyCrowded())) await limits.awaitAbsent();
    await (access.exclusive ?? access.attached.get(name))?.identity.link.probe();
    if (this.#whyCrowded()) await probeRivals(this.all, link);
  }

  #whyCrowded(): BrokerError | undefined {
    return whyNoProducer(this.topic, this.#access.attached.size + this.#access.waiting.size);
  }

  get #isReplicated(): boolean {
    return Boolean(this.topic.feeds?.all.length);
  }

  /**
   * A shared producer is given the origin in place of an epoch, and brings it back. One that brings another region's
   * numbers its sends from what that region told it, so an id that is stored here under its name would drop new ones.
   */
  #hasMovedHere(name: string, { accessMode, topicEpoch }: ProducerTerms): boolean {
    if (accessMode !== 'Shared' || topicEpoch <= 0 || this.#access.attached.has(name)) return false;
    return tagOf(topicEpoch) !== tagOf(this.origin);
  }

  /** The epoch is durable, and the sends of those before are confirmed, before the producer hears of it. */
  async #beginEpoch(producer: Producer): Promise<void> {
    const access = this.#access;
    const stale = access.whyStale(producer.terms);
    try {
      if (stale) throw stale;
      if (access.isNewer(producer.terms)) this.history?.deduplication.forget(producer.identity.name);
      this.#remember(producer.identity.name);
      access.enter(producer, this.#isReplicated);
      await Promise.all([this.log.settle(this.origin), this.topic.saveCheckpoint()]);
      if (access.exclusive === producer) this.#admit(producer, false);
    } catch (error) {
      producer.evict(toBrokerError(error));
    }
  }

  #admit(producer: Producer, isNewName: boolean): void {
    const { name } = producer.identity;
    const admission = {
      lastSequenceId: this.history?.deduplication.lastSequenceId(name) ?? -1,
      topicEpoch: producer === this.#access.exclusive ? this.epoch : this.#isReplicated ? this.origin : -1,
    };
    this.topic.limits.ofProducers?.govern(producer);
    producer.admit(admission, isNewName ? undefined : this.history?.searchFor(name));
  }

  #remember(name: string): void {
    const { deduplication } = this.history ?? {};
    if (!deduplication?.covers(name)) return;
    this.hasChanged = true;
    if (deduplication.attach(name, Date.now())) return;
    const limit = `its limit of ${SEQUENCES_MAX} producer names in 6 hours, where those of functions and sources count for a year`;
    throw new BrokerError('producerBusy', `deduplication on ${this.fullName} has reached ${limit}`);
  }

  #whyUnencrypted(isEncrypted: boolean): BrokerError | undefined {
    if (isEncrypted || !this.topic.policies.isEncryptionRequired) return undefined;
    return new BrokerError('notAllowed', `${this.fullName} takes only encrypted messages`);
  }
}
