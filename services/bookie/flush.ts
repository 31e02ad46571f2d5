import { blockFirstEntry, blockLastEntry, blockSize } from '../../lib/ledger/block.js';
import type { Move } from './compactor.js';
import type { SortedStore } from './disk.js';
import type { EntryLogs, LogPlace } from './entry-logs.js';
import {
  CHECKPOINT_KEY,
  checksumOf,
  encodeCheckpoint,
  encodeExtent,
  encodeLedger,
  extentKey,
  extentKeys,
  ledgerKey,
} from './index-format.js';
import type { LedgerTable } from './ledger-table.js';
import { without } from '../../lib/ledger/runs.js';
import type { WriteCache } from './write-cache.js';

/** What a read of one entry may have to fetch, unless its block is larger. */
export const EXTENT_BYTES_MAX = 256 << 10;

type IndexBatch = ReturnType<SortedStore['batch']>;

interface Change {
  readonly ledgerId: number;
  readonly offsets: number[];
  readonly key: Buffer;
  readonly record: Buffer;
}

/** Moves one generation from the write cache to an entry log and the index. */
export class Flush {
  /** What it adds to the entry logs. */
  readonly sizeBytes: number;
  readonly #changes: Change[] = [];
  readonly #place: LogPlace | undefined;
  readonly #deadLogs: number[];
  readonly #checkpoint: Buffer;

  /** Takes its snapshot at once, before the ledgers come to hold blocks of the next generation. */
  constructor(
    private readonly cache: WriteCache,
    ledgers: LedgerTable,
    private readonly logs: EntryLogs,
    private readonly index: SortedStore,
    private readonly moves: readonly Move[] = [],
  ) {
    for (const { ledger } of moves) cache.touch(ledger);
    const changed = Array.from(cache.offsets, ([ledger, offsets]) => {
      const sizeBytes = offsets.reduce((sum, offset) => sum + blockSize(cache.image, offset), 0);
      return { ledger, offsets, sizeBytes };
    }).sort((a, b) => a.ledger.id - b.ledger.id);
    this.sizeBytes =
      changed.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0) +
      moves.flatMap(({ pieces }) => pieces).reduce((sum, { bytes }) => sum + bytes.length, 0);
    this.#place = this.sizeBytes > 0 ? logs.reserve(cache.generation, this.sizeBytes) : undefined;
    for (const { ledger, extent, pieces } of moves) {
      logs.withdraw(ledger, extent);
      for (const { bytes } of pieces) if (this.#place) logs.assign(ledger, this.#place, bytes.length);
      const carried = pieces.map(({ firstEntry, lastEntry }) => ({ first: firstEntry, last: lastEntry }));
      const dropped = without({ first: extent.firstEntry, last: extent.lastEntry }, carried);
      if (dropped.length > 0) ledger.forget(dropped);
    }
    for (const { ledger, offsets, sizeBytes } of changed) {
      if (this.#place && sizeBytes > 0) logs.assign(ledger, this.#place, sizeBytes);
      const key = ledgerKey(ledger.id);
      const record = encodeLedger(key, ledger);
      ledgers.noteRecord(ledger, checksumOf(record));
      this.#changes.push({ ledgerId: ledger.id, offsets, key, record });
    }
    this.#deadLogs = logs.takeDead();
    this.#checkpoint = encodeCheckpoint(ledgers.checkpointAt(cache.generation + 1));
  }

  /** The entry log is synced first. Then extents, fences and the journal's mark become durable in one write. */
  async run(mayDawdle?: () => boolean): Promise<void> {
    const batch = this.index.batch();
    for (const { id } of this.cache.deleted) {
      for (const [key] of await this.index.iterator(extentKeys(id)).all()) batch.del(key);
      batch.del(ledgerKey(id));
    }
    for (const { ledger, extent } of this.moves) batch.del(extentKey(ledger.id, extent.lastEntry));
    if (this.#place) await this.logs.write(this.#place, this.#logParts(this.#place, batch), mayDawdle);
    else for (const { key, record } of this.#changes) batch.put(key, record);
    batch.put(CHECKPOINT_KEY, this.#checkpoint);
    await batch.write({ sync: true });
    for (const logId of this.#deadLogs) await this.logs.remove(logId);
  }

  /** The bytes that go into the log, each indexed as its turn comes, so that no turn of the event loop is long. */
  *#logParts({ logId, offset: start }: LogPlace, batch: IndexBatch): Generator<Buffer> {
    const { image } = this.cache;
    let end = start;
    for (const change of this.#changes) {
      batch.put(change.key, change.record);
      this.#indexExtents(change, logId, end, batch);
      for (const offset of change.offsets) {
        const block = image.subarray(offset, offset + blockSize(image, offset));
        end += block.length;
        yield block;
      }
    }
    for (const { ledger, pieces } of this.moves) {
      for (const { firstEntry, lastEntry, bytes } of pieces) {
        const key = extentKey(ledger.id, lastEntry);
        batch.put(key, encodeExtent(key, { firstEntry, lastEntry, logId, offset: end, sizeBytes: bytes.length }));
        end += bytes.length;
        yield bytes;
      }
    }
  }

  #indexExtents({ ledgerId, offsets }: Change, logId: number, start: number, batch: IndexBatch): void {
    const { image } = this.cache;
    for (let next = 0, offset = start; next < offsets.length;) {
      const firstEntry = blockFirstEntry(image, offsets[next]);
      let lastEntry: number;
      let sizeBytes = 0;
      do {
        lastEntry = blockLastEntry(image, offsets[next]);
        sizeBytes += blockSize(image, offsets[next]);
        next++;
      } while (
        next < offsets.length &&
        blockFirstEntry(image, offsets[next]) === lastEntry + 1 &&
        sizeBytes + blockSize(image, offsets[next]) <= EXTENT_BYTES_MAX
      );
      const key = extentKey(ledgerId, lastEntry);
      batch.put(key, encodeExtent(key, { firstEntry, lastEntry, logId, offset, sizeBytes }));
      offset += sizeBytes;
    }
  }
}
