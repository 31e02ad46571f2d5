import { BrokerError } from '../errors.js';
import type { ProducerIdentity, ProducerTerms } from './producer-identity.js';
import type { Producer } from './producer.js';

export const PRODUCERS_PER_TOPIC_MAX = 10_000;
/** Leaves every later epoch a safe integer. */
const EPOCH_MAX = 2 ** 52;

/** What becomes of a producer that asks for the topic: it may fence all the others, or only replace the holder. */
export type Verdict = 'enter' | 'wait' | 'fence' | 'replace';

/** Who has a topic, who waits for it, and in which epoch. The epoch rises with each new exclusive producer. */
export class TopicAccess {
  readonly attached = new Map<string, Producer>();
  /** First come, first served. */
  readonly waiting = new Set<Producer>();
  exclusive: Producer | undefined;

  constructor(
    private readonly fullName: string,
    /** -1 until there has been an exclusive producer. */
    public epoch: number,
  ) {}

  /** Throws the refusal, if that is the answer. */
  judge({ name }: ProducerIdentity, terms: ProducerTerms): Verdict {
    const { fullName, attached, waiting, exclusive } = this;
    const { accessMode } = terms;
    const stale = this.whyStale(terms);
    if (stale) throw stale;
    if (accessMode === 'ExclusiveWithFencing') return 'fence';
    if (exclusive && this.isNewer(terms)) return 'replace';
    if (attached.size + waiting.size === 0) return 'enter';
    if (accessMode === 'Exclusive' || (accessMode === 'Shared' && (exclusive || waiting.size > 0))) {
      const others = exclusive ? `the exclusive producer ${exclusive.identity.name}` : 'shared producers';
      const message = `${fullName} has ${others}${waiting.size > 0 ? ', and others wait to have it to themselves' : ''}`;
      throw new BrokerError(accessMode === 'Shared' ? 'producerBusy' : 'refusedForGood', message);
    }
    if (accessMode === 'Shared' && attached.has(name)) {
      throw new BrokerError('producerBusy', `a producer named ${name} is already connected to ${fullName}`);
    }
    if (attached.size + waiting.size >= PRODUCERS_PER_TOPIC_MAX) {
      const message = `${fullName} has reached its limit of ${PRODUCERS_PER_TOPIC_MAX} producers`;
      throw new BrokerError('producerBusy', message);
    }
    return accessMode === 'Shared' ? 'enter' : 'wait';
  }

  /** A shared producer's epoch means nothing: the Go client sends 0. */
  whyStale({ accessMode, topicEpoch }: ProducerTerms): BrokerError | undefined {
    if (accessMode === 'Shared' || topicEpoch < 0) return undefined;
    if (topicEpoch > Math.max(EPOCH_MAX, this.epoch)) {
      return new BrokerError('notAllowed', `a topic epoch is at most ${EPOCH_MAX}`);
    }
    if (topicEpoch >= this.epoch) return undefined;
    const message = `${this.fullName} has had another exclusive producer: its epoch is ${this.epoch}, not ${topicEpoch}`;
    return new BrokerError('refusedForGood', message);
  }

  /** Whether it has had the topic to itself in another region, later than anyone here. */
  isNewer({ accessMode, topicEpoch }: ProducerTerms): boolean {
    return accessMode !== 'Shared' && topicEpoch > this.epoch;
  }

  /** One that reconnects keeps its epoch. A replicated topic's epochs follow the clock, so that all regions' compare. */
  enter(producer: Producer, isReplicated = false): void {
    this.waiting.delete(producer);
    this.attached.set(producer.identity.name, producer);
    const { accessMode, topicEpoch } = producer.terms;
    if (accessMode === 'Shared') return;
    this.exclusive = producer;
    this.epoch = topicEpoch < 0 ? Math.max(this.epoch + 1, isReplicated ? Date.now() : 0) : topicEpoch;
  }

  /** False if it was not attached. */
  leave(producer: Producer): boolean {
    this.waiting.delete(producer);
    if (this.exclusive === producer) this.exclusive = undefined;
    const { name } = producer.identity;
    return this.attached.get(name) === producer && this.attached.delete(name);
  }

  /** The waiter whose turn it is, if any. */
  get next(): Producer | undefined {
    return this.attached.size === 0 ? this.waiting.values().next().value : undefined;
  }
}
