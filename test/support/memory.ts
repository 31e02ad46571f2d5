import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { pause } from '../../lib/runtime/async.js';

export async function residentMegabytes(pid: number): Promise<number> {
  const kilobytes =
    process.platform === 'linux'
      ? /VmRSS:\s*(\d+)/.exec(await readFile(`/proc/${pid}/status`, 'utf8'))?.[1]
      : (await promisify(execFile)('ps', ['-o', 'rss=', '-p', String(pid)])).stdout;
  return Math.round(Number(kilobytes) / 1024);
}

/** The most memory that the process is seen to have while the work goes on. */
export async function peakMegabytesDuring(pid: number, work: () => Promise<unknown>): Promise<number> {
  const done = new AbortController();
  const watch = async () => {
    let peak = 0;
    while (!done.signal.aborted) {
      peak = Math.max(peak, await residentMegabytes(pid));
      await pause(100, done.signal);
    }
    return Math.max(peak, await residentMegabytes(pid));
  };
  const [peak] = await Promise.all([watch(), work().finally(done.abort.bind(done))]);
  return peak;
}
