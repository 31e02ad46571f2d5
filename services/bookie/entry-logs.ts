import { crc32c } from '@node-rs/crc32';
import { writeUint53 } from '../../lib/runtime/uint53.js';
import { withFile, type Folder } from './disk.js';
import type { Extent } from './index-format.js';
import type { Ledger } from './ledger.js';
import { OpenLogs } from './open-logs.js';

/*
 * An entry log is entry-logs/ID.log, where ID is the journal generation that was first flushed into it. Each flush
 * appends its blocks, sorted by ledger and entry, then any that it moves from older logs. Numbers are little-endian.
 *
 *    0  u32  CRC32C of bytes 4 to 20       12  u64  log id
 *    4  4 B  "GMEL"                        20       blocks (lib/ledger/block.ts), end to end; after a crash, the last
 *    8  u32  format version                         of them may be torn, and no extent refers to those
 */
export const LOG_HEADER_BYTES = 20;
const FORMAT_VERSION = 1;
/** Below this, closing a mostly dead log would make many files to save little. */
const DEAD_BYTES_TO_CLOSE = 1 << 20;
/**
 * Moving a ledger costs look-ups, however small it is. Without this, the snapshots that many topics leave dead would have
 * all their ledgers moved again and again.
 */
const DEAD_BYTES_A_LEDGER = 8 << 10;
const FEW_LEDGERS = 1024;

export const logName = (logId: number): string => `${logId}.log`;

export async function listLogs(folder: Folder): Promise<number[]> {
  return (await folder.list()).filter((name) => /^\d+\.log$/.test(name)).map((name) => parseInt(name, 10));
}

function headerOf(logId: number): Buffer {
  const header = Buffer.alloc(LOG_HEADER_BYTES);
  header.write('GMEL', 4);
  header.writeUInt32LE(FORMAT_VERSION, 8);
  writeUint53(header, 12, logId);
  header.writeUInt32LE(crc32c(header.subarray(4)), 0);
  return header;
}

export interface LogPlace {
  readonly logId: number;
  readonly offset: number;
}

/** The entry logs, and how much of each belongs to a live ledger. A log from before this start is never appended to. */
export class EntryLogs {
  /** Those that a ledger needs, and the start did not find. */
  readonly missing = new Set<number>();
  /** While set, a log is worth compacting once a tenth of it is dead, and not only half. */
  isShortOfSpace = false;
  readonly #liveBytes = new Map<number, number>();
  readonly #sizeBytes = new Map<number, number>();
  readonly #ledgerCounts = new Map<number, number>();
  readonly #open = new OpenLogs((logId) => this.folder.open(logName(logId)));
  #currentLogId: number | undefined;

  private constructor(
    private readonly folder: Folder,
    public logBytesMax: number,
  ) {}

  static async open(folder: Folder, logBytesMax: number, ledgers: Iterable<Ledger>): Promise<EntryLogs> {
    const logs = new EntryLogs(folder, logBytesMax);
    for (const logId of await listLogs(folder)) {
      logs.#sizeBytes.set(logId, await withFile(folder.open(logName(logId)), (file) => file.size()));
      logs.#liveBytes.set(logId, 0);
    }
    for (const { shares } of ledgers) {
      for (const { logId, sizeBytes } of shares) {
        if (!logs.#liveBytes.has(logId)) logs.missing.add(logId);
        logs.#count(logId, sizeBytes, 1);
      }
    }
    return logs;
  }

  get sizeBytes(): number {
    return [...this.#sizeBytes.values()].reduce((sum, sizeBytes) => sum + sizeBytes, 0);
  }

  /** Sets room aside for a generation's blocks. */
  reserve(generation: number, sizeBytes: number): LogPlace {
    if (this.#currentLogId === undefined || !this.#isWorthKeepingOpen(this.#currentLogId)) {
      this.#currentLogId = generation;
      this.#sizeBytes.set(generation, LOG_HEADER_BYTES);
    }
    const logId = this.#currentLogId;
    const offset = this.#sizeBytes.get(logId) ?? 0;
    this.#sizeBytes.set(logId, offset + sizeBytes);
    this.#count(logId, sizeBytes);
    return { logId, offset };
  }

  /** Fills the room that was set aside, and syncs it. */
  async write({ logId, offset }: LogPlace, parts: Iterable<Buffer>, mayDawdle?: () => boolean): Promise<void> {
    const isNew = offset === LOG_HEADER_BYTES;
    await withFile(isNew ? this.folder.create(logName(logId)) : this.folder.open(logName(logId)), async (file) => {
      if (isNew) await file.write(0, [headerOf(logId)]);
      await file.write(offset, parts, mayDawdle);
      await file.sync();
    });
  }

  /** Gives a ledger some of the room that was set aside. */
  assign(ledger: Ledger, { logId }: LogPlace, sizeBytes: number): void {
    if (!ledger.hasShareIn(logId)) this.#count(logId, 0, 1);
    ledger.addShare(logId, sizeBytes);
  }

  /** For an extent that moves. */
  withdraw(ledger: Ledger, { logId, sizeBytes }: Extent): void {
    ledger.reduceShare(logId, sizeBytes);
    this.#count(logId, -sizeBytes, ledger.hasShareIn(logId) ? 0 : -1);
  }

  release({ shares }: Ledger): void {
    for (const { logId, sizeBytes } of shares) this.#count(logId, -sizeBytes, -1);
  }

  isLive(logId: number): boolean {
    return (this.#liveBytes.get(logId) ?? 0) > 0;
  }

  /** The log with the smallest live part that is worth compacting and fits. It is never appended to again. */
  sparsest(except: ReadonlySet<number>, freeBytes: number): number | undefined {
    let best: { logId: number; liveShare: number } | undefined;
    for (const [logId, sizeBytes] of this.#sizeBytes) {
      const liveBytes = this.#liveBytes.get(logId) ?? 0;
      if (liveBytes === 0 || liveBytes > freeBytes || except.has(logId) || !this.#isSparse(logId, sizeBytes)) continue;
      if (!best || liveBytes / sizeBytes < best.liveShare) best = { logId, liveShare: liveBytes / sizeBytes };
    }
    if (best?.logId === this.#currentLogId) this.#currentLogId = undefined;
    return best?.logId;
  }

  /** Gives up the logs that hold no live ledger. The caller removes them once the index says the same. */
  takeDead(): number[] {
    const dead = [...this.#liveBytes].filter(([, liveBytes]) => liveBytes === 0).map(([logId]) => logId);
    for (const logId of dead) {
      this.#liveBytes.delete(logId);
      this.#sizeBytes.delete(logId);
      this.#ledgerCounts.delete(logId);
    }
    return dead;
  }

  async remove(logId: number): Promise<void> {
    await this.folder.remove(logName(logId));
    // An open file keeps its space.
    await this.closeFiles();
  }

  read({ logId, offset, sizeBytes }: Extent, into?: Buffer): Promise<Buffer> {
    return this.#open.read(logId, offset, sizeBytes, into);
  }

  closeFiles(): Promise<void> {
    return this.#open.forget();
  }

  #isWorthKeepingOpen(logId: number): boolean {
    const sizeBytes = this.#sizeBytes.get(logId) ?? 0;
    return this.isLive(logId) && sizeBytes < this.logBytesMax && !this.#isSparse(logId, sizeBytes);
  }

  #isSparse(logId: number, sizeBytes: number): boolean {
    const liveBytes = this.#liveBytes.get(logId) ?? 0;
    const deadBytesMin = Math.min(DEAD_BYTES_TO_CLOSE, this.logBytesMax / 2);
    const lookUpBytes = DEAD_BYTES_A_LEDGER * ((this.#ledgerCounts.get(logId) ?? 0) - FEW_LEDGERS);
    const costBytes = this.isShortOfSpace ? liveBytes / 9 : Math.max(liveBytes, lookUpBytes);
    return sizeBytes - liveBytes > Math.max(costBytes, deadBytesMin);
  }

  #count(logId: number, changeBytes: number, changeLedgers = 0): void {
    this.#ledgerCounts.set(logId, (this.#ledgerCounts.get(logId) ?? 0) + changeLedgers);
    this.#liveBytes.set(logId, (this.#liveBytes.get(logId) ?? 0) + changeBytes);
  }
}
