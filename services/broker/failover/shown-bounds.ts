import type { LastId } from '../compaction/view.js';
import type { Consumer } from '../topic/consumer.js';
import type { EntryId } from '../topic/message-ids.js';
import type { Topic } from '../topic/topic.js';

/** The last message's id and the mark-delete position, in the terms of the ids that the consumer is sent. */
export async function shownBounds(topic: Topic, consumer: Consumer): Promise<{ last: LastId; acked: EntryId }> {
  const { compaction, ids } = topic;
  const { floor, resumed, identity } = consumer;
  const lift = <Id extends EntryId>(id: Id): Id => ({ ...id, stamp: Math.max(id.stamp, floor) });
  const opening = resumed?.opening?.id;
  const acked = opening
    ? { stamp: opening.stamp, offset: opening.offset - 1 }
    : lift(await ids.at((await compaction.firstUnackedFor(consumer)) - 1));
  const last = await compaction.lastIdFor(consumer);
  if (!resumed) return { last: lift(last), acked };
  const owed = await resumed.lastOwed(topic, last, identity.readsCompacted ? compaction.viewFor(consumer) : undefined);
  return { last: owed ? lift(owed) : (resumed.openingId ?? lift(await ids.at(-1))), acked };
}
