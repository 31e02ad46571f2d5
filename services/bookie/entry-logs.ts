import { crc32c } from '@node-rs/crc32';
import { writeUint53 } from '../../lib/runtime/uint53.js';
import { DamageError, type DiskFile, type Folder } from './disk.js';
import type { Extent } from './index-format.js';
import type { Ledger, LogShare } from './ledger.js';

/*
 * An entry log is entry-logs/ID.log, where ID is the journal generation that was first flushed into it. Each flush
 * appends its blocks, sorted by ledger and entry, then any that it moves from older logs. Numbers are little-endian.
 *
 *    0  u32  CRC32C of bytes 4 to 20       12  u64  log id
 *    4  4 B  "GMEL"                        20       blocks (lib/ledger/block.ts), end to end; after a crash, the last
 *    8  u32  format version                         of them may be torn, and no extent refers to those
 */
const HEADER_BYTES = 20;
const FORMAT_VERSION = 1;
/** Below this, closing a mostly dead log would make many files to save little. */
const DEAD_BYTES_TO_CLOSE = 1 << 20;

const nameOf = (logId: number): string => `${logId}.log`;

function headerOf(logId: number): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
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
  readonly #liveBytes = new Map<number, number>();
  readonly #sizeBytes = new Map<number, number>();
  #currentLogId: number | undefined;

  private constructor(
    private readonly folder: Folder,
    private readonly logBytesMax: number,
  ) {}

  static async open(folder: Folder, logBytesMax: number, ledgers: Iterable<Ledger>): Promise<EntryLogs> {
    const logs = new EntryLogs(folder, logBytesMax);
    for (const name of await folder.list()) {
      if (!/^\d+\.log$/.test(name)) continue;
      const file = await folder.open(name);
      logs.#sizeBytes.set(parseInt(name, 10), await file.size().finally(() => file.close()));
      logs.#liveBytes.set(parseInt(name, 10), 0);
    }
    for (const { shares } of ledgers) {
      for (const { logId, sizeBytes } of shares) {
        if (!logs.#liveBytes.has(logId)) throw new DamageError(`entry-logs/${nameOf(logId)} is missing`);
        logs.#count(logId, sizeBytes);
      }
    }
    return logs;
  }

  /** Sets room aside for a generation's blocks. */
  reserve(generation: number, sizeBytes: number): LogPlace {
    if (this.#currentLogId === undefined || !this.#isWorthKeepingOpen(this.#currentLogId)) {
      this.#currentLogId = generation;
      this.#sizeBytes.set(generation, HEADER_BYTES);
    }
    const logId = this.#currentLogId;
    const offset = this.#sizeBytes.get(logId) ?? 0;
    this.#sizeBytes.set(logId, offset + sizeBytes);
    this.#count(logId, sizeBytes);
    return { logId, offset };
  }

  async openToWrite({ logId, offset }: LogPlace): Promise<DiskFile> {
    if (offset > HEADER_BYTES) return this.folder.open(nameOf(logId));
    const file = await this.folder.create(nameOf(logId));
    await file.write(0, [headerOf(logId)]);
    return file;
  }

  release(shares: readonly LogShare[]): void {
    for (const { logId, sizeBytes } of shares) this.#count(logId, -sizeBytes);
  }

  isLive(logId: number): boolean {
    return (this.#liveBytes.get(logId) ?? 0) > 0;
  }

  /** The log with the smallest live part, if any is mostly dead. Such a log is never appended to again. */
  sparsest(except: ReadonlySet<number>): number | undefined {
    let best: { logId: number; liveShare: number } | undefined;
    for (const [logId, sizeBytes] of this.#sizeBytes) {
      if (!this.isLive(logId) || except.has(logId) || !this.#isMostlyDead(logId, sizeBytes)) continue;
      const liveShare = (this.#liveBytes.get(logId) ?? 0) / sizeBytes;
      if (!best || liveShare < best.liveShare) best = { logId, liveShare };
    }
    return best?.logId;
  }

  /** Gives up the logs that hold no live ledger. The caller removes them once the index says the same. */
  takeDead(): number[] {
    const dead = [...this.#liveBytes].filter(([, liveBytes]) => liveBytes === 0).map(([logId]) => logId);
    for (const logId of dead) {
      this.#liveBytes.delete(logId);
      this.#sizeBytes.delete(logId);
    }
    return dead;
  }

  remove(logId: number): Promise<void> {
    return this.folder.remove(nameOf(logId));
  }

  /** The bytes of each extent, read only when they are asked for. */
  async *read(extents: Iterable<Extent>): AsyncGenerator<Buffer> {
    let open: { logId: number; file: DiskFile } | undefined;
    try {
      for (const { logId, offset, sizeBytes } of extents) {
        if (open?.logId !== logId) {
          await open?.file.close();
          open = undefined;
          open = { logId, file: await this.folder.open(nameOf(logId)) };
        }
        yield await open.file.read(offset, sizeBytes);
      }
    } finally {
      await open?.file.close();
    }
  }

  #isWorthKeepingOpen(logId: number): boolean {
    const sizeBytes = this.#sizeBytes.get(logId) ?? 0;
    return this.isLive(logId) && sizeBytes < this.logBytesMax && !this.#isMostlyDead(logId, sizeBytes);
  }

  #isMostlyDead(logId: number, sizeBytes: number): boolean {
    const liveBytes = this.#liveBytes.get(logId) ?? 0;
    return sizeBytes - liveBytes > Math.max(liveBytes, DEAD_BYTES_TO_CLOSE);
  }

  #count(logId: number, changeBytes: number): void {
    this.#liveBytes.set(logId, (this.#liveBytes.get(logId) ?? 0) + changeBytes);
  }
}
