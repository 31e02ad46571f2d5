import type { Logger } from 'pino';
import { deferred } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import { DamageError } from './disk.js';
import { decodeExtent, extentKey, extentKeys, type Extent } from './index-format.js';
import type { Ledger } from './ledger.js';
import type { Storage } from './storage.js';

/** Consecutive blocks. */
export interface Piece {
  readonly firstEntry: number;
  readonly lastEntry: number;
  readonly bytes: Buffer;
}

/** An extent on its way to the current entry log. Entries that no piece holds are dropped. */
export interface Move {
  readonly ledger: Ledger;
  readonly extent: Extent;
  readonly pieces: readonly Piece[];
}

// One round starts at most once a tick, so these bound both the memory and the rate.
const ROUND_BYTES_MAX = 16 << 20;
const ROUND_EXTENTS_MAX = 4096;
const TICKS_TO_RETRY = 600;

/**
 * Frees entry logs that a few long-lived ledgers would otherwise pin, and replaces damaged extents. It only reads: the
 * next flush writes the copies, so they become durable, and the old log is deleted, in the order of any checkpoint.
 */
export class Compactor {
  /** For a round of compaction. Mends have their own rate, that of repair. */
  roundBytesMax = ROUND_BYTES_MAX;
  #state: 'idle' | 'reading' | 'ready' | 'flushing' = 'idle';
  #moves: Move[] = [];
  #reading: Promise<void> | undefined;
  readonly #mends = new Map<string, Move>();
  #mendBytes = 0;
  #mendsTaken = deferred();
  /** Logs that could not be read, so that they do not hold up the others. */
  readonly #setAside = new Set<number>();
  /** The ledgers that the log in hand had, so that its later rounds need not look through all the others. */
  #tenants: { readonly logId: number; readonly ledgers: Ledger[] } | undefined;
  #ticks = 0;

  constructor(
    private readonly storage: Storage,
    private readonly logger: Logger,
  ) {}

  get hasMoves(): boolean {
    return this.#state === 'ready';
  }

  /** Queues a good copy of a damaged extent. Resolves when there is room for another. */
  async mend(move: Move): Promise<void> {
    this.#mends.set(`${move.ledger.id}/${move.extent.lastEntry}`, move);
    this.#mendBytes += move.extent.sizeBytes;
    const bytesMax = Math.min(ROUND_BYTES_MAX, this.storage.space.freeBytes / 4);
    if (this.#mendBytes >= bytesMax || this.#mends.size >= ROUND_EXTENTS_MAX) await this.#mendsTaken.promise;
  }

  /** Only between flushes, when the index holds every extent of the log. */
  tick(): void {
    if (++this.#ticks % TICKS_TO_RETRY === 0) this.#setAside.clear();
    if (this.#state !== 'idle') return;
    const { logs, space } = this.storage;
    if (this.#mends.size > 0 && !space.isExhausted) {
      this.#begin(this.#locateMends(), (error) => {
        this.logger.error(`cannot replace damaged blocks: ${messageOf(error)}`);
      });
      return;
    }
    logs.isShortOfSpace = space.isShort;
    const logId = logs.sparsest(this.#setAside, space.freeBytes);
    if (logId !== this.#tenants?.logId) this.#tenants = undefined;
    if (logId === undefined) return;
    this.#begin(this.#read(logId), (error) => {
      if (!logs.isLive(logId)) return;
      this.#setAside.add(logId);
      this.storage.suspectLog(logId);
      this.logger.error({ logId }, `cannot compact an entry log: ${messageOf(error)}`);
    });
  }

  /** For a flush that is about to take its snapshot. */
  takeMoves(): Move[] {
    if (this.#state !== 'ready') return [];
    this.#state = 'flushing';
    return this.#moves.splice(0).filter(({ ledger }) => this.storage.ledgers.has(ledger));
  }

  /** Only now does the index show where the extents are, so only now may the next round look at it. */
  onFlushed(): void {
    if (this.#state === 'flushing') this.#state = 'idle';
  }

  async stop(): Promise<void> {
    this.#mendsTaken.reject(new Error('the bookie is stopping'));
    await this.#reading;
  }

  #begin(reading: Promise<Move[]>, onError: (error: unknown) => void): void {
    this.#state = 'reading';
    this.#reading = reading.then(
      (moves) => {
        this.#moves = moves;
        this.#state = 'ready';
      },
      (error: unknown) => {
        this.#state = 'idle';
        onError(error);
      },
    );
  }

  /** An extent may have been moved, damage and all, or mended already, since the scrubber looked it up. */
  async #locateMends(): Promise<Move[]> {
    const mends = [...this.#mends.values()];
    this.#mends.clear();
    this.#mendBytes = 0;
    this.#mendsTaken.resolve();
    this.#mendsTaken = deferred();
    const moves: Move[] = [];
    for (const mend of mends) {
      const key = extentKey(mend.ledger.id, mend.extent.lastEntry);
      const value = await this.storage.index.get(key);
      const extent = value && decodeExtent(key, value);
      if (extent?.firstEntry === mend.extent.firstEntry) moves.push({ ...mend, extent });
    }
    return moves;
  }

  async #read(logId: number): Promise<Move[]> {
    const found = await this.#findExtents(logId);
    if (found.length === 0) throw new DamageError('the index has lost its extents');
    found.sort((one, other) => one.extent.offset - other.extent.offset);
    const moves: Move[] = [];
    for (const place of found) {
      moves.push({ ...place, pieces: [{ ...place.extent, bytes: await this.storage.logs.read(place.extent) }] });
    }
    return moves;
  }

  #tenantsOf(logId: number): Ledger[] {
    const table = this.storage.ledgers;
    const ledgers = this.#tenants?.ledgers.filter((ledger) => ledger.hasShareIn(logId) && table.has(ledger)) ?? [];
    if (ledgers.length === 0)
      for (const ledger of table.byId.values()) if (ledger.hasShareIn(logId)) ledgers.push(ledger);
    this.#tenants = { logId, ledgers };
    return ledgers;
  }

  async #findExtents(logId: number): Promise<Omit<Move, 'pieces'>[]> {
    const found: Omit<Move, 'pieces'>[] = [];
    let sizeBytes = 0;
    for (const ledger of this.#tenantsOf(logId)) {
      for await (const [key, value] of this.storage.index.iterator(extentKeys(ledger.id))) {
        const extent = decodeExtent(key, value);
        if (extent.logId !== logId) continue;
        sizeBytes += extent.sizeBytes;
        if (found.push({ ledger, extent }) === ROUND_EXTENTS_MAX || sizeBytes >= this.roundBytesMax) return found;
      }
    }
    return found;
  }
}
