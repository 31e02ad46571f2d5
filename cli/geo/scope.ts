import { checkPlainName, TopicName } from '../../lib/log/names.js';
import { SetupError } from '../../lib/runtime/errors.js';

export type Call = <Report>(method: string, path: string, body?: unknown) => Promise<Report>;

/** With nothing set, the whole region. */
export interface Scope {
  readonly tenant?: string;
  readonly namespace?: string;
  /** Without its namespace. */
  readonly topic?: string;
}

export function parseScope(text: string | undefined): Scope {
  if (text === undefined) return {};
  const [tenant = '', namespace, topic] = text.split('/');
  if (topic === undefined) {
    checkPlainName('tenant', tenant);
    return namespace === undefined ? { tenant } : { namespace: `${tenant}/${checkPlainName('namespace', namespace)}` };
  }
  const name = TopicName.parse(text);
  if (!name.isPersistent) throw new SetupError('a non-persistent topic is never replicated');
  return { namespace: name.namespace, topic: name.local };
}

export async function namespacesIn(call: Call, { tenant, namespace }: Scope): Promise<string[]> {
  if (namespace) return [namespace];
  const namespaces: string[] = [];
  for (const name of tenant ? [tenant] : await call<string[]>('GET', 'tenants')) {
    namespaces.push(...(await call<string[]>('GET', `namespaces/${name}`)));
  }
  return namespaces;
}
