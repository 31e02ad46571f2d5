import type { TopicUpdate } from '../../../proto/generated/geminga/TopicUpdate.js';
import { readEntries } from '../../../lib/log/entry.js';
import { tagOf } from '../../../lib/metadata/stamps.js';
import { hasChecksum, isChecksumRight } from '../../../lib/wire/payload.js';
import type { Topic } from '../topic/topic.js';

/**
 * Only an origin's next sequence is appended, so a repeat cannot duplicate and a loss cannot be passed over.
 * The update is applied before this returns. The promise resolves when it is durable.
 */
export function applyUpdate(topic: Topic, update: TopicUpdate): Promise<unknown> {
  topic.checkOpen();
  for (const record of update.cursors) topic.subscriptions.mergeFromPeer(record);
  if (update.runs.length > 0) topic.checkRoom();
  const skips: Promise<void>[] = [];
  for (const { origin, firstSequence, entries, removedCount } of update.runs) {
    if (tagOf(origin) === tagOf(topic.life.origin)) throw new Error(`origin ${origin} is this region's own`);
    const nextSequence = topic.log.lastSequence(origin) + 1;
    if (firstSequence > nextSequence) throw new Error(`sequence ${firstSequence} came where ${nextSequence} was due`);
    if (removedCount > 0) skips.push(topic.log.skipThrough(origin, firstSequence + removedCount - 1));
    for (const entry of readEntries(entries).slice(nextSequence - firstSequence)) {
      const { payload } = entry;
      const isVoid = payload.length === 0;
      if (!isVoid && !(hasChecksum(payload) && isChecksumRight(payload))) throw new Error('an entry arrived damaged');
      topic.log.append(origin, entry);
    }
  }
  return Promise.all([...skips, topic.log.settle(), update.cursors.length > 0 && topic.cursors.save()]);
}
