import type { PositionRecord } from '../../proto/generated/geminga/PositionRecord.js';
import type { TargetRecord } from '../../proto/generated/geminga/TargetRecord.js';
import { covers, vectorFromRecord, vectorToRecord, type Vector } from './vector.js';

/** A place between two entries of a topic's log. Each field describes the entries before it, and never falls. */
export interface Position {
  readonly offset: number;
  readonly messages: number;
  /** The greatest publish time. */
  readonly time: number;
  readonly vector: Vector;
}

export const LOG_START: Position = { offset: 0, messages: 0, time: 0, vector: new Map() };

/** The first entry that is at an offset, was published at or after a time, or is not covered by a vector. */
export type Target =
  { readonly kind: 'offset' | 'time'; readonly value: number } | { readonly kind: 'vector'; readonly covered: Vector };

/** Whether the target is before the position. Along a log this turns true once, so it can be bisected. */
export function isPast(position: Position, target: Target): boolean {
  switch (target.kind) {
    case 'offset':
      return position.offset > target.value;
    case 'time':
      return position.offset > 0 && position.time >= target.value;
    case 'vector':
      return !covers(target.covered, position.vector);
  }
}

export function positionToRecord(position: Position): PositionRecord {
  const { offset, messages, time } = position;
  return { offset, messages, time, vector: vectorToRecord(position.vector) };
}

export function positionFromRecord(record: PositionRecord | null | undefined): Position {
  return record ? { ...record, vector: vectorFromRecord(record.vector) } : LOG_START;
}

export function targetToRecord(target: Target): TargetRecord {
  return target.kind === 'vector'
    ? { kind: 'vector', value: 0, covered: vectorToRecord(target.covered) }
    : { ...target, covered: [] };
}

export function targetFromRecord({ kind, value, covered }: TargetRecord): Target {
  return kind === 'vector' ? { kind, covered: vectorFromRecord(covered) } : { kind, value };
}
