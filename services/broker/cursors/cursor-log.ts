import pLimit, { type LimitFunction } from 'p-limit';
import type { TopicChange } from '../../../proto/generated/geminga/TopicChange.js';
import type { ClosedLedger } from '../../../lib/ledger/ledgers.js';
import { deferred, type Deferred } from '../../../lib/runtime/async.js';
import { toError } from '../../../lib/runtime/errors.js';
import { atTurnEnd, type TurnScheduler, type TurnTask } from '../../../lib/runtime/turn.js';
import { RollingWriter } from '../log/rolling-writer.js';
import type { Tenure } from '../ownership/tenure.js';
import { CursorLedgers, type NewCursorLedger } from './cursor-ledgers.js';
import { encodeChanges, encodeEntry, readPacked, unpackChange } from './cursor-log-format.js';
import { Snapshot, SnapshotWriter } from './snapshot.js';
import { TopicState } from './topic-state.js';

/** A loaded topic, which gathers its changes until the log asks for them. */
export interface ChangeSource {
  readonly state: TopicState;
  takeChanges(): TopicChange[];
}

export interface CursorLogOptions {
  readonly saveClock: TurnScheduler;
  /** Deltas are folded into a snapshot once they are larger than both this and the last snapshot. */
  readonly deltaBytesMax: number;
  /** Shared by a broker's shards, since each snapshot under way holds megabytes. */
  readonly limitSheds: LimitFunction;
  readonly onFailure: (error: Error) => void;
}

const DELTA_LEDGERS_MAX = 4;
/** Changes take far more memory than the state that they add up to, so a topic with more is read at the start. */
const REPLAYED_CHANGES_MAX = 256;
/** While the bookies are full, the deltas of all the shards together must fit in their reserve. */
const DELTA_BYTES_MAX_WHEN_FULL = 16 << 10;
const DELTA_BYTES_HANDED_OVER_MAX = 16 << 10;
/** An unloaded topic's state stays in memory until a snapshot has it. */
const UNLOADED_STATES_MAX = 128;
/** A large snapshot is written anew only if that frees a state for so many of its bytes. */
const SNAPSHOT_BYTES_A_FREED_STATE = 4 << 10;

/** The cursors and checkpoints of one shard's topics: a snapshot, then ledgers of deltas. One write is in flight. */
export class CursorLog implements TurnTask {
  readonly #ledgers: CursorLedgers;
  readonly #writer: RollingWriter;
  /** Loads and snapshots take turns, so that no load reads a snapshot that is being replaced. */
  readonly #exclusively = pLimit(1);
  readonly #states = new Map<number, TopicState>();
  readonly #inUse = new Set<TopicState>();
  readonly #newerThanSnapshot = new Set<TopicState>();
  /** Deltas read at the start, for topics that have not been loaded since. As latin1 text, a change takes least memory. */
  readonly #replayed = new Map<number, string[]>();
  #changed = new Set<ChangeSource>();
  #deltaBytes = 0;
  #deltaLedgers = 0;
  #deltaLedgerId = 0;
  #unconfirmedBlocks = 0;
  #writeDone: Deferred<void> | undefined;
  #nextWriteDone: Deferred<void> | undefined;
  #snapshotting: Promise<void> | undefined;
  #isShedInLine = false;
  #isClosing = false;
  #ended: Error | undefined;

  private constructor(
    private readonly tenure: Tenure,
    private readonly options: CursorLogOptions,
    private snapshot: Snapshot,
  ) {
    this.#ledgers = new CursorLedgers(tenure);
    let delta: NewCursorLedger;
    this.#writer = new RollingWriter({
      create: async (listener) => tenure.ledgers.create({ ...(delta = await this.#ledgers.newDelta()), listener }),
      started: ({ ledgerId }) => {
        this.#deltaLedgerId = ledgerId;
        // So that the bookies know the ledger at once: later they might have to ask etcd whether it is open.
        return encodeEntry({ header: delta.header });
      },
      retired: () => Promise.resolve(),
      confirmed: () => {
        if (--this.#unconfirmedBlocks === 0) this.#onWritten();
      },
      failed: (error) => {
        this.#fail(error);
      },
    });
  }

  /** Fences the previous owner's deltas, and reads them. */
  static async open(tenure: Tenure, options: CursorLogOptions): Promise<CursorLog> {
    const { snapshotLedgerId, deltaLedgerIds } = await new CursorLedgers(tenure).read();
    const [snapshot, ...deltas] = await Promise.all([
      Snapshot.open(tenure.ledgers, snapshotLedgerId),
      ...deltaLedgerIds.map(async (ledgerId) => ({ ledgerId, ...(await tenure.ledgers.recover(ledgerId)) })),
    ]);
    const log = new CursorLog(tenure, options, snapshot);
    for (const delta of deltas) await log.#replay(delta);
    return log;
  }

  /** The state stays in memory until it is released. */
  load(origin: number): Promise<TopicState> {
    return this.#exclusively(async () => {
      const state = this.#states.get(origin) ?? (await this.#readState(origin));
      if (this.#replayed.delete(origin)) this.#newerThanSnapshot.add(state);
      this.#states.set(origin, state);
      this.#inUse.add(state);
      return state;
    });
  }

  release(state: TopicState): void {
    this.#inUse.delete(state);
    if (!this.#newerThanSnapshot.has(state)) this.#states.delete(state.origin);
  }

  /** Called on every change. The source is asked for its changes soon. */
  noteChange(source: ChangeSource): void {
    if (this.#changed.size === 0) this.options.saveClock(this);
    this.#changed.add(source);
    this.#newerThanSnapshot.add(source.state);
  }

  /** Resolves when every change noted so far is durable. */
  save(): Promise<void> {
    if (this.#ended) return Promise.reject(this.#ended);
    if (this.#changed.size === 0) return this.#writeDone?.promise ?? Promise.resolve();
    if (!this.#nextWriteDone) atTurnEnd(this);
    return (this.#nextWriteDone ??= deferred()).promise;
  }

  endTurn(): void {
    if (this.#writeDone || this.#changed.size === 0 || this.#ended) return;
    const changes: TopicChange[] = [];
    for (const source of this.#changed) for (const change of source.takeChanges()) changes.push(change);
    this.#changed = new Set();
    this.#writeDone = this.#nextWriteDone ?? deferred();
    this.#nextWriteDone = undefined;
    for (const block of encodeChanges(changes)) {
      this.#unconfirmedBlocks++;
      this.#deltaBytes += block.length;
      this.#writer.append(block, 1);
    }
    if (this.#unconfirmedBlocks === 0) this.#onWritten();
  }

  /** For before a handover, so that the next owner has little to replay while clients wait. A failure ends the log. */
  async fold(): Promise<void> {
    const isWorthIt = this.#deltaBytes > Math.max(DELTA_BYTES_HANDED_OVER_MAX, this.snapshot.sizeBytes / 4);
    const isDue = isWorthIt || this.#deltaLedgers >= DELTA_LEDGERS_MAX - 1;
    if (isDue && !this.#snapshotting && !this.#ended) this.#startSnapshot();
    await this.#snapshotting;
  }

  /**
   * For after an unload: takes a snapshot if that frees many states. It is no part of `open` or `release`, since clients
   * wait for a takeover, a handover and a stop. `isStaying` says that neither has begun, by the time its turn comes.
   */
  shedUnloaded(isStaying: () => boolean): void {
    if (this.#isShedInLine || !this.#isShedDue()) return;
    this.#isShedInLine = true;
    void this.options.limitSheds(async () => {
      this.#isShedInLine = false;
      if (!isStaying() || !this.#isShedDue()) return;
      this.#startSnapshot();
      await this.#snapshotting;
    });
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    await this.save();
    await this.#snapshotting;
    await this.#writer.close();
  }

  abandon(reason: Error): void {
    this.#ended ??= reason;
    this.#writer.abandon(reason);
    this.#writeDone?.reject(reason);
    this.#nextWriteDone?.reject(reason);
  }

  #fail(error: Error): void {
    if (this.#ended) return;
    this.abandon(error);
    this.options.onFailure(error);
  }

  #onWritten(): void {
    this.#writeDone?.resolve();
    this.#writeDone = undefined;
    if (this.#nextWriteDone) atTurnEnd(this);
    else if (this.#changed.size > 0) this.options.saveClock(this);
    if (!this.#snapshotting && this.#isSnapshotDue()) this.#startSnapshot();
  }

  #startSnapshot(): void {
    this.#snapshotting = this.#exclusively(() => this.#takeSnapshot()).then(
      () => {
        this.#snapshotting = undefined;
      },
      (error: unknown) => {
        this.#fail(toError(error));
      },
    );
  }

  #isShedDue(): boolean {
    const unloaded = this.#states.size - this.#inUse.size + this.#replayed.size;
    if (unloaded <= Math.max(UNLOADED_STATES_MAX, this.snapshot.sizeBytes / SNAPSHOT_BYTES_A_FREED_STATE)) return false;
    // The bookies' reserve is for acks.
    return !this.#snapshotting && !this.#isClosing && !this.#ended && this.tenure.ledgers.whyFull({}) === undefined;
  }

  #isSnapshotDue(): boolean {
    if (this.#deltaLedgers >= DELTA_LEDGERS_MAX) return true;
    if (this.#deltaBytes <= this.snapshot.sizeBytes) return false;
    if (this.#deltaBytes > this.options.deltaBytesMax) return true;
    return this.#deltaBytes > DELTA_BYTES_MAX_WHEN_FULL && this.tenure.ledgers.whyFull({}) !== undefined;
  }

  async #replay({ ledgerId, lastEntry, sizeBytes }: ClosedLedger & { ledgerId: number }): Promise<void> {
    this.#deltaBytes += sizeBytes;
    this.#deltaLedgers++;
    for await (const changes of readPacked(this.tenure.ledgers, ledgerId, 0, lastEntry)) {
      for (const { origin, field } of changes) {
        const [known, earlier] = [this.#states.get(origin), this.#replayed.get(origin)];
        if (known) known.apply(unpackChange(field));
        else if (!earlier) this.#replayed.set(origin, [field.toString('latin1')]);
        else if (earlier.push(field.toString('latin1')) > REPLAYED_CHANGES_MAX) {
          const state = await this.#readState(origin);
          this.#replayed.delete(origin);
          this.#states.set(origin, state);
          this.#newerThanSnapshot.add(state);
        }
      }
    }
  }

  async #readState(origin: number): Promise<TopicState> {
    const state = new TopicState(origin);
    for await (const change of this.snapshot.read(origin)) state.apply(change);
    for (const text of this.#replayed.get(origin) ?? []) state.apply(unpackChange(Buffer.from(text, 'latin1')));
    return state;
  }

  /** Topics go on changing meanwhile. Their changes are in the new delta ledger, whose replay is harmless. */
  async #takeSnapshot(): Promise<void> {
    this.#deltaBytes = 0;
    this.#deltaLedgers = 0;
    await this.#writer.roll();
    const writer = await SnapshotWriter.create(this.tenure.ledgers, await this.#ledgers.newSnapshot());
    try {
      const touched = new Set([...this.#replayed.keys(), ...this.#states.keys()]);
      for await (const changes of this.snapshot.readOthers(touched)) await writer.copy(changes);
      // In the old order, so that those which share an entry share its read.
      for (const origin of new Set([...this.snapshot.origins.filter((one) => touched.has(one)), ...touched])) {
        const state = this.#states.get(origin) ?? (await this.#readState(origin));
        this.#newerThanSnapshot.delete(state);
        if (!this.#inUse.has(state)) this.#states.delete(origin);
        await writer.add(state.toChanges());
      }
      const snapshot = await writer.finish();
      await this.save();
      await this.#ledgers.install(snapshot.ledgerId, this.#deltaLedgerId);
      this.snapshot = snapshot;
      this.#replayed.clear();
    } finally {
      writer.abandon();
    }
  }
}
