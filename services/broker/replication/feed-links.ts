import type { TopicReply } from '../../../proto/generated/geminga/TopicReply.js';
import type { UpdateFrame } from '../../../proto/generated/geminga/UpdateFrame.js';
import { atTurnEnd, type TurnTask } from '../../../lib/runtime/turn.js';
import type { FeedCarrier, FeedSession } from './feed-session.js';
import type { Feed } from './feed.js';

const IN_FLIGHT_BYTES_MAX = 48 << 20;
const FRAME_BYTES_TARGET = 2 << 20;
const DROPPED_PER_FRAME_MAX = 1000;
const TICK_MS = 1000;

/** The stream toward one peer, which all of a broker's topics share in turn. Every update gets one reply. */
export class FeedLink implements FeedCarrier, TurnTask {
  readonly #ready = new Set<FeedSession>();
  readonly #later = new Set<FeedSession>();
  readonly #inFlight = new Map<number, { readonly session: FeedSession; readonly bytes: number }>();
  readonly #dropped: string[] = [];
  #inFlightBytes = 0;
  #nextSerial = 1;
  #isScheduled = false;

  constructor(private readonly send: (frame: UpdateFrame) => void) {}

  noteReady(session: FeedSession): void {
    this.#ready.add(session);
    this.#schedule();
  }

  /** One timer serves them all, so that their updates share frames. */
  noteLater(session: FeedSession): void {
    if (this.#later.size === 0) setTimeout(this.#tick.bind(this), TICK_MS).unref();
    this.#later.add(session);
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
    sent.session.onReply(reply);
    this.#schedule();
  }

  endTurn(): void {
    this.#isScheduled = false;
    const frame: UpdateFrame = { updates: [], droppedTopics: this.#dropped.splice(0, DROPPED_PER_FRAME_MAX) };
    let frameBytes = 0;
    for (const session of this.#ready) {
      if (frameBytes >= FRAME_BYTES_TARGET || this.#inFlightBytes >= IN_FLIGHT_BYTES_MAX) break;
      this.#ready.delete(session);
      const taken = session.takeUpdate(this.#nextSerial);
      if (!taken) continue;
      this.#inFlight.set(this.#nextSerial++, { session, bytes: taken.bytes });
      this.#inFlightBytes += taken.bytes;
      frameBytes += taken.bytes;
      frame.updates.push(taken.update);
      // It may have more, and goes to the back of the line.
      this.#ready.add(session);
    }
    if (frame.updates.length + frame.droppedTopics.length === 0) return;
    this.send(frame);
    if (this.#ready.size + this.#dropped.length > 0) this.#schedule();
  }

  #tick(): void {
    for (const session of this.#later) session.onTick();
    this.#later.clear();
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
