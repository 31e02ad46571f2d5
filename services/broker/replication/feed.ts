import type { Logger } from 'pino';
import type { CursorRecord } from '../../../proto/generated/geminga/CursorRecord.js';
import type { EntryRun } from '../../../proto/generated/geminga/EntryRun.js';
import type { TopicReply } from '../../../proto/generated/geminga/TopicReply.js';
import type { TopicUpdate } from '../../../proto/generated/geminga/TopicUpdate.js';
import { gapAt, type Gap } from '../../../lib/log/gaps.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { sequenceIn, vectorFromRecord, type Vector } from '../../../lib/log/vector.js';
import { tagOf } from '../../../lib/metadata/stamps.js';
import { backoffMs } from '../../../lib/runtime/async.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import { Cursor, estimateRecordBytes } from '../cursors/cursor.js';
import type { TopicCursors } from '../cursors/topic-cursors.js';
import type { LogReader } from '../log/log-reader.js';

export interface FeedSource {
  readonly path: string;
  readonly region: string;
  readonly reader: LogReader;
  readonly cursors: TopicCursors;
  readonly logger: Logger;
  /** Subscriptions with acks that are not in their cursors yet. */
  readonly countLateAcks: () => number;
}

export interface FeedCarrier {
  /** The carrier calls `takeUpdate` when it has room. */
  noteReady(feed: Feed): void;
}

/** One attempt to bring the peer up to date. Any failure ends it, and the next starts by asking what the peer holds. */
interface Session {
  readonly carrier: FeedCarrier;
  readonly inFlight: Map<number, { readonly bytes: number; readonly cursorCount: number }>;
  inFlightBytes: number;
  /** Changes that wait their turn, merged so that a slow link holds no more than the cursors themselves. */
  readonly cursorChanges: Map<string, Cursor>;
  readonly cursorRecords: CursorRecord[];
  phase: 'greeting' | 'asked' | 'answered';
  /** Undefined until it has been derived from the peer's vector. */
  nextOffset: number | undefined;
  isReading: boolean;
  /** The end of the last gap that the peer was told of. */
  toldGapEnd: number;
}

const CREDIT_BYTES = 8 << 20;
const UPDATE_BYTES_TARGET = 1 << 20;
const UPDATE_OVERHEAD_BYTES = 256;

/** Sends one peer the entries that came from this region, and the cursor changes made here, for one topic. */
export class Feed {
  /** Why the last session ended, until another gets through. */
  failure = '';
  #session: Session | undefined;
  #failures = 0;
  #retry: NodeJS.Timeout | undefined;

  constructor(
    private readonly source: FeedSource,
    readonly peer: string,
    /** What the peer last said that it holds durably. */
    public peerVector: Vector,
  ) {}

  get path(): string {
    return this.source.path;
  }

  get isConnected(): boolean {
    return this.#session?.phase === 'answered';
  }

  get entryBacklog(): number {
    let entries = 0;
    for (const [origin, sequence] of this.source.reader.vector) {
      if (this.#isLocal(origin)) entries += Math.max(0, sequence - sequenceIn(this.peerVector, origin));
    }
    return entries;
  }

  /** Cursor changes that the peer has not confirmed. With no session that is unknown, so every cursor counts. */
  get cursorBacklog(): number {
    const session = this.#session;
    if (!session) return this.source.cursors.state.cursors.size;
    let count = this.source.cursors.unsharedCount + session.cursorChanges.size + session.cursorRecords.length;
    count += this.source.countLateAcks();
    for (const { cursorCount } of session.inFlight.values()) count += cursorCount;
    return count;
  }

  /** Whether the peer is still to get any of the entries between two vectors. */
  lacksAny(start: Vector, end: Vector): boolean {
    return this.#lacked(start, end).length > 0;
  }

  get isCaughtUp(): boolean {
    return this.isConnected && this.entryBacklog === 0 && this.cursorBacklog === 0;
  }

  start(carrier: FeedCarrier): void {
    this.stop();
    this.#session = {
      carrier,
      inFlight: new Map(),
      inFlightBytes: 0,
      cursorChanges: new Map(),
      cursorRecords: [...this.source.cursors.state.cursors.values()].flatMap((cursor) => cursor.toRecords()),
      phase: 'greeting',
      nextOffset: undefined,
      isReading: false,
      toldGapEnd: 0,
    };
    carrier.noteReady(this);
  }

  stop(): void {
    this.#session = undefined;
    clearTimeout(this.#retry);
  }

  share(record: CursorRecord): void {
    const session = this.#session;
    if (!session) return;
    session.cursorChanges.set(record.name, Cursor.merge(session.cursorChanges.get(record.name), record));
    session.carrier.noteReady(this);
  }

  /** Returns the first offset that the feed still needs. */
  onConfirmed(block: TopicBlock): number {
    const session = this.#session;
    if (!session) return Infinity;
    if (session.nextOffset === block.firstOffset && !this.#isLocal(block.origin)) session.nextOffset = block.endOffset;
    else session.carrier.noteReady(this);
    return session.nextOffset ?? 0;
  }

  takeUpdate(serial: number): { update: TopicUpdate; bytes: number } | undefined {
    const session = this.#session;
    if (!session || session.inFlightBytes >= CREDIT_BYTES) return undefined;
    const update: TopicUpdate = { topic: this.source.path, serial, cursors: [], runs: [] };
    let bytes = this.#takeCursors(session, update.cursors);
    // A subscription must be there before the entries that it is owed.
    if (session.cursorRecords.length + session.cursorChanges.size === 0)
      bytes += this.#takeEntries(session, update.runs);
    if (bytes === 0 && session.phase !== 'greeting') return undefined;
    if (session.phase === 'greeting') session.phase = 'asked';
    bytes += UPDATE_OVERHEAD_BYTES;
    session.inFlight.set(serial, { bytes, cursorCount: update.cursors.length });
    session.inFlightBytes += bytes;
    return { update, bytes };
  }

  onReply(reply: TopicReply): void {
    const session = this.#session;
    const sent = session?.inFlight.get(reply.serial);
    if (!session || !sent) return;
    if (reply.failure) {
      this.#fail(session, reply.failure);
      return;
    }
    session.inFlight.delete(reply.serial);
    session.inFlightBytes -= sent.bytes;
    this.peerVector = vectorFromRecord(reply.vector);
    this.failure = '';
    if (session.phase === 'answered') this.#failures = 0;
    session.phase = 'answered';
    session.carrier.noteReady(this);
  }

  #isLocal(origin: number): boolean {
    return tagOf(origin) === tagOf(this.source.cursors.state.origin);
  }

  /** The origins of which the peer is still to get entries between two vectors, each with its last sequence there. */
  #lacked(start: Vector, end: Vector): [origin: number, sequence: number][] {
    return [...end].filter(
      ([origin, last]) =>
        this.#isLocal(origin) && last > Math.max(sequenceIn(start, origin), sequenceIn(this.peerVector, origin)),
    );
  }

  #takeCursors(session: Session, into: CursorRecord[]): number {
    if (session.cursorRecords.length === 0) {
      for (const changes of session.cursorChanges.values()) session.cursorRecords.push(...changes.toRecords());
      session.cursorChanges.clear();
    }
    let bytes = 0;
    for (const record of session.cursorRecords) {
      if (bytes >= UPDATE_BYTES_TARGET) break;
      bytes += estimateRecordBytes(record);
      into.push(record);
    }
    session.cursorRecords.splice(0, into.length);
    return bytes;
  }

  #takeEntries(session: Session, into: EntryRun[]): number {
    const { reader } = this.source;
    if (session.phase !== 'answered' || session.isReading) return 0;
    if (session.nextOffset === undefined) {
      const covered = new Map(reader.vector);
      for (const origin of covered.keys())
        if (this.#isLocal(origin)) covered.set(origin, sequenceIn(this.peerVector, origin));
      this.#read(session, async () => (session.nextOffset = await reader.find({ kind: 'vector', covered })));
      return 0;
    }
    let bytes = 0;
    while (bytes < UPDATE_BYTES_TARGET && session.nextOffset < reader.endOffset) {
      const offset: number = session.nextOffset;
      const gap = gapAt(reader.gaps, offset);
      if (gap && this.lacksAny(gap.start.vector, gap.end.vector)) return bytes || this.#takeGap(session, gap, into);
      if (gap) {
        session.nextOffset = gap.end.offset;
        continue;
      }
      const block = reader.cached(offset);
      if (!block) {
        this.#read(session, () => reader.fetchHeld(offset, `peer ${this.peer}`));
        break;
      }
      reader.readAhead(offset, `peer ${this.peer}`);
      session.nextOffset = block.endOffset;
      if (!this.#isLocal(block.origin)) continue;
      const entries = block.bytes.subarray(block.entryAt(offset));
      into.push({ origin: block.origin, firstSequence: block.sequenceAt(offset), entries, removedCount: 0 });
      bytes += entries.length;
    }
    return bytes;
  }

  /** For a peer that came after the removal. It takes a while to make a gap there, so no entries follow until it has. */
  #takeGap(session: Session, { start, end }: Gap, into: EntryRun[]): number {
    if (session.toldGapEnd === end.offset) return 0;
    session.toldGapEnd = end.offset;
    for (const [origin, last] of this.#lacked(start.vector, end.vector)) {
      const before = sequenceIn(start.vector, origin);
      into.push({ origin, firstSequence: before + 1, entries: Buffer.alloc(0), removedCount: last - before });
    }
    return UPDATE_OVERHEAD_BYTES;
  }

  #read(session: Session, read: () => Promise<unknown>): void {
    session.isReading = true;
    read().then(
      () => {
        session.isReading = false;
        if (this.#session === session) session.carrier.noteReady(this);
      },
      (error: unknown) => {
        if (this.#session === session) this.#fail(session, messageOf(error));
      },
    );
  }

  #fail({ carrier }: Session, cause: string): void {
    this.stop();
    this.failure = cause;
    // The first few are normal: a topic can reach the peer just before its namespace does.
    if (this.#failures % 30 === 5) this.source.logger.warn({ peer: this.peer }, `cannot replicate: ${cause}`);
    this.#retry = setTimeout(() => {
      this.start(carrier);
    }, backoffMs(this.#failures++));
  }
}
