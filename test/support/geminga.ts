import { fileURLToPath } from 'node:url';
import { startChild, type Child } from './child.js';

export const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

export interface RunOptions {
  readonly env?: NodeJS.ProcessEnv;
  readonly cwd?: string;
}

export interface Outcome {
  readonly status: number | string;
  readonly stdout: string;
  readonly stderr: string;
}

/** The built command, with none of the caller's GEMINGA_* or AWS_* variables. */
export function startGeminga(args: string[], { env, cwd }: RunOptions = {}): Child {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(GEMINGA|AWS)_/.test(name));
  return startChild(process.execPath, [MAIN, ...args], {
    cwd,
    env: { ...Object.fromEntries(inherited), AWS_EC2_METADATA_DISABLED: 'true', ...env },
  });
}

export async function runGeminga(args: string[], options?: RunOptions): Promise<Outcome> {
  const child = startGeminga(args, options);
  return { status: await child.ended, stdout: child.stdout, stderr: child.stderr };
}
