import { entryBatchSize } from '../../../lib/log/entry.js';
import { BrokerError } from '../errors.js';
import { sequenceInRun } from '../log/log-reader.js';
import type { EntryId } from '../topic/message-ids.js';
import type { Topic } from '../topic/topic.js';
import type { Place } from './foreign-ids.js';
import { fetchEntry } from './resumed-reader.js';

/** Where a subscription is to start, for an id of any region. `entry` is there if the id names the very first entry. */
export async function requirePlace(topic: Topic, id: EntryId): Promise<Place> {
  const { ids, reader, switching } = topic;
  const offset = await ids.startOf(id);
  if (offset === undefined) {
    const place = await switching.place(id);
    if (place) return place;
    const cause =
      'is from another region or an earlier life of the topic, and cannot be translated: go by time instead';
    throw new BrokerError('notAllowed', `message id ${id.stamp}:${id.offset} ${cause}`);
  }
  const before = await reader.vectorAt(offset);
  const isHeld = offset === id.offset && offset < reader.endOffset && reader.heldFrom(offset) === offset;
  const run = isHeld ? await reader.learnRunAt(offset) : undefined;
  return { before, entry: run && { origin: run.origin, sequence: sequenceInRun(run, offset) } };
}

/** Leaves out the messages before an index in the entry's batch, and that one too if it is excluded. -1 means the entry. */
export async function startAfter(
  { reader }: Topic,
  place: Place,
  isExcluded: boolean,
  batchIndex: number,
): Promise<Place & { pending?: bigint }> {
  const { before, entry } = place;
  if (!entry || (batchIndex <= 0 && !isExcluded)) return place;
  const after = { before: new Map(before).set(entry.origin, entry.sequence), entry: undefined };
  if (batchIndex < 0) return after;
  const found = await fetchEntry(reader, entry);
  if (!found) return place;
  const batchSize = entryBatchSize(found.block.bytes, found.block.entryAt(found.offset));
  const passed = batchIndex + Number(isExcluded);
  if (passed >= batchSize) return batchSize > 0 || isExcluded ? after : place;
  return { ...place, pending: (1n << BigInt(batchSize)) - (1n << BigInt(passed)) };
}
