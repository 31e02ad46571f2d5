import type { Logger } from 'pino';
import type { CursorRecord } from '../../../proto/generated/geminga/CursorRecord.js';
import type { TopicReply } from '../../../proto/generated/geminga/TopicReply.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { sequenceIn, type Vector } from '../../../lib/log/vector.js';
import type { ReplicationPlan } from '../../../lib/metadata/replication-plan.js';
import { backoffMs } from '../../../lib/runtime/async.js';
import type { Cursor } from '../cursors/cursor.js';
import type { TopicCursors } from '../cursors/topic-cursors.js';
import { BrokerError } from '../errors.js';
import type { LogReader } from '../log/log-reader.js';
import { Meter } from '../topic/meter.js';
import { FeedSession, type FeedCarrier } from './feed-session.js';
import type { RegionalSubscriptions } from './regional-subscriptions.js';
import type { Rider } from './rider.js';
import type { SideOrigins } from './side-origins.js';

export interface FeedSource {
  readonly path: string;
  readonly region: string;
  readonly reader: LogReader;
  readonly cursors: TopicCursors;
  readonly sideOrigins: SideOrigins;
  readonly regional: Pick<RegionalSubscriptions, 'has'>;
  readonly riders: readonly Rider[];
  readonly logger: Logger;
  /** Subscriptions with acks that are not in their cursors yet. */
  readonly countLateAcks: () => number;
}

/** Keeps one peer supplied with one topic's entries and cursor changes, session after session. */
export class Feed {
  /** Why the last session ended, until another gets through. */
  failure = '';
  readonly sent = new Meter();
  readonly received = new Meter();
  /** When the peer last sent entries of its own. */
  heardAtMs = -Infinity;
  #session: FeedSession | undefined;
  #failures = 0;
  #retry: NodeJS.Timeout | undefined;
  /** Undefined while updates get through. */
  #downSinceMs: number | undefined = performance.now();

  constructor(
    private readonly source: FeedSource,
    readonly peer: string,
    private plan: ReplicationPlan,
    /** What the peer is known to hold durably. It is replaced, never changed in place. */
    public peerVector: Vector,
  ) {}

  get path(): string {
    return this.source.path;
  }

  get isConnected(): boolean {
    return this.#session?.isAnswered ?? false;
  }

  /** Connected, and the peer takes what it is sent. */
  get isFlowing(): boolean {
    return this.#downSinceMs === undefined;
  }

  /** For how long it has been down, or has had no reply. */
  get stalledForMs(): number {
    const sinceMs = this.#downSinceMs ?? this.#session?.waitingSinceMs;
    return sinceMs === undefined ? 0 : performance.now() - sinceMs;
  }

  /** Those of third regions too, as of the peer's last reply. */
  get entryBacklog(): number {
    let entries = 0;
    for (const [origin, sequence] of this.source.reader.vector) {
      if (this.isMeant(origin)) entries += Math.max(0, sequence - sequenceIn(this.peerVector, origin));
    }
    return entries;
  }

  /** Tombstones too. */
  get sharedCursors(): Cursor[] {
    const { cursors, regional } = this.source;
    return [...cursors.state.cursors.values()].filter(({ name }) => !regional.has(name));
  }

  /** Cursor changes that the peer has not confirmed. With no session that is unknown, so every cursor counts. */
  get cursorBacklog(): number {
    const { cursors, countLateAcks } = this.source;
    if (!this.#session) return this.sharedCursors.length;
    return cursors.unsharedCount + countLateAcks() + this.#session.cursorBacklog;
  }

  /** Whether the peer has every cursor change that has been saved here, but for those that come from third regions. */
  get hasOwnCursors(): boolean {
    return this.#session?.owesOwnCursors === false;
  }

  get isCaughtUp(): boolean {
    return this.isConnected && this.entryBacklog === 0 && this.cursorBacklog === 0;
  }

  /** Whether the peer is to have the origin's entries. */
  isMeant(origin: number): boolean {
    return this.plan.carries(origin, this.peer) && this.source.sideOrigins.admits(origin, this.peer);
  }

  /** Whether this region is to have them. The peer may not have heard of a route yet. */
  isExpected(origin: number): boolean {
    return this.plan.carries(origin, this.source.region);
  }

  /** The origin's region, if that is another which feeds the peer itself. */
  thirdRegionOf(origin: number): string | undefined {
    const region = this.plan.regionOf(origin);
    return region === this.peer || region === this.source.region ? undefined : region;
  }

  /** Covers every entry here but those that the peer is still to get. */
  owed(): Vector {
    const covered = new Map(this.source.reader.vector);
    for (const [origin, last] of covered) {
      if (this.isMeant(origin)) covered.set(origin, Math.min(last, sequenceIn(this.peerVector, origin)));
    }
    return covered;
  }

  /** Whether the peer is still to get any of the entries between two vectors. */
  lacksAny(start: Vector, end: Vector): boolean {
    return [...end].some(
      ([origin, last]) =>
        this.isMeant(origin) && last > Math.max(sequenceIn(start, origin), sequenceIn(this.peerVector, origin)),
    );
  }

  setPlan(plan: ReplicationPlan): void {
    this.plan = plan;
    this.#session?.onPlan();
  }

  start(carrier: FeedCarrier): void {
    this.stop();
    this.#session = new FeedSession(this, this.source, carrier);
    for (const rider of this.source.riders) rider.onSession?.(this);
    carrier.noteReady(this.#session);
  }

  stop(): void {
    this.#downSinceMs ??= this.#session?.waitingSinceMs ?? performance.now();
    this.#session?.end();
    this.#session = undefined;
    clearTimeout(this.#retry);
  }

  /** Resolves to the reply to an update that is sent after the call. Rejects as soon as the peer cannot be reached. */
  async ask(): Promise<TopicReply> {
    if (!this.#session) throw new BrokerError('tryAgain', `${this.peer} cannot be reached`);
    return this.#session.ask();
  }

  /** Has an update sent within a second, though there be nothing else to send. */
  nudge(): void {
    this.#session?.carrier.noteLater(this.#session);
  }

  /** For a change that was made in this region. */
  share(record: CursorRecord): void {
    this.#session?.cursors.add(record);
    this.#session?.carrier.noteReady(this.#session);
  }

  /** For one from a third region, which may not reach the peer itself. */
  relay(record: CursorRecord): void {
    this.#session?.relayedCursors.add(record);
    this.nudge();
  }

  /** The peer has sent this entry, and so holds it. */
  noteHeld(origin: number, sequence: number): void {
    if (sequence > sequenceIn(this.peerVector, origin))
      this.peerVector = new Map(this.peerVector).set(origin, sequence);
  }

  /** The first offset that the feed still needs. */
  get neededFrom(): number {
    return this.#session?.neededFrom ?? Infinity;
  }

  onConfirmed(block: TopicBlock): void {
    this.#session?.onConfirmed(block);
  }

  /** A peer that is out of room takes cursors, and refuses entries. So an answer alone proves little. */
  onAnswered(hasStored: boolean): void {
    if (!hasStored && this.#failures > 0 && this.#session?.owesEntries) return;
    this.#failures = 0;
    this.failure = '';
    this.#downSinceMs = undefined;
  }

  fail(cause: string): void {
    const carrier = this.#session?.carrier;
    if (!carrier) return;
    this.stop();
    this.failure = cause;
    // The first few are normal: a topic can reach the peer just before its namespace does.
    if (this.#failures % 30 === 5) this.source.logger.warn({ peer: this.peer }, `cannot replicate: ${cause}`);
    this.#retry = setTimeout(() => {
      this.start(carrier);
    }, backoffMs(this.#failures++));
  }
}
