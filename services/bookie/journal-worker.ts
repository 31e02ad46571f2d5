// The journal's thread. It sleeps until the main thread posts a command in shared memory, and replies with a message.
import { constants, fdatasyncSync, openSync, writevSync } from 'node:fs';
import { parentPort, workerData } from 'node:worker_threads';
import { pageCeiling, pageFloor } from '../../lib/runtime/page-memory.js';
import type { Pair, Side } from './disk.js';

/** All its buffers but the mark start on a page. */
export interface JournalWorkerData {
  readonly paths: Pair<string>;
  readonly buffers: Pair<Uint8Array>;
  /** One page, for the end of a batch: what lies behind it in the image is still changing. */
  readonly lastPage: Uint8Array;
  readonly zeros: Uint8Array;
  readonly markPath: string;
  readonly mark: Uint8Array;
  /** 1 while a command waits, then the arguments of `JournalDevice.commit`. */
  readonly command: Int32Array;
}

const { paths, buffers, lastPage, zeros, markPath, mark, command } = workerData as JournalWorkerData;
const { O_RDWR, O_DIRECT = 0 } = constants as { O_RDWR: number; O_DIRECT?: number };
const markFile = openSync(markPath, 'r+');
const cachedFiles = [openSync(paths[0], O_RDWR), openSync(paths[1], O_RDWR)] as const;
/** Past the page cache, which halves the CPU that a sync takes. Undefined once the file system has refused that. */
let directFiles = unlessRefused(
  () => [openSync(paths[0], O_RDWR | O_DIRECT), openSync(paths[1], O_RDWR | O_DIRECT)] as const,
);

function unlessRefused<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EINVAL') throw error;
    return undefined;
  }
}

/** Returns the file. */
function writeAll(file: number, parts: Uint8Array[], position: number): number {
  let done = writevSync(file, parts, position);
  let at = position;
  for (const part of parts) {
    while (done < at - position + part.length) {
      done += writevSync(file, [part.subarray(position + done - at)], position + done);
    }
    at += part.length;
  }
  return file;
}

/** Returns the file to sync. */
function writePages(side: Side, pages: Uint8Array[], position: number): number {
  const direct = directFiles?.[side];
  if (direct !== undefined && unlessRefused(() => writeAll(direct, pages, position)) !== undefined) return direct;
  directFiles = undefined;
  return writeAll(cachedFiles[side], pages, position);
}

for (;;) {
  // The first message says that the thread is ready. A failure ends the thread, so no later sync can hide it.
  parentPort?.postMessage(0);
  while (Atomics.exchange(command, 0, 0) === 0) Atomics.wait(command, 0, 0);
  const side = Atomics.load(command, 1) as Side;
  const start = Atomics.load(command, 2);
  const end = Atomics.load(command, 3);
  const zerosEnd = Atomics.load(command, 4);
  const firstPageAt = pageFloor(start);
  const lastPageAt = pageFloor(end);
  const pages = lastPageAt > firstPageAt ? [buffers[side].subarray(firstPageAt, lastPageAt)] : [];
  if (end > lastPageAt) {
    lastPage.set(buffers[side].subarray(lastPageAt, end));
    lastPage.set(zeros.subarray(end - lastPageAt, lastPage.length), end - lastPageAt);
    pages.push(lastPage);
  }
  const pagesEnd = pageCeiling(end);
  if (zerosEnd > pagesEnd) pages.push(zeros.subarray(0, zerosEnd - pagesEnd));
  fdatasyncSync(writePages(side, pages, firstPageAt));
  writeAll(markFile, [mark], 0);
}
