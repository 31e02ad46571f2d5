import type { TopicReply } from '../../../proto/generated/geminga/TopicReply.js';
import type { UpdateFrame } from '../../../proto/generated/geminga/UpdateFrame.js';
import { atTurnEnd, type TurnTask } from '../../../lib/runtime/turn.js';
import type { FeedCarrier, FeedSession } from './feed-session.js';
import type { Feed } from './feed.js';

const IN_FLIGHT_BYTES_MAX = 80 << 20;
/** A topic that has more than this to send at once is behind. */
const LIVE_BYTES_MAX = 64 << 10;
const TURN_BYTES_MAX = 1 << 20;
const FRAME_BYTES_TARGET = 2 << 20;
const DROPPED_PER_FRAME_MAX = 1000;
const TICK_MS = 1000;
/** In a namespace that is not replicated, so that an older peer refuses it. */
const QUESTION_TOPIC = 'geminga/peer/question';

interface Sent {
  readonly session: FeedSession;
  readonly bytes: number;
  readonly entryBytes: number;
}

/**
 * The stream toward one peer, which all of a broker's topics share. Every update gets one reply. Topics that are behind
 * take turns within the replicator's window. Live ones go first, and may fill it twice over. Cursors never wait for it.
 */
export class FeedLink implements FeedCarrier, TurnTask {
  /** Those with news, which may be cursors. */
  readonly #ready = new Set<FeedSession>();
  /** Those that may have entries, each in one of the two. */
  readonly #live = new Set<FeedSession>();
  readonly #behind = new Set<FeedSession>();
  readonly #later = new Set<FeedSession>();
  readonly #inFlight = new Map<number, Sent>();
  readonly #questions = new Map<number, (reply?: TopicReply) => void>();
  readonly #dropped: string[] = [];
  #inFlightBytes = 0;
  #inFlightEntryBytes = 0;
  #windowBytes = Infinity;
  #frameBytes = 0;
  #nextSerial = 1;
  #isScheduled = false;

  constructor(private readonly send: (frame: UpdateFrame) => void) {}

  noteReady(session: FeedSession): void {
    this.#ready.add(session);
    if (!this.#behind.has(session)) this.#live.add(session);
    this.#schedule();
  }

  setWindow(windowBytes: number): void {
    this.#windowBytes = windowBytes;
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

  /** Undefined if the link breaks first. */
  askAbout(askedNamespace: string): Promise<TopicReply | undefined> {
    const serial = this.#nextSerial++;
    const update = { topic: QUESTION_TOPIC, serial, cursors: [], relayedCursors: [], runs: [], askedNamespace };
    this.send({ updates: [update], droppedTopics: [] });
    return new Promise((resolve) => this.#questions.set(serial, resolve));
  }

  onClosed(): void {
    for (const answer of this.#questions.values()) answer();
  }

  onReply(reply: TopicReply): void {
    this.#questions.get(reply.serial)?.(reply);
    this.#questions.delete(reply.serial);
    const sent = this.#inFlight.get(reply.serial);
    if (!sent) return;
    this.#inFlight.delete(reply.serial);
    this.#inFlightBytes -= sent.bytes;
    this.#inFlightEntryBytes -= sent.entryBytes;
    sent.session.onReply(reply);
    this.#schedule();
  }

  endTurn(): void {
    this.#isScheduled = false;
    const frame: UpdateFrame = { updates: [], droppedTopics: this.#dropped.splice(0, DROPPED_PER_FRAME_MAX) };
    this.#frameBytes = 0;
    for (const session of this.#live) {
      if (this.#isFull || this.#inFlightEntryBytes >= 2 * this.#windowBytes) break;
      this.#giveTurn(session, LIVE_BYTES_MAX, frame);
    }
    for (const session of this.#behind) {
      const roomBytes = this.#windowBytes - this.#inFlightEntryBytes;
      if (this.#isFull || roomBytes <= 0) break;
      this.#giveTurn(session, Math.min(TURN_BYTES_MAX, roomBytes), frame);
    }
    for (const session of this.#ready) {
      if (this.#isFull) break;
      this.#take(session, 0, frame);
    }
    if (frame.updates.length + frame.droppedTopics.length === 0) return;
    this.send(frame);
    this.#schedule();
  }

  get #isFull(): boolean {
    return this.#frameBytes >= FRAME_BYTES_TARGET || this.#inFlightBytes >= IN_FLIGHT_BYTES_MAX;
  }

  #giveTurn(session: FeedSession, entryBytesTarget: number, frame: UpdateFrame): void {
    this.#live.delete(session);
    this.#behind.delete(session);
    const sent = this.#take(session, entryBytesTarget, frame);
    // It may have more, and goes to the back of a line.
    if (sent) (sent.entryBytes >= entryBytesTarget ? this.#behind : this.#live).add(session);
  }

  #take(session: FeedSession, entryBytesTarget: number, frame: UpdateFrame): Sent | undefined {
    this.#ready.delete(session);
    const taken = session.takeUpdate(this.#nextSerial, entryBytesTarget);
    if (!taken) return undefined;
    const { update, bytes } = taken;
    const sent = { session, bytes, entryBytes: update.runs.reduce((sum, run) => sum + run.entries.length, 0) };
    this.#inFlight.set(this.#nextSerial++, sent);
    this.#inFlightBytes += bytes;
    this.#inFlightEntryBytes += sent.entryBytes;
    this.#frameBytes += bytes;
    frame.updates.push(update);
    this.#ready.add(session);
    return sent;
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

  to(peer: string): FeedLink | undefined {
    return this.#links.get(peer);
  }

  open(peer: string, link: FeedLink): void {
    this.#links.set(peer, link);
    for (const feed of this.#feeds) if (feed.peer === peer) feed.start(link);
  }

  close(peer: string): void {
    this.#links.get(peer)?.onClosed();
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
