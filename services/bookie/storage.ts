import type { Logger } from 'pino';
import { blockFirstEntry, blockLastAddConfirmed, blockLastEntry, blockLedgerId } from '../../lib/ledger/block.js';
import type { ReadRange } from '../../lib/ledger/ledgers.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { TurnScheduler } from '../../lib/runtime/turn.js';
import type { ReadReplyInput } from '../../proto/generated/geminga/ReadReply.js';
import { BlockReader } from './block-reader.js';
import { Compactor } from './compactor.js';
import type { Disk } from './disk.js';
import { EntryLogs } from './entry-logs.js';
import { Flush } from './flush.js';
import { JournalFiles } from './journal-files.js';
import { FENCE_BYTES, fenceRecord, isFence, JournalFormat, type JournalContents } from './journal-format.js';
import { Journal } from './journal.js';
import { LedgerTable } from './ledger-table.js';
import type { Ledger } from './ledger.js';
import { WriteCache } from './write-cache.js';

export const TICK_MS = 1000;
const IDLE_TICKS_TO_FLUSH = 3;
const TICKS_TO_FLUSH_MAX = 60;

export interface StorageOptions {
  readonly bookieId: string;
  readonly disk: Disk;
  readonly entryLogBytesMax: number;
  readonly atTurnEnd: TurnScheduler;
  readonly logger: Logger;
  /** A write or a sync failed. Nothing more is reported durable. */
  readonly onFailure: (error: Error) => void;
}

/** A bookie's data. One generation takes new records while the one before it is flushed. */
export class Storage {
  readonly journal: Journal;
  readonly #reader: BlockReader;
  readonly #compactor: Compactor;
  #cache: WriteCache;
  #flushingCache: WriteCache | undefined;
  #checkpointing: Promise<void> | undefined;
  #idleTicks = 0;
  #ticksSinceCheckpoint = 0;
  #offsetAtLastTick = 0;
  #isClosed = false;

  private constructor(
    private readonly options: StorageOptions,
    readonly ledgers: LedgerTable,
    private readonly logs: EntryLogs,
    private readonly files: JournalFiles,
    generation: number,
  ) {
    const { disk, atTurnEnd, onFailure, logger } = options;
    this.journal = new Journal(disk.journalDevice, files, generation, atTurnEnd, onFailure);
    this.#compactor = new Compactor(ledgers, logs, disk.index, logger);
    this.#cache = new WriteCache(generation, this.journal.image);
    this.#reader = new BlockReader((ledger, entry) => this.findCached(ledger, entry), disk.index, logs, logger);
  }

  static async create(bookieId: string, disk: Pick<Disk, 'journal' | 'index'>): Promise<void> {
    await new JournalFiles(disk.journal, new JournalFormat(bookieId)).create();
    await LedgerTable.create(disk.index);
  }

  /** Throws DamageError, before it changes anything, if data may have been lost. */
  static async open(options: StorageOptions): Promise<Storage> {
    const { disk } = options;
    const { ledgers, generation } = await LedgerTable.load(disk.index);
    const logs = await EntryLogs.open(disk.entryLogs, options.entryLogBytesMax, ledgers.byId.values());
    const files = new JournalFiles(disk.journal, new JournalFormat(options.bookieId));
    // Even an empty generation is left behind, so that no remnant of a torn batch can ever pass for a new one.
    for (const contents of await files.recover(generation)) {
      await new Flush(replay(contents, ledgers), ledgers, logs, disk.index).run();
      await files.prepare(contents.generation + 2, false);
    }
    return new Storage(options, ledgers, logs, files, generation + 2);
  }

  /** Takes note of a block that overlaps nothing. The caller appends it to the journal, at `offset`, before any lookup. */
  hold(ledger: Ledger, bytes: Buffer, at: number, offset: number): void {
    holdBlock(this.#cache, ledger, bytes, at, offset);
  }

  findCached(ledger: Ledger, entry: number): Buffer | undefined {
    return this.#cache.find(ledger, entry) ?? this.#flushingCache?.find(ledger, entry);
  }

  /** For when the journal has too little room. If it returns a promise, call again once that resolves. */
  makeRoom(): Promise<void> | undefined {
    if (this.#isClosed) return Promise.reject(new Error('the bookie is stopping'));
    if (this.#checkpointing) return this.#checkpointing;
    this.#beginCheckpoint(false);
    return undefined;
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

  async read(ledgerId: number, range: ReadRange): Promise<ReadReplyInput & { blocks?: Buffer }> {
    const ledger = this.ledgers.byId.get(ledgerId);
    if (!ledger?.holdsAny(range.firstEntry)) return { outcome: 'absent' };
    const blocks = await this.#reader.read(ledger, range);
    return blocks ? { outcome: 'found', blocks } : { outcome: 'unknown' };
  }

  /** For a ledger that is known to be deleted. Its space comes back with the next checkpoint. */
  collect(ledgerId: number): void {
    const ledger = this.ledgers.byId.get(ledgerId);
    if (!ledger) return;
    this.ledgers.remove(ledger);
    this.logs.release(ledger.shares);
    this.#cache.offsets.delete(ledger);
    this.#cache.deleted.push(ledger);
  }

  /** Called every TICK_MS. */
  tick(): void {
    const { nextOffset } = this.journal;
    this.#idleTicks = nextOffset === this.#offsetAtLastTick ? this.#idleTicks + 1 : 0;
    this.#offsetAtLastTick = nextOffset;
    this.#ticksSinceCheckpoint += 1;
    if (this.#checkpointing) return;
    this.#compactor.tick();
    const isIdle = this.#idleTicks >= IDLE_TICKS_TO_FLUSH;
    const isDue = isIdle || this.#cache.deleted.length > 0 || this.#ticksSinceCheckpoint >= TICKS_TO_FLUSH_MAX;
    if (this.#compactor.hasMoves || (this.#cache.isEmpty ? isIdle && this.files.isLarge : isDue))
      this.#beginCheckpoint(isIdle);
  }

  /** Leaves nothing to replay, unless the disk has failed. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#compactor.stop();
    await this.#checkpointing?.catch(() => undefined);
    if (this.journal.failure) return;
    this.#beginCheckpoint(true);
    await this.#checkpointing;
  }

  #beginCheckpoint(isIdle: boolean): void {
    const cache = this.#cache;
    const flush = new Flush(cache, this.ledgers, this.logs, this.options.disk.index, this.#compactor.takeMoves());
    this.journal.beginGeneration();
    this.#flushingCache = cache;
    this.#cache = new WriteCache(this.journal.generation, this.journal.image);
    this.#ticksSinceCheckpoint = 0;
    // Under load, equal offsets in different generations must not look like idleness.
    this.#offsetAtLastTick = isIdle ? this.journal.nextOffset : 0;
    this.#checkpointing = this.#checkpoint(flush, cache.generation, isIdle);
    this.#checkpointing.catch((error: unknown) => {
      this.journal.fail(new Error(`cannot flush the write cache: ${messageOf(error)}`, { cause: error }));
    });
  }

  /** If it fails, `#checkpointing` stays set, so that no later checkpoint can pass over what it left unsynced. */
  async #checkpoint(flush: Flush, generation: number, shrink: boolean): Promise<void> {
    await this.journal.durable();
    await flush.run();
    this.#compactor.onFlushed();
    await this.files.prepare(generation + 2, shrink);
    this.#flushingCache = undefined;
    this.#checkpointing = undefined;
  }
}

function holdBlock(cache: WriteCache, ledger: Ledger, bytes: Buffer, at: number, offset: number): void {
  const firstEntry = blockFirstEntry(bytes, at);
  if (firstEntry > ledger.lastEntry) cache.touch(ledger).push(offset);
  else cache.insert(ledger, offset, firstEntry);
  ledger.hold(firstEntry, blockLastEntry(bytes, at));
  ledger.lastAddConfirmed = Math.max(ledger.lastAddConfirmed, blockLastAddConfirmed(bytes, at));
}

function replay({ generation, bytes, records }: JournalContents, ledgers: LedgerTable): WriteCache {
  const cache = new WriteCache(generation, bytes);
  for (const at of records) {
    const ledger = ledgers.ensure(blockLedgerId(bytes, at));
    if (isFence(bytes, at)) {
      ledger.isFenced = true;
      cache.touch(ledger);
    } else if (!ledger.holdsAny(blockFirstEntry(bytes, at), blockLastEntry(bytes, at))) {
      // Only a ledger that was collected and then written again has a block twice.
      holdBlock(cache, ledger, bytes, at, at);
    }
  }
  return cache;
}
