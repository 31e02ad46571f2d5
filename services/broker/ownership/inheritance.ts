import { askPartitions } from '../admin/routing.js';
import type { BrokerParts } from '../parts.js';
import type { Topic } from '../topic/topic.js';

interface Stats {
  readonly subscriptions: Record<string, { readonly isDurable: boolean }>;
}

/**
 * Gives a partition that was added to its topic the subscriptions of the first one. It is part of every load until the
 * partition has an entry, so no entry comes ahead of them, whichever broker dies and whichever region added it.
 */
export async function inheritSubscriptions(
  parts: Pick<BrokerParts, 'catalog' | 'shardMap'>,
  { name, reader, cursors, subscriptions }: Topic,
): Promise<void> {
  if (reader.endOffset > 0 || !parts.catalog.isAddedPartition(name)) return;
  const [stats] = (
    await askPartitions(parts, name.base, 1, { method: 'GET', suffix: '/stats', tolerated: [404] })
  ).values();
  if (stats === undefined) return;
  // A cursor that another region has unsubscribed is still in the state, and must not be brought back.
  const missing = Object.entries((stats as Stats).subscriptions).filter(
    ([subscription, { isDurable }]) => isDurable && !cursors.state.cursors.has(subscription),
  );
  const startOffset = (): Promise<number> => Promise.resolve(0);
  await Promise.all(
    missing.map(([subscription]) => subscriptions.open({ name: subscription, isDurable: true, startOffset })),
  );
}
