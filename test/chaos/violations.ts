import type { Event } from './history.js';

export type ViolationKind =
  'lost' | 'duplicated' | 'reordered' | 'invented' | 'wrongly redelivered' | 'skipped' | 'leaked' | 'early';

export interface Violation {
  readonly kind: ViolationKind;
  count: number;
  /** The first few. */
  readonly examples: string[];
}

export type Report = (kind: ViolationKind, what: string) => void;

const EXAMPLES_MAX = 5;
const PRODUCERS_MAX = 256;

/** One number for a message of a topic. */
export const keyOf = ({ producer = 0, sequence = 0 }: Omit<Event, 'kind'>) => sequence * PRODUCERS_MAX + producer;
export const producerOf = (key: number) => key % PRODUCERS_MAX;
export const sequenceOf = (key: number) => Math.floor(key / PRODUCERS_MAX);
export const nameOf = (key: number) => `message ${sequenceOf(key)} of producer ${producerOf(key)}`;

export function gatherViolations(judge: (report: Report) => void): Violation[] {
  const violations = new Map<ViolationKind, Violation>();
  judge((kind, what) => {
    const violation = violations.get(kind) ?? { kind, count: 0, examples: [] };
    violations.set(kind, violation);
    if (violation.count++ < EXAMPLES_MAX) violation.examples.push(what);
  });
  return [...violations.values()];
}
