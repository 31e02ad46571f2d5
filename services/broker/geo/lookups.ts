import type { NodeRecord } from '../../../proto/generated/geminga/NodeRecord.js';
import type { TopicName } from '../../../lib/log/names.js';
import type { BrokerParts } from '../parts.js';
import type { Migration } from './migration-state.js';

export type Direction =
  /** To the topic's owner, which serves it. */
  | { readonly kind: 'connect'; readonly owner: NodeRecord }
  /** To ask the owner, which alone knows whether the topic has been handed over. */
  | { readonly kind: 'askOwner'; readonly owner: NodeRecord }
  | { readonly kind: 'askTarget'; readonly migration: Migration; readonly isAuthoritative: boolean };

/**
 * Where a lookup leads. Clients repeat the `authoritative` flag of a redirect. On a move back, that is how the old region
 * tells those who have been handed over from those who only still have its address.
 */
export async function direct(
  { departures, incarnation }: BrokerParts,
  name: TopicName,
  isAuthoritative: boolean,
  findOwner: () => Promise<NodeRecord>,
): Promise<Direction> {
  const departure = departures.of(name.namespace);
  if (!departure || (departure.isReceiving && isAuthoritative)) return { kind: 'connect', owner: await findOwner() };
  const { migration, isReceiving } = departure;
  if (migration.phase === 'switching') {
    const owner = await findOwner();
    if (owner.incarnation !== incarnation) return { kind: 'askOwner', owner };
    await departures.settle(name);
  }
  return { kind: 'askTarget', migration, isAuthoritative: migration.isReturn && !isReceiving };
}

/** A redirect names one host. Chance spreads the clients, and lets one that met a dead host do better next time. */
export function oneHostOf(url: string): string {
  const [scheme = '', hostList = ''] = url.split('://');
  const hosts = hostList.split(',');
  return `${scheme}://${hosts[Math.floor(Math.random() * hosts.length)] ?? ''}`;
}
