import { setMaxListeners } from 'node:events';
import { mkdirSync, realpathSync, rmSync } from 'node:fs';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { pause } from '../../lib/runtime/async.js';
import { SetupError } from '../../lib/runtime/errors.js';
import { writeJsonFile } from '../json-file.js';
import type { LocalUpSettings } from '../settings/schemas.js';
import {
  clusterFile,
  processesOf,
  readCluster,
  withClusterLock,
  type Cluster,
  type ProcessEntry,
} from './cluster-file.js';
import { etcdOnPath, HOW_TO_INSTALL_ETCD } from './etcd.js';
import { causeIn, launch, type Launched } from './launch.js';
import { chooseLayout, layoutFile, readLayout } from './layout.js';
import { planCluster, type Plan, type PlannedProcess } from './plan.js';
import { PortClaim } from './ports.js';
import { findPids, POLL_MS, sendSignal, stopProcesses } from './processes.js';
import { isReady } from './readiness.js';
import { prepareSecurity } from './security.js';

const READY_TIMEOUT_MS = 120_000;
/** Brokers come late, so that they find every bookie and every peer from their first moment. */
const START_ORDER: ProcessEntry['role'][][] = [
  ['metadata'],
  ['bookie', 'replicator', 'offloader'],
  ['broker'],
  ['worker'],
];

/** A command without the programs that run it, which may have moved since it was started. */
function settingsOf({ command, role }: ProcessEntry): string[] {
  return command.slice(
    role === 'metadata' ? command.findIndex((word) => word.startsWith('--')) : command.indexOf(role),
  );
}

/** Keeps the running processes whose settings still hold, and stops those that a larger cluster needs changed. */
async function adoptRunning(plan: Plan, before: ProcessEntry[]): Promise<void> {
  const outdated: ProcessEntry[] = [];
  for (const old of before) {
    const pids = findPids([old]);
    const [pid] = pids;
    if (pid === undefined) continue;
    sendSignal(pids, 'SIGCONT');
    const kept = plan.processes.find(({ entry }) => isDeepStrictEqual(settingsOf(entry), settingsOf(old)));
    if (kept) Object.assign(kept.entry, { pid, command: old.command });
    else outdated.push(old);
  }
  await stopProcesses(outdated);
}

async function launchIfMissing(
  planned: PlannedProcess,
  launches: Map<PlannedProcess, Launched>,
): Promise<Launched | undefined> {
  if (!launches.has(planned) && findPids([planned.entry]).length === 0) launches.set(planned, await launch(planned));
  return launches.get(planned);
}

async function bringUp(
  planned: PlannedProcess,
  regions: string[],
  launches: Map<PlannedProcess, Launched>,
  signal: AbortSignal,
): Promise<void> {
  const { entry, label } = planned;
  const deadlineMs = performance.now() + READY_TIMEOUT_MS;
  while (!signal.aborted) {
    // Asked each time: one that was found running may have been on its way out.
    const launched = await launchIfMissing(planned, launches);
    launched?.openGate();
    if (launched?.ending) {
      const cause = causeIn(await launched.readLog()) ?? launched.ending;
      throw new SetupError(`${label} failed to start: ${cause} (see ${entry.log})`);
    }
    if (await isReady(planned, launched, regions)) return;
    if (performance.now() > deadlineMs) {
      throw new SetupError(`${label} is not ready after ${READY_TIMEOUT_MS / 1000} s (see ${entry.log})`);
    }
    await pause(launched ? POLL_MS : 4 * POLL_MS, signal);
  }
}

/** On a failure or an interruption, stops what it started, and nothing else. */
async function startMissing(dir: string, plan: Plan): Promise<void> {
  const failure = new AbortController();
  setMaxListeners(0, failure.signal);
  const fail = (cause: unknown): void => {
    failure.abort(cause);
  };
  const interrupt = (signal: string): void => {
    fail(new SetupError(`interrupted by ${signal}`));
  };
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  const launches = new Map<PlannedProcess, Launched>();
  const regions = Object.keys(plan.cluster.regions);
  const startRegion = async (name: string): Promise<void> => {
    for (const roles of START_ORDER) {
      const group = plan.processes.filter(({ region, entry }) => region === name && roles.includes(entry.role));
      await Promise.all(group.map((planned) => bringUp(planned, regions, launches, failure.signal).catch(fail)));
    }
  };
  // Written first too, so that `down` finds the processes even if this command is killed.
  writeJsonFile(clusterFile(dir), plan.cluster);
  for (const planned of plan.processes) {
    if (!failure.signal.aborted) await launchIfMissing(planned, launches).catch(fail);
  }
  await Promise.all(regions.map(startRegion));
  if (failure.signal.aborted) await stopProcesses([...launches.keys()].map(({ entry }) => entry));
  writeJsonFile(clusterFile(dir), plan.cluster);
  process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
  failure.signal.throwIfAborted();
}

export async function up(settings: LocalUpSettings): Promise<{ file: string; cluster: Cluster }> {
  const etcd = etcdOnPath();
  if (!etcd) throw new SetupError(`there is no etcd on PATH: ${HOW_TO_INSTALL_ETCD}`);
  mkdirSync(settings.dir, { recursive: true });
  const dir = realpathSync(settings.dir);
  return withClusterLock(dir, async () => {
    const before = readLayout(dir);
    const layout = chooseLayout(dir, settings, before);
    const claim = new PortClaim(Object.values(layout.ports));
    try {
      if (layout.secure) await prepareSecurity(dir, layout.regions);
      const plan = await planCluster(dir, layout, path.resolve(etcd), claim);
      await adoptRunning(plan, processesOf(dir, readCluster(dir)));
      writeJsonFile(layoutFile(dir), layout);
      await startMissing(dir, plan);
      return { file: clusterFile(dir), cluster: plan.cluster };
    } catch (error) {
      // A cluster that never ran holds no messages, so the next try may have other flags.
      if (!before) rmSync(layoutFile(dir), { force: true });
      throw error;
    } finally {
      claim.release();
    }
  });
}
