// Starts each system on a new folder, loads it, and leaves nothing behind but a failed run's logs.
import assert from 'node:assert/strict';
import { copyFileSync, existsSync, mkdtempSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { readCluster, type ProcessEntry } from '../../cli/local/cluster-file.js';
import { findPids, sendSignal } from '../../cli/local/processes.js';
import { pause } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import { startChild, type Child } from '../../test/support/child.js';
import { pathWithEtcd } from '../../test/support/etcd-sources.js';
import { eventually } from '../../test/support/eventually.js';
import { elapsedMs } from '../../test/support/figures.js';
import { temporaryFolder } from '../../test/support/folders.js';
import { MAIN, startGeminga } from '../../test/support/geminga.js';
import type { Workload } from './measures.js';
import type { Run, System } from './results.js';

const DRIVER_SOURCE = fileURLToPath(new URL('../driver', import.meta.url));
const PULSAR = fileURLToPath(new URL('../pulsar', import.meta.url));
const STANDALONE_PATIENCE_MS = 120_000;
const SETTLING_MS_MAX = 20_000;
const QUIET_PROBES = 10;
const QUIET_SYNC_MS = 20;
const PROBE_PAUSE_MS = 100;

type OnFigures = (workload: Workload, figures: Run['figures']) => void;

const toSeconds = (timeMs: number): number => Math.round(timeMs) / 1000;

const processesIn = (dir: string): ProcessEntry[] => readCluster(dir)?.regions.east?.processes ?? [];

function keepLogs(dir: string): string {
  const kept = mkdtempSync(path.join(tmpdir(), 'geminga-bench-logs-'));
  for (const { log } of processesIn(dir)) if (existsSync(log)) copyFileSync(log, path.join(kept, path.basename(log)));
  return kept;
}

export class Rig {
  readonly #driver = path.join(temporaryFolder(), 'load');
  #path = process.env.PATH;

  constructor(
    private readonly seconds: { readonly warmup: number; readonly measure: number },
    private readonly interruption: AbortSignal,
  ) {}

  /** Builds and downloads, so that no timed start does. */
  async prepare(systems: readonly System[]): Promise<void> {
    this.#path = await pathWithEtcd();
    await this.#run('go', 'build', '-C', DRIVER_SOURCE, '-buildvcs=false', '-o', this.#driver, '.');
    if (systems.includes('Pulsar')) await this.#run(PULSAR, 'install');
  }

  /** Every start of a cluster is timed, whatever load follows. */
  async measure(system: System, workload: Workload, onFigures: OnFigures): Promise<void> {
    const dir = temporaryFolder();
    try {
      await this.#awaitQuietDisk(dir);
      if (workload === 'standalone') {
        onFigures(workload, { seconds: toSeconds(await this.#timeStandalone(dir)) });
        return;
      }
      onFigures('start', { seconds: toSeconds(await elapsedMs(() => this.#startCluster(system, dir))) });
      if (workload !== 'start') onFigures(workload, await this.#load(dir, workload));
    } catch (cause) {
      if (this.interruption.aborted || processesIn(dir).length === 0) throw cause;
      throw new Error(`${messageOf(cause)}\nThe servers' logs are in ${keepLogs(dir)}`, { cause });
    } finally {
      const processes = processesIn(dir);
      sendSignal(findPids(processes), 'SIGKILL');
      await eventually(() => {
        assert.deepEqual(findPids(processes), []);
      });
      await rm(dir, { recursive: true, maxRetries: 3 });
    }
  }

  /** It may still be discarding the last run's folder, well after a sync. */
  async #awaitQuietDisk(dir: string): Promise<void> {
    await this.#run('sync', '--file-system', dir);
    const probe = path.join(dir, 'probe');
    const deadlineMs = performance.now() + SETTLING_MS_MAX;
    for (let quietProbes = 0; quietProbes < QUIET_PROBES && performance.now() < deadlineMs;) {
      const timeMs = await elapsedMs(() => writeFile(probe, 'probe', { flush: true, flag: 'a' }));
      quietProbes = timeMs < QUIET_SYNC_MS ? quietProbes + 1 : 0;
      await pause(PROBE_PAUSE_MS, this.interruption);
    }
    await rm(probe);
  }

  async #startCluster(system: System, dir: string): Promise<void> {
    const up = ['up', '--dir', dir, '--regions', 'east'];
    await (system === 'Pulsar' ? this.#run(PULSAR, ...up) : this.#run(process.execPath, MAIN, 'local', ...up));
    await this.#run(this.#driver, '-send-one', readCluster(dir)?.regions.east?.serviceUrl ?? assert.fail());
  }

  async #timeStandalone(dir: string): Promise<number> {
    const startMs = performance.now();
    const standalone = startGeminga(['standalone', '--dir', dir, '--port', '0', '--admin-port', '0']);
    try {
      await this.#run(this.#driver, '-send-one', await this.#printedUrl(standalone));
      return performance.now() - startMs;
    } finally {
      await standalone.stop();
    }
  }

  async #printedUrl(standalone: Child): Promise<string> {
    const deadlineMs = performance.now() + STANDALONE_PATIENCE_MS;
    while (standalone.isRunning && !this.interruption.aborted && performance.now() < deadlineMs) {
      const url = /pulsar:\/\/\S+(?=\s)/.exec(standalone.stdout)?.[0];
      if (url) return url;
      await pause(5, this.interruption);
    }
    throw new Error(`standalone did not start: ${standalone.stderr}`);
  }

  async #load(dir: string, workload: Workload): Promise<Run['figures']> {
    const { warmup, measure } = this.seconds;
    const flags = [`-dir=${dir}`, `-workload=${workload}`, `-warmup=${warmup}s`, `-measure=${measure}s`, '-tidy=false'];
    const figures = JSON.parse(await this.#run(this.#driver, ...flags)) as Run['figures'];
    delete figures.workload;
    return figures;
  }

  /** An interruption waits for the program's end, since an `up` lists what it has started on its way out. */
  async #run(program: string, ...args: string[]): Promise<string> {
    this.interruption.throwIfAborted();
    const inherited = Object.entries(process.env).filter(([name]) => !/^(GEMINGA|AWS)_/.test(name));
    const env = { ...Object.fromEntries(inherited), AWS_EC2_METADATA_DISABLED: 'true', PATH: this.#path };
    // Detached, or Ctrl-C would reach it twice.
    const child = startChild(program, args, { env, detached: true, signal: this.interruption, killSignal: 'SIGINT' });
    const status = await child.ended;
    if (status !== 0) throw new Error(`${path.basename(program)} ended with ${status}: ${child.stderr.trim()}`);
    return child.stdout;
  }
}
