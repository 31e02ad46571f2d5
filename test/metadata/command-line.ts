import assert from 'node:assert/strict';
import { Client } from '../../client/index.js';
import { runGeminga } from '../support/geminga.js';

export async function metadata(args: string[], env?: NodeJS.ProcessEnv): Promise<string> {
  const { status, stdout, stderr } = await runGeminga(['metadata', ...args], { env: env ?? {} });
  assert.equal(status, 0, stderr);
  return stdout;
}

export async function withClient<Result>(serviceUrl: string | undefined, work: (client: Client) => Promise<Result>) {
  const client = new Client({ serviceUrl: serviceUrl ?? '' });
  return work(client).finally(() => client.close());
}

export async function refusal(args: string[]): Promise<string> {
  const { status, stdout, stderr } = await runGeminga(['metadata', ...args]);
  assert.equal(status, 1, stdout);
  return stderr;
}
