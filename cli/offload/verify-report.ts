import type { ArchiveFault } from '../../proto/generated/geminga/ArchiveFault.js';
import type { Stray } from '../../proto/generated/geminga/Stray.js';
import { counted } from '../../lib/runtime/counted.js';
import type { Examples } from '../bookie/examples.js';
import { listed, sizeText, table } from '../bookie/wording.js';
import type { TopicNote } from '../geo/survey.js';

export type Verdict = 'sound' | 'faulty' | 'unknown';
type Fault = ArchiveFault & { readonly topic: string };

export interface Findings {
  readonly readsBlocks: boolean;
  topics: number;
  segments: number;
  sizeBytes: number;
  listedObjects: number;
  readonly faults: Examples<Fault>;
  readonly unchecked: Examples<TopicNote>;
  readonly strays: Examples<Stray>;
  /** Why unfinished uploads were not all looked at. */
  uploadsNote?: string;
  /** The outage that ended the check early. */
  stoppedBy?: string;
}

const HEADINGS = ['TOPIC', 'LEDGER', 'OFFSETS', 'ON BOOKIES', 'FAULT', 'OBJECT'];
const VERDICTS: Record<Verdict, string> = {
  sound: 'Sound',
  faulty: 'Faulty',
  unknown: 'Not all could be checked',
};

function rowOf({ topic, ledgerId, startOffset, endOffset, isOnBookies, code, key, detail }: Fault): string[] {
  const entries = endOffset === 0 ? ['-', '-'] : [`${startOffset}-${endOffset - 1}`, isOnBookies ? 'yes' : 'no'];
  return [topic, ledgerId === 0 ? '-' : String(ledgerId), ...entries, code, `${key}: ${detail}`];
}

function faultLines({ count, first }: Examples<Fault>): string[] {
  if (count === 0) return [];
  const more = count > first.length ? [`And ${count - first.length} more.`] : [];
  return ['', ...table([HEADINGS, ...first.map(rowOf)]), ...more];
}

export function tallyOf({ topics, segments, sizeBytes, faults }: Findings): string {
  return `${counted(topics, 'topic')}, ${counted(segments, 'segment')}, ${sizeText(sizeBytes)}, ${counted(faults.count, 'fault')}`;
}

export function linesOf(verdict: Verdict, found: Findings): string[] {
  const { readsBlocks, faults, unchecked, strays, uploadsNote, stoppedBy } = found;
  return [
    `${VERDICTS[verdict]}: ${tallyOf(found)}.${readsBlocks ? '' : ' The blocks were not read (see --blocks).'}`,
    ...(stoppedBy === undefined ? [] : [`Stopped early: ${stoppedBy}`]),
    ...faultLines(faults),
    ...listed('Could not be checked:', unchecked, ({ topic, cause }) => `${topic}: ${cause}`),
    ...listed(
      'Nothing leads to these, so they only take room:',
      strays,
      ({ key, sizeBytes, isUpload }) => `${key} (${isUpload ? 'an unfinished upload' : sizeText(sizeBytes)})`,
    ),
    ...(uploadsNote === undefined ? [] : ['', `Not all unfinished uploads were looked at: ${uploadsNote}`]),
  ];
}
