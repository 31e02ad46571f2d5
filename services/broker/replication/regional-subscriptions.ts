import type { TopicCheckpoint } from '../../../proto/generated/geminga/TopicCheckpoint.js';
import type { TopicReply } from '../../../proto/generated/geminga/TopicReply.js';
import type { TopicUpdate } from '../../../proto/generated/geminga/TopicUpdate.js';
import type { Policies } from '../../../lib/metadata/policies.js';
import { BrokerError } from '../errors.js';
import type { TopicPart } from '../topic/topic-part.js';
import type { Topic } from '../topic/topic.js';
import type { Feed } from './feed.js';
import type { Rider } from './rider.js';

const IGNORED_MAX = 10_000;

/**
 * The subscriptions that are this region's own: their changes are not sent, and those of a peer's namesake are ignored.
 * One stays so when the policy goes, since merging it would skip here whatever had been acknowledged elsewhere.
 */
export class RegionalSubscriptions implements TopicPart, Rider {
  #hasChanged = false;
  readonly #names: Set<string>;
  /** By feed: the cursors that its peer is to be asked for, each with the serial of the update that asks, or 0. */
  #wanted: WeakMap<Feed, Map<string, number>> | undefined;
  /** Those that a peer has shared while the policy was still on here. */
  #ignored: Set<string> | undefined;

  constructor(
    private readonly topic: Topic,
    checkpoint: TopicCheckpoint | null,
  ) {
    this.#names = new Set(checkpoint?.regional?.names);
  }

  get hasChanged(): boolean {
    if (this.topic.policies.areSubscriptionsRegional) this.#addAll();
    return this.#hasChanged;
  }

  get names(): string[] {
    if (this.topic.policies.areSubscriptionsRegional) this.#addAll();
    return [...this.#names];
  }

  has(name: string): boolean {
    return this.topic.policies.areSubscriptionsRegional || this.#names.has(name);
  }

  async set(name: string, isRegional: boolean): Promise<void> {
    const { topic } = this;
    if (!isRegional && topic.policies.areSubscriptionsRegional) {
      throw new BrokerError('conflict', `the policy regionalSubscriptions is on for ${topic.name.full}`);
    }
    if (isRegional) this.#names.add(name);
    else this.rejoin(name);
    await topic.saveCheckpoint();
  }

  /** For copies of subscriptions that were regional where they come from. */
  async adopt(names: readonly string[]): Promise<void> {
    for (const name of names) this.#names.add(name);
    if (names.length > 0) await this.topic.saveCheckpoint();
  }

  /** Also for one that has been deleted here, so that its namesake comes back whole, and not from its next change on. */
  rejoin(name: string): void {
    if (!this.#names.delete(name)) return;
    this.#hasChanged = true;
    this.#shareWhole(name, this.topic.feeds.all);
    this.#want(name);
  }

  onPolicies(previous: Policies): void {
    if (!previous.areSubscriptionsRegional || this.topic.policies.areSubscriptionsRegional) return;
    this.#addAll();
    for (const name of this.#ignored ?? []) if (!this.has(name)) this.#want(name);
    this.#ignored = undefined;
  }

  checkpoint(): Pick<TopicCheckpoint, 'regional'> {
    const { names } = this;
    this.#hasChanged = false;
    return names.length > 0 ? { regional: { names } } : {};
  }

  addToUpdate(update: TopicUpdate, feed: Feed): void {
    const wanted = this.#wanted?.get(feed);
    for (const [name, serial] of wanted ?? []) {
      if (serial !== 0) continue;
      wanted?.set(name, update.serial);
      (update.wantedCursors ??= { names: [] }).names.push(name);
    }
  }

  onReply(reply: TopicReply, feed: Feed): void {
    const wanted = this.#wanted?.get(feed);
    for (const [name, serial] of wanted ?? []) if (serial === reply.serial) wanted?.delete(name);
  }

  onSession(feed: Feed): void {
    const wanted = this.#wanted?.get(feed);
    for (const name of wanted?.keys() ?? []) wanted?.set(name, 0);
  }

  onUpdate({ cursors, relayedCursors, wantedCursors }: TopicUpdate, peer: string): void {
    if (this.topic.policies.areSubscriptionsRegional && (this.#ignored?.size ?? 0) < IGNORED_MAX) {
      for (const { name } of [...cursors, ...relayedCursors]) (this.#ignored ??= new Set()).add(name);
    }
    if (!wantedCursors) return;
    const feeds = this.topic.feeds.all.filter((feed) => feed.peer === peer);
    for (const name of wantedCursors.names) this.#shareWhole(name, feeds);
  }

  addToReply(reply: TopicReply): undefined {
    if (this.#names.size > 0) reply.regionalSubscriptions = this.#names.size;
  }

  #want(name: string): void {
    for (const feed of this.topic.feeds.all) {
      this.#wanted ??= new WeakMap();
      this.#wanted.set(feed, (this.#wanted.get(feed) ?? new Map<string, number>()).set(name, 0));
      feed.nudge();
    }
  }

  #shareWhole(name: string, feeds: readonly Feed[]): void {
    if (this.has(name)) return;
    for (const record of this.topic.cursors.state.cursors.get(name)?.toRecords() ?? []) {
      for (const feed of feeds) feed.share(record);
    }
  }

  #addAll(): void {
    const sizeBefore = this.#names.size;
    for (const { name } of this.topic.cursors.all()) this.#names.add(name);
    this.#hasChanged ||= this.#names.size > sizeBefore;
  }
}
