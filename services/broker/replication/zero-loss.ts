import { sequenceIn } from '../../../lib/log/vector.js';
import { deferred, type Deferred } from '../../../lib/runtime/async.js';
import { BrokerError } from '../errors.js';
import type { HeldReceipts } from '../topic/held-receipts.js';
import type { TopicPart } from '../topic/topic-part.js';
import type { Topic } from '../topic/topic.js';
import type { Feed } from './feed.js';
import type { Rider } from './rider.js';

/** Outlasts a takeover in the peer. */
const PATIENCE_MS = 5000;
const CHECK_MS = 250;

/** The policy under which a send has its receipt only once a second region has stored it. */
export class ZeroLoss implements TopicPart, Rider {
  /** Of the producers that are owed receipts. */
  readonly #holding = new Set<HeldReceipts>();
  /** Resolves when a peer may have come or gone. */
  #news: Deferred<void> | undefined;
  /** Runs while anything waits. */
  #timer: NodeJS.Timeout | undefined;
  #isAbandoned = false;

  constructor(private readonly topic: Topic) {}

  get isOn(): boolean {
    return this.topic.policies.isZeroLoss;
  }

  /** Why the topic takes no sends, if it takes none. */
  get refusal(): BrokerError | undefined {
    return this.#refusalOf(this.topic.producers.origin);
  }

  /** Whether an entry of the origin may be appended now. */
  admits(origin: number): boolean {
    if (!this.isOn) return true;
    for (const feed of this.topic.feeds.all) if (feed.isFlowing && feed.isMeant(origin)) return true;
    return false;
  }

  /** Resolves once it may. Rejects with the cause if no peer comes in time. */
  async awaitPeer(origin: number): Promise<void> {
    while (!this.admits(origin)) {
      this.topic.checkOpen();
      const refusal = this.#refusalOf(origin);
      if (refusal) throw refusal;
      this.#watch();
      await (this.#news ??= deferred()).promise;
    }
  }

  /** The sequence of the origin's last confirmed entry. */
  lastSequence(origin: number): number {
    return sequenceIn(this.topic.reader.vector, origin);
  }

  /** Whether a receipt for the entry may go. */
  isSafe(origin: number, sequence: number): boolean {
    return !this.isOn || this.isCopied(origin, sequence);
  }

  /** Whether any peer is to have the origin's entries. */
  isReplicated(origin: number): boolean {
    return this.topic.feeds.all.some((feed) => feed.isMeant(origin));
  }

  isCopied(origin: number, sequence: number): boolean {
    for (const { peerVector } of this.topic.feeds.all) if (sequenceIn(peerVector, origin) >= sequence) return true;
    return false;
  }

  noteHolding(receipts: HeldReceipts): void {
    this.#holding.add(receipts);
    this.#watch();
  }

  onReply(): void {
    for (const receipts of this.#holding) if (receipts.sendSafe()) this.#holding.delete(receipts);
    this.#news?.resolve();
    this.#news = undefined;
  }

  onPolicies(): void {
    this.onReply();
  }

  abandon(): void {
    this.#isAbandoned = true;
    clearInterval(this.#timer);
    this.#news?.resolve();
  }

  #refusalOf(origin: number): BrokerError | undefined {
    if (!this.isOn) return undefined;
    const { feeds, name, producers } = this.topic;
    const meant = feeds.all.filter((feed) => feed.isMeant(origin));
    if (meant.some((feed) => feed.stalledForMs < PATIENCE_MS)) return undefined;
    const policy = `the zero-data-loss policy of ${name.full} needs a second region`;
    if (meant.length > 0) return new BrokerError('full', `${policy}, and no peer is reachable: ${causes(meant)}`);
    return origin === producers.origin
      ? new BrokerError('full', `${policy}, and its messages are replicated to no peer`)
      : new BrokerError('notAllowed', `${policy}, and the message names no peer that it is replicated to`);
  }

  #watch(): void {
    if (!this.#isAbandoned) this.#timer ??= setInterval(this.#check.bind(this), CHECK_MS);
  }

  #check(): void {
    if (this.#holding.size === 0 && !this.#news) {
      clearInterval(this.#timer);
      this.#timer = undefined;
      return;
    }
    this.onReply();
    for (const receipts of this.#holding) {
      const refusal = this.#refusalOf(receipts.awaitedOrigin);
      if (refusal) receipts.giveUp(refusal);
    }
  }
}

function causes(feeds: readonly Feed[]): string {
  return feeds.map(({ peer, failure }) => `${peer} (${failure || 'no answer'})`).join(', ');
}
