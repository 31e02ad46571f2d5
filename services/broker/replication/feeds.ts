import type { CursorRecord } from '../../../proto/generated/geminga/CursorRecord.js';
import type { PeerProgress } from '../../../proto/generated/geminga/PeerProgress.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { covers, vectorFromRecord, vectorToRecord, type Vector } from '../../../lib/log/vector.js';
import type { ReplicationPlan } from '../../../lib/metadata/replication-plan.js';
import type { FeedLinks } from './feed-links.js';
import { Feed, type FeedSource } from './feed.js';
import { RELAY_AFTER_MS } from './relay.js';

/** The feeds of one topic: one for each of its other regions. */
export class Feeds {
  #all: Feed[] = [];

  constructor(
    private readonly source: FeedSource,
    private readonly links: FeedLinks,
  ) {}

  get all(): readonly Feed[] {
    return this.#all;
  }

  /** Whether a peer that can be reached is still owed something. */
  get isBusy(): boolean {
    return this.#all.some((feed) => this.links.isOpen(feed.peer) && !feed.isCaughtUp);
  }

  setPlan(plan: ReplicationPlan): void {
    const peers = plan.peersOf(this.source.region);
    for (const feed of this.#all) if (!peers.includes(feed.peer)) this.links.remove(feed, false);
    for (const feed of this.#all) feed.setPlan(plan);
    this.#all = peers.map((peer) => this.to(peer) ?? this.#add(peer, plan));
  }

  to(peer: string): Feed | undefined {
    return this.#all.find((feed) => feed.peer === peer);
  }

  /** The peers that have lately sent entries of their own. */
  heardRegions(): string[] {
    const sinceMs = performance.now() - RELAY_AFTER_MS;
    return this.#all.filter((feed) => feed.heardAtMs > sinceMs).map((feed) => feed.peer);
  }

  /** Passes one peer's change on to the others. */
  relay(record: CursorRecord, from: Feed): void {
    for (const feed of this.#all) if (feed !== from) feed.relay(record);
  }

  sweep(nowMs: number): void {
    for (const { sent, received } of this.#all) {
      sent.endInterval(nowMs);
      received.endInterval(nowMs);
    }
  }

  share(record: CursorRecord): void {
    if (!this.source.regional.has(record.name)) for (const feed of this.#all) feed.share(record);
  }

  /** The first offset that any peer still needs. */
  get neededFrom(): number {
    let offset = Infinity;
    for (const feed of this.#all) offset = Math.min(offset, feed.neededFrom);
    return offset;
  }

  onConfirmed(block: TopicBlock): void {
    for (const feed of this.#all) feed.onConfirmed(block);
  }

  /** Checkpointed, so that the backlog toward a peer that is down is still known after a takeover. */
  takeProgress(): { progress: PeerProgress[]; hasMoved: boolean } {
    return {
      progress: this.#all.map((feed) => ({ region: feed.peer, vector: vectorToRecord(feed.peerVector) })),
      hasMoved: this.#all.some(({ peer, peerVector }) => {
        const saved = this.#checkpointed(peer);
        // Back too: retention must keep what a peer has lost.
        return !covers(saved, peerVector) || !covers(peerVector, saved);
      }),
    };
  }

  close(): void {
    for (const feed of this.#all) this.links.remove(feed, !feed.isCaughtUp);
    this.#all = [];
  }

  #checkpointed(peer: string): Vector {
    const progress = this.source.cursors.state.checkpoint?.peers.find(({ region }) => region === peer);
    return vectorFromRecord(progress?.vector ?? []);
  }

  #add(peer: string, plan: ReplicationPlan): Feed {
    const feed = new Feed(this.source, peer, plan, this.#checkpointed(peer));
    this.links.add(feed);
    return feed;
  }
}
