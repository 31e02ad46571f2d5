import type { StatusReport } from '../../cli/geo/status.js';
import { runGeminga, type Outcome } from '../support/geminga.js';
import type { Side } from '../support/peering.js';

export function geo({ admin }: Pick<Side, 'admin'>, ...words: string[]): Promise<Outcome> {
  return runGeminga(['geo', ...words, '--admin-url', admin.url]);
}

export async function statusOf(side: Pick<Side, 'admin'>, ...words: string[]) {
  const { status, stdout, stderr } = await geo(side, 'status', ...words, '--json');
  if (stdout === '') throw new Error(stderr);
  return { exitCode: status, ...(JSON.parse(stdout) as StatusReport) };
}
