import { File } from './file.js';
import type { IndexState } from './index-store.js';
import type { Process } from './kernel.js';
import type { World } from './world.js';

export const CAPACITY_BYTES = 16 << 20;

export class Directory {
  readonly files = new Map<string, File>();
  /** Removed since the directory was last synced, so a loss of power may bring them back. */
  readonly removed = new Map<string, File>();
}

/** A fault that waits for a later write, sync or removal. */
export interface Trap {
  stepsLeft: number;
  readonly spring: () => void;
}

export interface JournalBatch {
  readonly file: File;
  readonly start: number;
  readonly end: number;
  /** What the mark's file holds once the batch is synced. */
  readonly mark: Buffer;
}

/** One machine's storage, which outlives its processes. */
export class Disk {
  readonly root = new Directory();
  readonly journal = new Directory();
  readonly entryLogs = new Directory();
  index: IndexState | undefined;
  /** The last that was synced. */
  lastBatch: JournalBatch | undefined;
  isCommitting = false;
  slowUntilMs = 0;
  /** For a while, something else on the machine has taken all the space but this. */
  #shortage = { untilMs: 0, usableBytes: 0 };
  /** One of the syncs fails, after this many have succeeded. */
  syncsToFailure = Infinity;
  hasFailed = false;
  trap: Trap | undefined;

  constructor(readonly world: World) {}

  get freeBytes(): number {
    const { untilMs, usableBytes } = this.#shortage;
    return Math.max(0, (this.world.kernel.nowMs < untilMs ? usableBytes : CAPACITY_BYTES) - this.#usedBytes());
  }

  fill(freeBytes: number, untilMs: number): void {
    this.#shortage = { untilMs, usableBytes: this.#usedBytes() + freeBytes };
  }

  needRoom(sizeBytes: number): void {
    if (sizeBytes <= 0 || sizeBytes <= this.freeBytes) return;
    this.world.count('write found no room');
    throw Object.assign(new Error('ENOSPC: no space left on device, write'), { code: 'ENOSPC', syscall: 'write' });
  }

  /** Whether these very bytes would outlast a loss of power. */
  holds(block: Buffer): boolean {
    for (const { files } of [this.journal, this.entryLogs]) {
      for (const file of files.values()) if (file.durableBytes.includes(block)) return true;
    }
    return false;
  }

  losePower(): void {
    const { random } = this.world;
    for (const { files, removed } of [this.root, this.journal, this.entryLogs]) {
      for (const [name, file] of removed) if (random.chance(0.5)) files.set(name, file);
      removed.clear();
      for (const file of files.values()) if (file.losePower(random)) this.world.count('write torn');
    }
    this.index?.losePower(random);
  }

  /** Runs the operation a moment from now, unless the process has died. */
  later<Result>(process: Process, operation: () => Result): Promise<Result> {
    return new Promise((resolve) => this.world.kernel.after(process, this.latencyMs(0), resolve as () => void)).then(
      operation,
    );
  }

  /** Like `later`, for an operation that changes the disk. */
  change<Result>(process: Process, operation: () => Result): Promise<Result> {
    return this.later(process, () => {
      const result = operation();
      const { trap } = this;
      if (!trap || trap.stepsLeft-- > 0) return result;
      this.trap = undefined;
      trap.spring();
      return result;
    });
  }

  latencyMs(leastMs: number): number {
    const { kernel, random } = this.world;
    return kernel.nowMs < this.slowUntilMs ? random.scaled(5, 700) : leastMs + random.between(0, 1);
  }

  sync(target: File | IndexState): void {
    if (this.syncsToFailure-- > 0) {
      target.sync();
      return;
    }
    this.syncsToFailure = Infinity;
    this.hasFailed = true;
    this.world.count('sync failed');
    if (target instanceof File) target.failSync(this.world.random);
    throw Object.assign(new Error('EIO: i/o error, fdatasync'), { code: 'EIO', syscall: 'fdatasync' });
  }

  #usedBytes(): number {
    let sizeBytes = 0;
    for (const { files } of [this.root, this.journal, this.entryLogs]) {
      for (const file of files.values()) sizeBytes += file.bytes.length;
    }
    return sizeBytes;
  }
}
