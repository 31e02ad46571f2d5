import { once } from 'node:events';
import path from 'node:path';
import { Worker } from 'node:worker_threads';
import { PAGE_BYTES, pageCeiling, pageMemory } from '../../lib/runtime/page-memory.js';
import { packageFolder } from '../../proto/load.js';
import type { JournalDevice, Pair, Side } from './disk.js';
import { GROWTH_BYTES } from './journal-files.js';
import { JOURNAL_FILES, MARK_BYTES, MARK_FILE } from './journal-format.js';
import type { JournalWorkerData } from './journal-worker.js';

// A worker cannot load TypeScript, so it runs the compiled file even when this one is run from source.
const WORKER_FILE = path.join(packageFolder, 'dist/services/bookie/journal-worker.js');

/** A thread for the journal alone, so that a sync never waits behind reads in Node's shared pool. */
export class JournalThread implements JournalDevice {
  #done: ((error?: Error) => void) | undefined;
  #failure: Error | undefined;

  private constructor(
    private readonly worker: Worker,
    readonly buffers: Pair<Buffer>,
    readonly mark: Buffer,
    private readonly command: Int32Array,
  ) {
    worker.on('message', () => this.#done?.());
    worker.on('error', (error) => {
      this.#failure = error;
      this.#done?.(error);
    });
  }

  static async start(folder: string, bufferBytes: number): Promise<JournalThread> {
    const shared = pageMemory(2 * pageCeiling(bufferBytes) + GROWTH_BYTES + 2 * PAGE_BYTES, 'shared');
    const buffers = [shared(bufferBytes), shared(bufferBytes)] as const;
    const [lastPage, zeros, mark] = [shared(PAGE_BYTES), shared(GROWTH_BYTES), shared(MARK_BYTES)];
    const paths = [path.join(folder, JOURNAL_FILES[0]), path.join(folder, JOURNAL_FILES[1])] as const;
    const command = new Int32Array(new SharedArrayBuffer(5 * Int32Array.BYTES_PER_ELEMENT));
    const markPath = path.join(folder, MARK_FILE);
    const workerData: JournalWorkerData = { paths, buffers, lastPage, zeros, markPath, mark, command };
    const worker = new Worker(WORKER_FILE, {
      workerData,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 2 },
    });
    await once(worker, 'message');
    return new JournalThread(worker, buffers, mark, command);
  }

  commit(side: Side, start: number, end: number, zerosEnd: number, done: (error?: Error) => void): void {
    if (this.#failure) {
      done(this.#failure);
      return;
    }
    const { command } = this;
    this.#done = done;
    command[1] = side;
    command[2] = start;
    command[3] = end;
    command[4] = zerosEnd;
    Atomics.store(command, 0, 1);
    Atomics.notify(command, 0);
  }

  async stop(): Promise<void> {
    this.#done = undefined;
    await this.worker.terminate();
  }
}
