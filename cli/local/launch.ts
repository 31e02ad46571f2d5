import { spawn } from 'node:child_process';
import { closeSync, createReadStream, fstatSync, mkdirSync, openSync } from 'node:fs';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { pause } from '../../lib/runtime/async.js';
import { SetupError } from '../../lib/runtime/errors.js';
import { GATE_VARIABLE } from '../service/starting-gate.js';
import type { PlannedProcess } from './plan.js';
import { isPortFree } from './ports.js';
import { POLL_MS } from './processes.js';

/** A process that was killed a moment ago may not have let go of its ports yet. */
const PORT_PATIENCE_MS = 2000;

export interface Launched {
  /** Undefined while it runs. */
  readonly ending: string | undefined;
  /** What it has logged since this start. */
  readLog(): Promise<string>;
  /** Until this, a service only loads its code. */
  openGate(): void;
}

async function awaitFreePorts({ ports, label }: PlannedProcess): Promise<void> {
  const deadlineMs = performance.now() + PORT_PATIENCE_MS;
  for (const port of ports) {
    while (!(await isPortFree(port))) {
      if (performance.now() > deadlineMs) throw new SetupError(`${label} cannot start: port ${port} is already in use`);
      await pause(POLL_MS);
    }
  }
}

/** Starts a process that outlives this one, and sets its entry's pid. */
export async function launch(planned: PlannedProcess): Promise<Launched> {
  await awaitFreePorts(planned);
  const { entry } = planned;
  mkdirSync(entry.dataDir, { recursive: true, mode: 0o700 });
  mkdirSync(path.dirname(entry.log), { recursive: true });
  const log = openSync(entry.log, 'a');
  const logStart = fstatSync(log).size;
  // The command alone decides how a process runs, so that running it again gives the same process.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(GEMINGA|ETCD)_/.test(name)));
  const [program = '', ...args] = entry.command;
  const child = spawn(program, args, {
    detached: true,
    stdio: ['pipe', log, log],
    env: { ...env, [GATE_VARIABLE]: '1' },
  });
  closeSync(log);
  child.unref();
  entry.pid = child.pid ?? null;
  const launched = {
    ending: undefined as string | undefined,
    readLog: () => text(createReadStream(entry.log, { start: logStart })),
    openGate: () => void child.stdin?.destroy(),
  };
  child.on('error', (error) => (launched.ending = error.message));
  child.on('exit', (code, signal) => (launched.ending = signal ?? `exit code ${String(code)}`));
  return launched;
}

/** The line of a log that best says why its process ended: ours and etcd's are both here. */
export function causeIn(log: string): string | undefined {
  const lines = log.split('\n').filter((line) => line.trim() !== '');
  const cause = lines.findLast((line) => /^error: |"level":"(fatal|panic)"/.test(line)) ?? lines.at(-1);
  return cause?.replace(/^error: |,"stacktrace":.*/g, '').slice(0, 500);
}
