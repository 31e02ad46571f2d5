import type { Logger } from 'pino';
import { messageOf } from '../../lib/runtime/errors.js';
import { DamageError, type SortedStore } from './disk.js';
import type { EntryLogs } from './entry-logs.js';
import { decodeExtent, extentKeys, type Extent } from './index-format.js';
import type { LedgerTable } from './ledger-table.js';
import type { Ledger } from './ledger.js';

/** A live extent of a mostly dead entry log, on its way to the current one. */
export interface Move {
  readonly ledger: Ledger;
  readonly extent: Extent;
  readonly bytes: Buffer;
}

// One round starts at most once a tick, so these bound both the memory and the rate.
const ROUND_BYTES_MAX = 16 << 20;
const ROUND_EXTENTS_MAX = 4096;
const TICKS_TO_RETRY = 600;

/**
 * Frees entry logs that a few long-lived ledgers would otherwise pin. It only reads: the next flush writes the copies,
 * so they become durable, and the old log is deleted, in the order of any other checkpoint.
 */
export class Compactor {
  #state: 'idle' | 'reading' | 'ready' | 'flushing' = 'idle';
  #moves: Move[] = [];
  #reading: Promise<void> | undefined;
  /** Logs that could not be read, so that they do not hold up the others. */
  readonly #setAside = new Set<number>();
  #ticks = 0;

  constructor(
    private readonly ledgers: LedgerTable,
    private readonly logs: EntryLogs,
    private readonly index: SortedStore,
    private readonly logger: Logger,
  ) {}

  get hasMoves(): boolean {
    return this.#state === 'ready';
  }

  /** Only between flushes, when the index holds every extent of the log. */
  tick(): void {
    if (++this.#ticks % TICKS_TO_RETRY === 0) this.#setAside.clear();
    const logId = this.#state === 'idle' ? this.logs.sparsest(this.#setAside) : undefined;
    if (logId === undefined) return;
    this.#state = 'reading';
    this.#reading = this.#read(logId).then(
      (moves) => {
        this.#moves = moves;
        this.#state = 'ready';
      },
      (error: unknown) => {
        this.#state = 'idle';
        if (!this.logs.isLive(logId)) return;
        this.#setAside.add(logId);
        this.logger.error({ logId }, `cannot compact an entry log: ${messageOf(error)}`);
      },
    );
  }

  /** For a flush that is about to take its snapshot. */
  takeMoves(): Move[] {
    if (this.#state !== 'ready') return [];
    this.#state = 'flushing';
    return this.#moves.splice(0).filter(({ ledger }) => this.ledgers.byId.get(ledger.id) === ledger);
  }

  /** Only now does the index show where the extents are, so only now may the next round look at it. */
  onFlushed(): void {
    if (this.#state === 'flushing') this.#state = 'idle';
  }

  async stop(): Promise<void> {
    await this.#reading;
  }

  async #read(logId: number): Promise<Move[]> {
    const found = await this.#findExtents(logId);
    if (found.length === 0) throw new DamageError('the index has lost its extents');
    found.sort((one, other) => one.extent.offset - other.extent.offset);
    const moves: Move[] = [];
    for await (const bytes of this.logs.read(found.map(({ extent }) => extent))) {
      const place = found[moves.length];
      if (place) moves.push({ ...place, bytes });
    }
    return moves;
  }

  async #findExtents(logId: number): Promise<Omit<Move, 'bytes'>[]> {
    const found: Omit<Move, 'bytes'>[] = [];
    let sizeBytes = 0;
    for (const ledger of this.ledgers.byId.values()) {
      if (!ledger.shares.some((share) => share.logId === logId)) continue;
      for await (const [key, value] of this.index.iterator(extentKeys(ledger.id))) {
        const extent = decodeExtent(key, value);
        if (extent.logId !== logId) continue;
        sizeBytes += extent.sizeBytes;
        if (found.push({ ledger, extent }) === ROUND_EXTENTS_MAX || sizeBytes >= ROUND_BYTES_MAX) return found;
      }
    }
    return found;
  }
}
