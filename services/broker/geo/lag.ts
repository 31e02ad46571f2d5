import { entryMessageCount, entryOriginTime, entrySize } from '../../../lib/log/entry.js';
import { sequenceIn } from '../../../lib/log/vector.js';
import type { Feed } from '../replication/feed.js';
import type { Topic } from '../topic/topic.js';
import type { Lag } from './reports.js';

/** Of the log, from the first entry that the peer lacks. The rest is taken to be like it. */
const SAMPLE_BYTES = 2 << 20;

/** With `sampleBytes` of 0 it reads one block, which is enough for the age. */
export async function lagOf({ reader }: Topic, feed: Feed, sampleBytes = SAMPLE_BYTES): Promise<Lag> {
  const { entryBacklog: entries, cursorBacklog: cursorChanges } = feed;
  const sample = { entries: 0, messages: 0, bytes: 0, oldestMs: Date.now() };
  const nowMs = sample.oldestMs;
  let isEstimate = false;
  if (entries > 0) {
    const [covered, { endOffset }] = [new Map(feed.owed()), reader];
    let readBytes = 0;
    for await (const block of reader.scan(await reader.find({ kind: 'vector', covered }), endOffset)) {
      const { bytes, origin, firstOffset, firstSequence } = block;
      const owedFrom = firstOffset + Math.max(0, sequenceIn(covered, origin) + 1 - firstSequence);
      for (let offset = owedFrom; offset < block.endOffset; offset++) {
        const at = block.entryAt(offset);
        sample.entries++;
        sample.messages += entryMessageCount(bytes, at);
        sample.bytes += entrySize(bytes, at);
        sample.oldestMs = Math.min(sample.oldestMs, entryOriginTime(bytes, at));
      }
      isEstimate = (readBytes += bytes.length) > sampleBytes && block.endOffset < endOffset && sample.entries < entries;
      if (isEstimate) break;
    }
  }
  const scale = isEstimate ? entries / Math.max(1, sample.entries) : 1;
  return {
    entries,
    messages: Math.round(sample.messages * scale),
    bytes: Math.round(sample.bytes * scale),
    seconds: (nowMs - sample.oldestMs) / 1000,
    isEstimate,
    cursorChanges,
  };
}

/** The entries that the peer lacks, and is not to get. */
export function countWithheld({ reader }: Topic, feed: Feed): number {
  let entries = 0;
  for (const [origin, last] of reader.vector) {
    if (!feed.isMeant(origin)) entries += Math.max(0, last - sequenceIn(feed.peerVector, origin));
  }
  return entries;
}
