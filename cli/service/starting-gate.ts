import { text } from 'node:stream/consumers';

/** Set by `local up`, whose processes load their code side by side, and then start in order. */
export const GATE_VARIABLE = 'GEMINGA_STARTING_GATE';

/** Where the variable is set, waits for the end of the standard input, which also comes if the launcher dies. */
export async function startingGate(): Promise<void> {
  if (process.env[GATE_VARIABLE]) await text(process.stdin);
}
