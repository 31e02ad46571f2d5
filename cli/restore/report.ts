import { counted } from '../../lib/runtime/counted.js';
import { sizeText, table } from '../bookie/wording.js';
import type { Finding } from './source.js';

export const HISTORY_COLUMNS = ['MESSAGES', 'SIZE', 'LAST PUBLISHED'];

const OUTCOMES = {
  attached: 'attached',
  attachable: 'to be attached',
  attachedBefore: 'attached before',
  refused: 'refused',
  absent: 'gone from the bucket',
} as const satisfies Record<Finding['outcome'], string>;

export function historyCells(findings: readonly Finding[]): string[] {
  const total = (field: 'messages' | 'sizeBytes'): number => findings.reduce((sum, one) => sum + one[field], 0);
  const lastMs = findings.reduce((latest, { lastTimeMs }) => Math.max(latest, lastTimeMs), 0);
  return [String(total('messages')), sizeText(total('sizeBytes')), lastMs > 0 ? new Date(lastMs).toISOString() : '-'];
}

export function reportLines(sourceName: string, findings: readonly Finding[]): string[] {
  const nameOf = ({ topic, folder }: Finding): string => topic || folder;
  const rows = findings.map((one) => [nameOf(one), ...historyCells([one]), OUTCOMES[one.outcome]]);
  const problems = findings.flatMap((one) =>
    one.problems.map((problem) => (problem.startsWith(nameOf(one)) ? problem : `${nameOf(one)}: ${problem}`)),
  );
  const counts = Object.entries(OUTCOMES).flatMap(([outcome, words]) => {
    const count = findings.filter((one) => one.outcome === outcome).length;
    return count > 0 ? [`${counted(count, 'topic')} ${words}`] : [];
  });
  return [
    ...table([['TOPIC', ...HISTORY_COLUMNS, 'OUTCOME'], ...rows]),
    ...(problems.length > 0 ? ['', ...problems] : []),
    '',
    `From ${sourceName}: ${counts.join(', ')}.`,
  ];
}
