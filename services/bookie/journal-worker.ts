// The journal's thread. It sleeps until the main thread posts a command in shared memory, and replies with a message.
import { fdatasyncSync, openSync, writeSync } from 'node:fs';
import { parentPort, workerData } from 'node:worker_threads';
import type { Pair, Side } from './disk.js';

export interface JournalWorkerData {
  readonly paths: Pair<string>;
  readonly buffers: Pair<Uint8Array>;
  readonly markPath: string;
  readonly mark: Uint8Array;
  /** 1 while a command waits, then the arguments of `JournalDevice.commit`. */
  readonly command: Int32Array;
}

const { paths, buffers, markPath, mark, command } = workerData as JournalWorkerData;
const files = [openSync(paths[0], 'r+'), openSync(paths[1], 'r+')] as const;
const markFile = openSync(markPath, 'r+');

function writeAll(file: number, bytes: Uint8Array, position: number): void {
  for (let done = 0; done < bytes.length;) done += writeSync(file, bytes, done, bytes.length - done, position + done);
}

for (;;) {
  // The first message says that the thread is ready. A failure ends the thread, so no later sync can hide it.
  parentPort?.postMessage(0);
  while (Atomics.exchange(command, 0, 0) === 0) Atomics.wait(command, 0, 0);
  const side = Atomics.load(command, 1) as Side;
  const start = Atomics.load(command, 2);
  const end = Atomics.load(command, 3);
  const zerosEnd = Atomics.load(command, 4);
  writeAll(files[side], buffers[side].subarray(start, end), start);
  if (zerosEnd > end) writeAll(files[side], new Uint8Array(zerosEnd - end), end);
  fdatasyncSync(files[side]);
  writeAll(markFile, mark, 0);
}
