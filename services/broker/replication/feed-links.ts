import type { TopicReply } from '../../../proto/generated/geminga/TopicReply.js';
import type { UpdateFrame } from '../../../proto/generated/geminga/UpdateFrame.js';
import { atTurnEnd, type TurnTask } from '../../../lib/runtime/turn.js';
import type { Feed, FeedCarrier } from './feed.js';

const IN_FLIGHT_BYTES_MAX = 32 << 20;
const FRAME_BYTES_TARGET = 2 << 20;
const DROPPED_PER_FRAME_MAX = 1000;

/** The stream toward one peer, which all of a broker's topics share in turn. Every update gets one reply. */
export class FeedLink implements FeedCarrier, TurnTask {
  readonly #ready = new Set<Feed>();
  readonly #inFlight = new Map<number, { readonly feed: Feed; readonly bytes: number }>();
  readonly #dropped: string[] = [];
  #inFlightBytes = 0;
  #nextSerial = 1;
  #isScheduled = false;

  constructor(private readonly send: (frame: UpdateFrame) => void) {}

  noteReady(feed: Feed): void {
    this.#ready.add(feed);
    this.#schedule();
  }

  /** Asks the replicator to wake the topic again, wherever it then is. */
  noteDropped(path: string): void {
    this.#dropped.push(path);
    this.#schedule();
  }

  onReply(reply: TopicReply): void {
    const sent = this.#inFlight.get(reply.serial);
    if (!sent) return;
    this.#inFlight.delete(reply.serial);
    this.#inFlightBytes -= sent.bytes;
    sent.feed.onReply(reply);
    this.#schedule();
  }

  endTurn(): void {
    this.#isScheduled = false;
    const frame: UpdateFrame = { updates: [], droppedTopics: this.#dropped.splice(0, DROPPED_PER_FRAME_MAX) };
    let frameBytes = 0;
    for (const feed of this.#ready) {
      if (frameBytes >= FRAME_BYTES_TARGET || this.#inFlightBytes >= IN_FLIGHT_BYTES_MAX) break;
      this.#ready.delete(feed);
      const taken = feed.takeUpdate(this.#nextSerial);
      if (!taken) continue;
      this.#inFlight.set(this.#nextSerial++, { feed, bytes: taken.bytes });
      this.#inFlightBytes += taken.bytes;
      frameBytes += taken.bytes;
      frame.updates.push(taken.update);
      // It may have more, and goes to the back of the line.
      this.#ready.add(feed);
    }
    if (frame.updates.length + frame.droppedTopics.length === 0) return;
    this.send(frame);
    if (this.#ready.size + this.#dropped.length > 0) this.#schedule();
  }

  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    atTurnEnd(this);
  }
}

/** Joins the feeds of a broker's topics to the link toward their peer, whichever comes first. */
export class FeedLinks {
  readonly #links = new Map<string, FeedLink>();
  readonly #feeds = new Set<Feed>();

  isOpen(peer: string): boolean {
    return this.#links.has(peer);
  }

  open(peer: string, link: FeedLink): void {
    this.#links.set(peer, link);
    for (const feed of this.#feeds) if (feed.peer === peer) feed.start(link);
  }

  close(peer: string): void {
    this.#links.delete(peer);
    for (const feed of this.#feeds) if (feed.peer === peer) feed.stop();
  }

  add(feed: Feed): void {
    this.#feeds.add(feed);
    const link = this.#links.get(feed.peer);
    if (link) feed.start(link);
  }

  /** With no link there is no one to tell, and no need: the replicator wakes every topic when it opens one. */
  remove(feed: Feed, isUnfinished: boolean): void {
    feed.stop();
    this.#feeds.delete(feed);
    if (isUnfinished) this.#links.get(feed.peer)?.noteDropped(feed.path);
  }
}
