import { compactionRecords } from '../../../proto/compaction.js';
import type { ViewSummary } from '../../../proto/generated/geminga/ViewSummary.js';
import type { Annex } from '../log/annexes.js';

const FORMAT_VERSION = 1;

export type Summary = Omit<ViewSummary, 'formatVersion'>;

export function encodeSummary(summary: Summary): Buffer {
  return compactionRecords.ViewSummary.serialize({ ...summary, formatVersion: FORMAT_VERSION });
}

export function summaryOf({ topic, summary }: Annex): Summary {
  const decoded = compactionRecords.ViewSummary.deserialize(summary);
  if (decoded.formatVersion === FORMAT_VERSION) return decoded;
  throw new Error(`the compacted view of ${topic} has format ${decoded.formatVersion}: upgrade Geminga`);
}
