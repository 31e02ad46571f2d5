import { messageOf, SetupError } from '../../lib/runtime/errors.js';

/** A broker's answer other than success. Status 0 means that none came. */
export class AdminError extends Error {
  override readonly name = 'AdminError';
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }

  /** Whether it may pass, as when a broker or etcd is restarting. */
  get isPassing(): boolean {
    return this.status === 0 || this.status === 503;
  }
}

/** Calls one of the routes under /admin/v2. An answer with no content is undefined. */
export async function callAdmin<Report>(
  adminUrl: string,
  method: string,
  path: string,
  sent?: unknown,
): Promise<Report> {
  let response: Response;
  let text: string;
  try {
    response = await fetch(`${adminUrl}/admin/v2/${path}`, { method, body: JSON.stringify(sent) });
    text = await response.text();
  } catch (error) {
    const cause = messageOf((error as Error).cause ?? error);
    throw new AdminError(0, `cannot reach a broker's admin API at ${adminUrl} (${cause}): check --admin-url`);
  }
  if (response.status === 204) return undefined as Report;
  const isJson = response.headers.get('content-type')?.includes('json');
  const body = isJson ? (JSON.parse(text) as Report & { reason?: string }) : undefined;
  if (body && response.ok) return body;
  if (body?.reason) throw new AdminError(response.status, body.reason);
  throw new SetupError(`${adminUrl} answers ${response.status}, and not as a Geminga broker does: check --admin-url`);
}

export function callStorage<Report>(adminUrl: string, method: string, path = ''): Promise<Report> {
  return callAdmin(adminUrl, method, `storage${path}`);
}
