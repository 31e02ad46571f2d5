import type { TopicReply } from '../../../proto/generated/geminga/TopicReply.js';
import type { TopicUpdate } from '../../../proto/generated/geminga/TopicUpdate.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { covers, joinVectors, sequenceIn, vectorFromRecord, type Vector } from '../../../lib/log/vector.js';
import { deferred, type Deferred } from '../../../lib/runtime/async.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import { BrokerError } from '../errors.js';
import type { Meter } from '../topic/meter.js';
import { CursorStream } from './cursor-stream.js';
import { EntryStream, type EntryStreamHost } from './entry-stream.js';
import type { Feed, FeedSource } from './feed.js';
import { Relay } from './relay.js';

export interface FeedCarrier {
  /** The carrier calls `takeUpdate` when it has room. */
  noteReady(session: FeedSession): void;
  /** It calls `onTick` within a second. */
  noteLater(session: FeedSession): void;
}

interface Sent {
  readonly bytes: number;
  readonly cursorCount: number;
  readonly hasOwnCursors: boolean;
  readonly hasEntries: boolean;
  readonly asked: Deferred<TopicReply> | undefined;
  /** What the peer was known to hold by then, once it has answered. */
  readonly known: Vector | undefined;
}

const ENTRY_CREDIT_BYTES = 48 << 20;
/** More, so that acks do not wait for the credit that a back-fill takes. */
const CREDIT_BYTES = ENTRY_CREDIT_BYTES + (4 << 20);
const UPDATE_BYTES_TARGET = 1 << 20;
const UPDATE_OVERHEAD_BYTES = 256;

/** One attempt to bring a peer up to date. Any failure ends it, and the next starts by asking what the peer holds. */
export class FeedSession implements EntryStreamHost {
  readonly cursors: CursorStream;
  /** They go once a second, since the peer most likely has them. */
  readonly relayedCursors = new CursorStream();
  readonly readerName: string;
  readonly meter: Meter;
  /** When an update that is still unanswered was sent, or the last reply came, whichever is later. */
  waitingSinceMs: number | undefined;
  readonly #entries: EntryStream;
  readonly #relay = new Relay();
  /** By origin: the void entry at which its relaying has stopped. */
  #voids: Map<number, number> | undefined;
  readonly #inFlight = new Map<number, Sent>();
  #inFlightBytes = 0;
  /** As of the last reply. */
  #replied: Vector | undefined;
  /** An update is to go, even an empty one. */
  #isDue = true;
  #asked: Deferred<TopicReply> | undefined;
  #hasEnded = false;

  constructor(
    private readonly feed: Feed,
    private readonly source: FeedSource,
    readonly carrier: FeedCarrier,
  ) {
    this.cursors = new CursorStream(feed.sharedCursors.flatMap((cursor) => cursor.toRecords()));
    this.readerName = `peer ${feed.peer}`;
    this.meter = feed.sent;
    this.#entries = new EntryStream(source.reader, this);
  }

  get isAnswered(): boolean {
    return this.#replied !== undefined;
  }

  get cursorBacklog(): number {
    let count = this.cursors.size + this.relayedCursors.size;
    for (const { cursorCount } of this.#inFlight.values()) count += cursorCount;
    return count;
  }

  /** Leaves out those that the peer is to get from a third region. */
  get owesEntries(): boolean {
    return [...this.source.reader.vector].some(([origin, sequence]) => sequence > this.heldThrough(origin));
  }

  get owesOwnCursors(): boolean {
    return this.cursors.size > 0 || [...this.#inFlight.values()].some(({ hasOwnCursors }) => hasOwnCursors);
  }

  heldThrough(origin: number): number {
    const { feed } = this;
    const region = feed.thirdRegionOf(origin);
    const isSent = feed.isMeant(origin) && (!region || (this.#relay.relays(region) && !this.#voids?.has(origin)));
    return isSent ? sequenceIn(feed.peerVector, origin) : Infinity;
  }

  /** A void is not relayed: the peer would keep it for good, and the entry's own region may still have the real one. */
  sendableEnd(block: TopicBlock, fromOffset: number): number {
    if (!this.feed.thirdRegionOf(block.origin)) return block.endOffset;
    for (let offset = fromOffset; offset < block.endOffset; offset++) {
      if (!block.isVoidAt(offset)) continue;
      (this.#voids ??= new Map()).set(block.origin, block.sequenceAt(offset));
      return offset;
    }
    return block.endOffset;
  }

  onRead(error?: unknown): void {
    if (this.#hasEnded) return;
    if (error === undefined) this.carrier.noteReady(this);
    else this.feed.fail(messageOf(error));
  }

  onPlan(): void {
    this.#voids = undefined;
    this.#entries.rewind();
    this.onTick();
  }

  get neededFrom(): number {
    return this.#entries.neededFrom;
  }

  onConfirmed(block: TopicBlock): void {
    if (!this.#entries.passOver(block)) this.carrier.noteReady(this);
    if (this.feed.thirdRegionOf(block.origin)) this.carrier.noteLater(this);
  }

  onTick(): void {
    this.#isDue = true;
    this.carrier.noteReady(this);
  }

  ask(): Promise<TopicReply> {
    this.carrier.noteReady(this);
    return (this.#asked ??= deferred()).promise;
  }

  /** Entries go in whole blocks, so there may be more than the target. With 0 there are none. */
  takeUpdate(serial: number, entryBytesTarget: number): { update: TopicUpdate; bytes: number } | undefined {
    if (this.#hasEnded || this.#inFlightBytes >= CREDIT_BYTES) return undefined;
    const { source, cursors, relayedCursors } = this;
    const update: TopicUpdate = { topic: source.path, serial, cursors: [], relayedCursors: [], runs: [] };
    const isRelayDue = this.#isDue || this.#relay.isOn;
    let bytes = cursors.take(update.cursors, UPDATE_BYTES_TARGET);
    if (isRelayDue) bytes += relayedCursors.take(update.relayedCursors, UPDATE_BYTES_TARGET);
    const hasMoreRelayed = isRelayDue && relayedCursors.size > 0;
    const hasRoom = entryBytesTarget > 0 && this.#inFlightBytes < ENTRY_CREDIT_BYTES;
    // A subscription must be there before the entries that it is owed.
    if (this.isAnswered && cursors.size === 0 && !hasMoreRelayed && hasRoom) {
      bytes += this.#entries.take(update.runs, entryBytesTarget);
    }
    if (bytes === 0 && !this.#isDue && !this.#asked) return undefined;
    for (const rider of source.riders) rider.addToUpdate?.(update, this.feed);
    bytes += UPDATE_OVERHEAD_BYTES;
    const cursorCount = update.cursors.length + update.relayedCursors.length;
    const [hasOwnCursors, hasEntries] = [update.cursors.length > 0, update.runs.length > 0];
    const known = this.isAnswered ? this.feed.peerVector : undefined;
    this.#inFlight.set(serial, { bytes, cursorCount, hasOwnCursors, hasEntries, asked: this.#asked, known });
    this.#inFlightBytes += bytes;
    this.waitingSinceMs ??= performance.now();
    this.#isDue = hasMoreRelayed;
    this.#asked = undefined;
    return { update, bytes };
  }

  onReply(reply: TopicReply): void {
    const { feed } = this;
    const sent = this.#inFlight.get(reply.serial);
    if (this.#hasEnded || !sent) return;
    const vector = vectorFromRecord(reply.vector);
    const before = this.#replied;
    if (reply.failure || [before, sent.known].some((held) => held && !covers(vector, held))) {
      feed.fail(reply.failure || `${feed.peer} holds less than it did`);
      return;
    }
    this.#inFlight.delete(reply.serial);
    this.#inFlightBytes -= sent.bytes;
    this.waitingSinceMs = this.#inFlight.size > 0 ? performance.now() : undefined;
    this.#replied = vector;
    const heldBefore = feed.peerVector;
    // The peer's own updates may have told of more since this reply was made.
    feed.peerVector = before ? joinVectors(feed.peerVector, vector) : vector;
    this.#judgeRelays(reply.heardRegions);
    feed.onAnswered(sent.hasEntries);
    for (const rider of this.source.riders) rider.onReply?.(reply, feed, heldBefore);
    sent.asked?.resolve(reply);
    this.carrier.noteReady(this);
  }

  end(): void {
    this.#hasEnded = true;
    const cause = new BrokerError('tryAgain', `${this.feed.peer} cannot be reached`);
    this.#asked?.reject(cause);
    for (const { asked } of this.#inFlight.values()) asked?.reject(cause);
  }

  #judgeRelays(heardRegions: readonly string[]): void {
    const { feed } = this;
    const heldByRegion = new Map<string, Map<number, number>>();
    for (const [origin, sequence] of this.source.reader.vector) {
      const region = feed.thirdRegionOf(origin);
      if (!region || !feed.isMeant(origin)) continue;
      heldByRegion.set(region, (heldByRegion.get(region) ?? new Map<number, number>()).set(origin, sequence));
      if (sequence > sequenceIn(feed.peerVector, origin)) this.carrier.noteLater(this);
    }
    for (const [region, held] of heldByRegion) {
      if (this.#relay.judge(region, held, feed.peerVector, heardRegions.includes(region))) this.#entries.rewind();
    }
    for (const [origin, sequence] of this.#voids ?? []) {
      if (sequence > sequenceIn(feed.peerVector, origin)) continue;
      this.#voids?.delete(origin);
      this.#entries.rewind();
    }
  }
}
