import { entryOriginTime } from '../../../lib/log/entry.js';
import { LOG_START } from '../../../lib/log/position.js';
import { sequenceIn, type Vector } from '../../../lib/log/vector.js';
import type { Policies } from '../../../lib/metadata/policies.js';
import type { LogReader } from '../log/log-reader.js';
import type { Subscription } from '../topic/subscription.js';
import type { Topic } from '../topic/topic.js';
import { confirmPolicies } from './confirm-policies.js';
import type { Extent } from './extents.js';

/** Lets work that has waited for a read leave alone a subscription that has been moved or deleted meanwhile. */
export function watchCursor(topic: Topic, subscription: Subscription): () => boolean {
  const { cursor, name } = subscription;
  const { start } = cursor;
  return () => {
    topic.checkOpen();
    const isListed = topic.subscriptions.has(name) && topic.subscriptions.get(name) === subscription;
    return isListed && subscription.cursor === cursor && cursor.start === start;
  };
}

export async function expireBefore(
  topic: Topic,
  subscription: Subscription,
  offset: number,
  isUnmoved = watchCursor(topic, subscription),
): Promise<void> {
  const vector = await topic.reader.vectorAt(offset);
  if (isUnmoved() && subscription.cursor.backlog(vector) > 0) subscription.expire({ offset, vector });
}

function hasOneOrigin({ start, end }: Extent): boolean {
  return [...end.vector].filter(([origin, sequence]) => sequence > sequenceIn(start.vector, origin)).length === 1;
}

/** An offset, from `low` on, before which everything was stored by the cutoff, and which is near the last such one. */
async function bisect(reader: LogReader, low: number, high: number, cutoffMs: number): Promise<number> {
  for (let [passed, end, probe] = [low, high, low]; ; probe = Math.floor((passed + end) / 2)) {
    const block = passed < end ? await reader.fetchHeld(probe) : undefined;
    if (!block) return passed;
    const last = block.endOffset - 1;
    // A void entry has no time.
    if (!block.isVoidAt(last) && entryOriginTime(block.bytes, block.entryAt(last)) <= cutoffMs)
      passed = block.endOffset;
    else end = block.firstOffset;
  }
}

/** The times of one origin rise, but an entry from another region may come late, behind younger ones. */
async function firstStoredAfter(
  reader: LogReader,
  extents: readonly Extent[],
  fromOffset: number,
  cutoffMs: number,
): Promise<{ offset: number; storedAtMs: number }> {
  for (const extent of extents) {
    const { start, end, writtenAtMs } = extent;
    if (end.offset <= fromOffset || writtenAtMs <= cutoffMs) continue;
    let first = Math.max(fromOffset, start.offset);
    if (hasOneOrigin(extent)) first = await bisect(reader, first, end.offset, cutoffMs);
    for await (const block of reader.scan(first, end.offset)) {
      for (let offset = Math.max(first, block.firstOffset); offset < block.endOffset; offset++) {
        // The other region's clock may be ahead.
        const storedAtMs = Math.min(entryOriginTime(block.bytes, block.entryAt(offset)), writtenAtMs);
        if (storedAtMs > cutoffMs) return { offset, storedAtMs };
      }
    }
  }
  return { offset: extents.at(-1)?.end.offset ?? 0, storedAtMs: Infinity };
}

function ackedByAll(reader: LogReader, subscriptions: readonly Subscription[]): Vector {
  const covered = new Map(reader.vector);
  for (const { cursor } of subscriptions) {
    for (const [origin, sequence] of cursor.ackedRuns(reader.vector, LOG_START.vector)) {
      covered.set(origin, Math.min(sequence, sequenceIn(covered, origin)));
    }
  }
  return covered;
}

/**
 * Gives up what brokers stored by the cutoff: a producer's clock has no say. Resolves to when the first entry that is left
 * was stored, or to Infinity. `policies` are those that the cutoff comes from, if any.
 */
export async function expireStoredBy(
  topic: Topic,
  extents: readonly Extent[],
  subscriptions: readonly Subscription[],
  cutoffMs: number,
  policies?: Policies,
): Promise<number> {
  const { reader } = topic;
  const behind = subscriptions.filter(({ backlog }) => backlog > 0);
  if (behind.length === 0) return Infinity;
  const watches = behind.map((subscription) => watchCursor(topic, subscription));
  const fromOffset = await reader.find({ kind: 'vector', covered: ackedByAll(reader, behind) });
  const { offset, storedAtMs } = await firstStoredAfter(reader, extents, fromOffset, cutoffMs);
  if (offset <= reader.heldFrom(fromOffset)) return storedAtMs;
  if (policies) await confirmPolicies(topic, policies);
  for (const [index, subscription] of behind.entries()) await expireBefore(topic, subscription, offset, watches[index]);
  return storedAtMs;
}
