import { spawn, type ChildProcess, type SpawnOptions } from 'node:child_process';

const OUTPUT_CHARACTERS_MAX = 1 << 20;
const running = new Set<ChildProcess>();

// Ahead of the listener that removes the folders that they write to.
process.prependListener('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

export interface Child {
  readonly pid: number | undefined;
  readonly stdout: string;
  readonly stderr: string;
  readonly isRunning: boolean;
  /** The exit code, or the signal that ended it. */
  readonly ended: Promise<number | string>;
  stop(signal?: NodeJS.Signals): Promise<number | string>;
}

/** A process that does not outlive the test run. */
export function startChild(command: string, args: string[], options: SpawnOptions = {}): Child {
  const spawned = spawn(command, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
  running.add(spawned);
  const child = {
    pid: spawned.pid,
    stdout: '',
    stderr: '',
    isRunning: true,
    ended: new Promise<number | string>((resolve) => {
      spawned.on('close', (code, signal) => {
        running.delete(spawned);
        child.isRunning = false;
        resolve(signal ?? code ?? 0);
      });
    }),
    stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<number | string> {
      spawned.kill(signal);
      return child.ended;
    },
  };
  spawned.on('error', (error) => (child.stderr += error.message));
  for (const name of ['stdout', 'stderr'] as const) {
    spawned[name].setEncoding('utf8').on('data', (text: string) => {
      child[name] = (child[name] + text).slice(-OUTPUT_CHARACTERS_MAX);
    });
  }
  return child;
}
