import { readFileSync } from 'node:fs';
import { InvalidArgumentError, Option, type Command } from 'commander';
import type { Client, ClientOptions } from '../client/index.js';
import { messageOf, SetupError } from '../lib/runtime/errors.js';

const DEFAULT_URL = 'pulsar://127.0.0.1:6650';
/** By byte order mark. Windows PowerShell's `>` writes UTF-16. */
const ENCODINGS: Record<string, string> = { fffe: 'utf-16le', feff: 'utf-16be' };

export interface ClientFlags {
  url?: string[];
  token?: string;
  tokenFile?: string;
  tlsCa?: string;
  tlsCert?: string;
  tlsKey?: string;
}

export function addClientFlags(command: Command): Command {
  const urlHelp = `the service URL; repeat it to fail over between clusters (default: ${DEFAULT_URL})`;
  return command
    .option('--url <url>', urlHelp, (url, earlier: string[] | undefined) => [...(earlier ?? []), url])
    .addOption(new Option('--token <token>', 'a token to authenticate with').env('GEMINGA_TOKEN'))
    .option('--token-file <path>', 'in place of --token; read again whenever a broker asks')
    .option('--tls-ca <path>', 'the PEM file of the authorities to trust, for pulsar+ssl://', readText)
    .option('--tls-cert <path>', "the PEM file of this client's certificate", readText)
    .option('--tls-key <path>', 'the PEM file of its key', readText);
}

/** Loads the client only now, closes it afterwards, and turns its errors into ones that print as one line. */
export async function withClient(flags: ClientFlags, use: (client: Client) => Promise<void>): Promise<void> {
  const { Client, ClientError } = await import('../client/index.js');
  try {
    const client = new Client(optionsOf(flags));
    await use(client).finally(() => client.close());
  } catch (cause) {
    throw cause instanceof ClientError ? new SetupError(cause.message, { cause }) : cause;
  }
}

function optionsOf({ url, token, tokenFile, tlsCa: ca, tlsCert: cert, tlsKey: key }: ClientFlags): ClientOptions {
  return {
    serviceUrl: url ?? DEFAULT_URL,
    token: tokenFile === undefined ? token : () => readText(tokenFile),
    tls: (ca ?? cert ?? key) === undefined ? undefined : { ca, cert, key },
  };
}

function readText(path: string): string {
  try {
    const bytes = readFileSync(path);
    return new TextDecoder(ENCODINGS[bytes.toString('hex', 0, 2)]).decode(bytes);
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}
