import type { OriginSequence } from '../../proto/generated/geminga/OriginSequence.js';

/** The highest sequence of each origin. Sequences count from 1, so a missing origin stands at 0. */
export type Vector = ReadonlyMap<number, number>;

export function sequenceIn(vector: Vector, origin: number): number {
  return vector.get(origin) ?? 0;
}

export function covers(vector: Vector, other: Vector): boolean {
  for (const [origin, sequence] of other) if (sequenceIn(vector, origin) < sequence) return false;
  return true;
}

export function vectorToRecord(vector: Vector): OriginSequence[] {
  return Array.from(vector, ([origin, sequence]) => ({ origin, sequence }));
}

export function vectorFromRecord(record: readonly OriginSequence[]): Map<number, number> {
  return new Map(record.map(({ origin, sequence }) => [origin, sequence]));
}

/** The least vector that covers both. */
export function joinVectors(one: Vector, other: Vector): Vector {
  const joined = new Map(one);
  for (const [origin, sequence] of other) if (sequence > sequenceIn(one, origin)) joined.set(origin, sequence);
  return joined;
}
