import type { Client } from '../client/index.js';
import { SetupError } from '../lib/runtime/errors.js';

/** Loads the client only now, closes it afterwards, and turns its errors into ones that print as one line. */
export async function withClient(serviceUrl: string, use: (client: Client) => Promise<void>): Promise<void> {
  const { Client, ClientError } = await import('../client/index.js');
  try {
    const client = new Client({ serviceUrl });
    await use(client).finally(() => client.close());
  } catch (cause) {
    throw cause instanceof ClientError ? new SetupError(cause.message, { cause }) : cause;
  }
}
