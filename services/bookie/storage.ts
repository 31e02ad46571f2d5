import type { Logger } from 'pino';
import type { ReadRange } from '../../lib/ledger/ledgers.js';
import { Histogram } from '../../lib/metrics/histogram.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { TurnScheduler } from '../../lib/runtime/turn.js';
import { Ballast } from './ballast.js';
import { BlockReader, type ReadResult } from './block-reader.js';
import { Compactor } from './compactor.js';
import { DamageError, type Drive, type JournalDevice, type SortedStore } from './disk.js';
import { EntryLogs } from './entry-logs.js';
import { Flush } from './flush.js';
import { JournalFiles } from './journal-files.js';
import { FENCE_BYTES, fenceRecord, JournalFormat } from './journal-format.js';
import { Journal } from './journal.js';
import { LedgerTable } from './ledger-table.js';
import type { Ledger } from './ledger.js';
import { DiskSpace, fittedLogBytes, type SpaceLimits } from './space.js';
import { WriteCache } from './write-cache.js';

export const TICK_MS = 1000;
const IDLE_TICKS_TO_FLUSH = 3;
const TICKS_TO_FLUSH_MAX = 60;
/** If a generation lasted this long, its flush may too. */
const LEISURE_TICKS = 5;
/** A bookie whose disk hangs would stay listed, and so its ledgers would never be repaired. */
export const TICKS_TO_HUNG = 60;

export interface StorageOptions extends SpaceLimits {
  readonly folderId: string;
  readonly drive: Drive;
  readonly atTurnEnd: TurnScheduler;
  readonly logger: Logger;
  /** A write or a sync failed, or the index is damaged. Nothing more is reported durable. */
  readonly onFailure: (error: Error) => void;
}

/** A bookie's data. One generation takes new records while the one before it is flushed. */
export class Storage {
  readonly journal: Journal;
  readonly space: DiskSpace;
  readonly compactor: Compactor;
  /** Ledgers whose copy here may be damaged, for the scrubber to look at first. */
  readonly suspects = new Set<Ledger>();
  readonly flushTimes = new Histogram();
  readonly readTimes = new Histogram();
  /** The first that no checkpoint covers. */
  durableGeneration: number;
  readonly #reader: BlockReader;
  readonly #ballast: Ballast;
  #cache: WriteCache;
  /** The write that was outstanding at the last tick, and for how many it has been. */
  #awaited: { readonly write: object | undefined; ticks: number } = { write: undefined, ticks: 0 };
  #flushing: { readonly cache: WriteCache; readonly sizeBytes: number } | undefined;
  #checkpointing: Promise<void> | undefined;
  /** Whether the flush under way came of a light load, and no one waits for it. */
  #isLeisurely = false;
  #idleTicks = 0;
  #ticksSinceCheckpoint = 0;
  #offsetAtLastTick = 0;
  #isClosed = false;

  private constructor(
    private readonly options: StorageOptions,
    readonly ledgers: LedgerTable,
    readonly logs: EntryLogs,
    readonly index: SortedStore,
    private readonly files: JournalFiles,
    private readonly device: JournalDevice,
    generation: number,
  ) {
    const { atTurnEnd, onFailure, logger } = options;
    this.durableGeneration = generation;
    this.journal = new Journal(device, files, generation, atTurnEnd, onFailure);
    this.space = new DiskSpace(options, () => this.journal.nextOffset + (this.#flushing?.sizeBytes ?? 0));
    this.#ballast = new Ballast(options.drive);
    this.compactor = new Compactor(this, logger);
    this.#cache = new WriteCache(generation, this.journal.image);
    this.#reader = new BlockReader(this, logger);
    for (const logId of logs.missing) {
      logger.error(`entry log ${logId} is missing: what it held is in limbo until it is repaired`);
      this.suspectLog(logId);
    }
  }

  /** Throws DamageError, before it changes anything, if data may have been lost without a trace. */
  static async open(options: StorageOptions, generationMin = 0): Promise<Storage> {
    const { drive } = options;
    const index = await drive.openIndex();
    try {
      const { ledgers, generation } = await LedgerTable.load(index);
      const logBytesMax = fittedLogBytes(options, await drive.space());
      const logs = await EntryLogs.open(drive.entryLogs, logBytesMax, ledgers.byId.values());
      const files = new JournalFiles(drive.journal, new JournalFormat(options.folderId));
      const uncovered = await files.recover(generation);
      if (generation < generationMin) throw new DamageError('the folder is an older copy of itself');
      // Even an empty generation is left behind, so that no remnant of a torn batch can ever pass for a new one.
      for (const contents of uncovered) {
        await new Flush(WriteCache.replay(contents, ledgers), ledgers, logs, index).run();
        await files.prepare(contents.generation + 2, false);
      }
      ledgers.highestNewId = 0;
      const space = await drive.space();
      const device = await drive.startJournal(options.writeCacheBytes / 2);
      const storage = new Storage(options, ledgers, logs, index, files, device, generation + 2);
      storage.space.note(space, storage.#usedBytes);
      return storage;
    } catch (error) {
      await index.close();
      throw error;
    }
  }

  /** Takes note of a block that overlaps nothing. The caller appends it to the journal, at `offset`, before any lookup. */
  hold(ledger: Ledger, bytes: Buffer, at: number, offset: number): void {
    this.#cache.hold(ledger, bytes, at, offset);
  }

  /** For a change to the ledger's flags that can wait for the next checkpoint. */
  touch(ledger: Ledger): void {
    this.#cache.touch(ledger);
  }

  findCached(ledger: Ledger, entry: number): Buffer | undefined {
    return this.#cache.find(ledger, entry) ?? this.#flushing?.cache.find(ledger, entry);
  }

  /** If so, the index does not show all its shares yet. */
  isBeingFlushed(ledger: Ledger): boolean {
    return this.#flushing?.cache.offsets.has(ledger) ?? false;
  }

  suspectLog(logId: number): void {
    for (const ledger of this.ledgers.byId.values()) {
      if (ledger.hasShareIn(logId)) this.suspects.add(ledger);
    }
  }

  /** For when the journal has too little room. If it returns a promise, call again once that resolves. */
  makeRoom(): Promise<void> | undefined {
    if (this.#isClosed) return Promise.reject(new Error('the bookie is stopping'));
    this.#isLeisurely = false;
    if (this.#checkpointing) return this.#checkpointing;
    void this.#beginCheckpoint(false);
    return undefined;
  }

  /** Resolves once the index covers every change so far. */
  async checkpoint(): Promise<void> {
    this.#isLeisurely = false;
    while (this.#checkpointing) await this.#checkpointing;
    await this.#beginCheckpoint(true);
  }

  /** Resolves to the last add confirmed, once the fence and every add before it are durable. */
  async fence(ledgerId: number): Promise<number> {
    while (this.journal.roomBytes < FENCE_BYTES) await this.makeRoom();
    const ledger = this.ledgers.ensure(ledgerId);
    if (!ledger.isFenced) {
      ledger.isFenced = true;
      this.journal.append(fenceRecord(ledgerId));
      this.#cache.touch(ledger);
    }
    await this.journal.durable();
    return ledger.lastAddConfirmed;
  }

  async read(ledgerId: number, range: ReadRange): Promise<ReadResult> {
    const ledger = this.ledgers.byId.get(ledgerId);
    return ledger?.holdsAny(range.firstEntry)
      ? this.readTimes.time(this.#reader.read(ledger, range))
      : { outcome: 'absent' };
  }

  /** Drops a copy that no one needs. Its space comes back with the next checkpoint. False if that one has enough to do. */
  collect(ledgerId: number): boolean {
    const ledger = this.ledgers.byId.get(ledgerId);
    if (!ledger) return true;
    if (!this.#cache.drop(ledger)) return false;
    this.ledgers.remove(ledger);
    this.logs.release(ledger);
    this.suspects.delete(ledger);
    return true;
  }

  /** Called every TICK_MS. */
  tick(): void {
    const { nextOffset } = this.journal;
    this.#idleTicks = nextOffset === this.#offsetAtLastTick ? this.#idleTicks + 1 : 0;
    this.#offsetAtLastTick = nextOffset;
    this.#ticksSinceCheckpoint += 1;
    this.#watchForHang();
    void this.logs.closeFiles();
    if (this.#checkpointing) return;
    this.#ballast.hold(this.space.ballastBytes);
    this.logs.logBytesMax = this.space.logBytesMax;
    this.#measureBetweenFlushes().catch(() => {
      // It saves what is only in memory and the journal, if that can be done, and then meets the same failure.
      if (!this.#isClosed && !this.#checkpointing) void this.#beginCheckpoint(false);
    });
    if (this.space.freeBytes === 0) return;
    this.compactor.tick();
    const isIdle = this.#idleTicks >= IDLE_TICKS_TO_FLUSH;
    const isDue = isIdle || this.#cache.deleted.length > 0 || this.#ticksSinceCheckpoint >= TICKS_TO_FLUSH_MAX;
    if (this.compactor.hasMoves || (this.#cache.isEmpty ? isIdle && this.files.isLarge : isDue))
      void this.#beginCheckpoint(isIdle);
  }

  /** Leaves nothing to replay, unless the disk has failed or is full. */
  async close(): Promise<void> {
    this.#isClosed = true;
    try {
      await this.compactor.stop();
      await this.#ballast.stop();
      await this.#checkpointing?.catch(() => undefined);
      // A failure goes to `onFailure`, and the next start deals with what is left.
      if (!this.journal.failure && this.space.freeBytes > 0) await this.checkpoint().catch(() => undefined);
    } finally {
      await this.logs.closeFiles();
      await this.device.stop();
      await this.index.close();
    }
  }

  get #usedBytes(): { logBytes: number; journalBytes: number } {
    return { logBytes: this.logs.sizeBytes, journalBytes: this.files.sizeBytes };
  }

  /** A flush at full speed holds up every sync of a journal on the same disk. */
  readonly #mayDawdle = (): boolean =>
    this.#isLeisurely &&
    !this.#isClosed &&
    this.#ticksSinceCheckpoint < LEISURE_TICKS &&
    this.journal.nextOffset < this.journal.image.length / 2;

  #watchForHang(): void {
    const write = this.#checkpointing ?? this.journal.awaited;
    if (write !== this.#awaited.write) this.#awaited = { write, ticks: 0 };
    if (write && ++this.#awaited.ticks >= TICKS_TO_HUNG) {
      this.journal.fail(new Error(`the disk has not finished a write in ${(TICKS_TO_HUNG * TICK_MS) / 1000} s`));
    }
  }

  async #measureBetweenFlushes(): Promise<void> {
    const { generation } = this.journal;
    // Something else has filled the disk, so no checkpoint can come first. A start copes with a log that is missing.
    if (this.space.freeBytes === 0) for (const logId of this.logs.takeDead()) await this.logs.remove(logId);
    const space = await this.options.drive.space();
    if (this.journal.generation === generation) this.space.note(space, this.#usedBytes);
  }

  #beginCheckpoint(isIdle: boolean): Promise<void> {
    const cache = this.#cache;
    const flush = new Flush(cache, this.ledgers, this.logs, this.index, this.compactor.takeMoves());
    this.journal.beginGeneration();
    this.#flushing = { cache, sizeBytes: flush.sizeBytes };
    this.#cache = new WriteCache(this.journal.generation, this.journal.image);
    this.#isLeisurely = !isIdle && this.#ticksSinceCheckpoint >= LEISURE_TICKS;
    this.#ticksSinceCheckpoint = 0;
    // Under load, equal offsets in different generations must not look like idleness.
    this.#offsetAtLastTick = isIdle ? this.journal.nextOffset : 0;
    this.#checkpointing = this.#checkpoint(flush, cache.generation, isIdle);
    this.#checkpointing.catch((error: unknown) => {
      this.journal.fail(new Error(`cannot flush the write cache: ${messageOf(error)}`, { cause: error }));
    });
    return this.#checkpointing;
  }

  /** If it fails, `#checkpointing` stays set, so that no later checkpoint can pass over what it left unsynced. */
  async #checkpoint(flush: Flush, generation: number, shrink: boolean): Promise<void> {
    await this.journal.durable();
    await this.flushTimes.time(flush.run(this.#mayDawdle));
    this.durableGeneration = generation + 1;
    this.compactor.onFlushed();
    await this.files.prepare(generation + 2, shrink);
    this.space.note(await this.options.drive.space(), this.#usedBytes);
    this.#flushing = undefined;
    this.#checkpointing = undefined;
  }
}
