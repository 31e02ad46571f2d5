import pLimit from 'p-limit';
import type { ReplyFrame } from '../../../proto/generated/geminga/ReplyFrame.js';
import type { UpdateFrame } from '../../../proto/generated/geminga/UpdateFrame.js';
import { TopicName } from '../../../lib/log/names.js';
import { toBrokerError } from '../errors.js';
import { FeedLink } from './feed-links.js';
import type { ReplicationParts } from './replication-parts.js';

const WAKES_AT_ONCE = 16;
/** The replicator holds back any more. */
export const WAKES_WAITING_MAX = 2000;
const WAKES_PER_CREDIT = 100;
/** So that a slow broker is not taken for one that has stalled. */
const CREDIT_MS_MAX = 2000;

/** Feeds a broker's topics to one peer, for as long as a replicator's stream lasts. */
export class FeedService {
  readonly #link: FeedLink;
  readonly #waking = new Set<string>();
  readonly #limit = pLimit(WAKES_AT_ONCE);
  #wokenCount = 0;
  #creditedAtMs = 0;
  #isClosed = false;

  constructor(
    private readonly parts: ReplicationParts,
    private readonly peer: string,
    private readonly send: (frame: UpdateFrame) => void,
  ) {
    parts.feedLinks.open(peer, (this.#link = new FeedLink(send)));
    this.#giveCredit();
  }

  onFrame({ replies, wakeTopics, windowBytes }: ReplyFrame): void {
    if (windowBytes !== undefined) this.#link.setWindow(windowBytes);
    for (const reply of replies) this.#link.onReply(reply);
    for (const path of wakeTopics) {
      if (this.#waking.has(path)) this.#countWoken();
      else void this.#limit(() => this.#wake(path));
      this.#waking.add(path);
    }
  }

  close(): void {
    this.#isClosed = true;
    this.#limit.clearQueue();
    this.parts.feedLinks.close(this.peer);
  }

  #giveCredit(): void {
    this.#creditedAtMs = performance.now();
    this.send({ updates: [], droppedTopics: [], wakeCredit: this.#wokenCount + WAKES_WAITING_MAX });
  }

  #countWoken(): void {
    const isDue = ++this.#wokenCount % WAKES_PER_CREDIT === 0 || performance.now() - this.#creditedAtMs > CREDIT_MS_MAX;
    if (isDue && !this.#isClosed) this.#giveCredit();
  }

  async #wake(path: string): Promise<void> {
    const { catalog, topics } = this.parts;
    this.#waking.delete(path);
    try {
      const name = TopicName.parse(path);
      // The replicator may have heard of a change to the settings first.
      if (catalog.peersOf(name).includes(this.peer)) await topics.wake(name);
      else this.#link.noteDropped(path);
    } catch (error) {
      if (toBrokerError(error).kind !== 'notFound') this.#link.noteDropped(path);
    }
    this.#countWoken();
  }
}
