import type { SchemaEntry } from '../../proto/generated/geminga/SchemaEntry.js';
import type { SchemaHistory } from '../../proto/generated/geminga/SchemaHistory.js';

export const SCHEMA_FORMAT_VERSION = 1;

export const NO_SCHEMAS: SchemaHistory = {
  formatVersion: SCHEMA_FORMAT_VERSION,
  entries: [],
  deletions: [],
  firstOrdinal: 0,
};

export interface ListedSchema extends SchemaEntry {
  readonly ordinal: number;
}

/** Oldest first. A schema that several regions registered is listed once. */
export function listSchemas({ entries, firstOrdinal }: SchemaHistory): ListedSchema[] {
  const listed = new Map<number, ListedSchema>();
  for (const entry of entries) {
    if (!listed.has(entry.version)) listed.set(entry.version, { ...entry, ordinal: firstOrdinal + listed.size });
  }
  return [...listed.values()];
}

function compareNames(one: string, other: string): number {
  return Number(one > other) - Number(one < other);
}

function compareEntries(one: SchemaEntry, other: SchemaEntry): number {
  return one.timeMs - other.timeMs || compareNames(one.region, other.region) || one.version - other.version;
}

/** Commutative, associative and idempotent. A deletion removes only what its region had seen. */
export function mergeHistories(one: SchemaHistory, other: SchemaHistory): SchemaHistory {
  const deletedThroughMs = new Map<string, number>();
  for (const { region, timeMs } of [...one.deletions, ...other.deletions]) {
    deletedThroughMs.set(region, Math.max(timeMs, deletedThroughMs.get(region) ?? 0));
  }
  const entries = new Map(
    [...one.entries, ...other.entries]
      .filter(({ region, timeMs }) => timeMs > (deletedThroughMs.get(region) ?? 0))
      .map((entry) => [`${entry.version} ${entry.timeMs} ${entry.region}`, entry]),
  );
  return {
    formatVersion: SCHEMA_FORMAT_VERSION,
    entries: [...entries.values()].sort(compareEntries),
    deletions: [...deletedThroughMs]
      .map(([region, timeMs]) => ({ region, timeMs }))
      .sort((left, right) => compareNames(left.region, right.region)),
    firstOrdinal: Math.max(one.firstOrdinal, other.firstOrdinal),
  };
}

/** The entry goes last, whatever the clock says. */
export function withSchema(history: SchemaHistory, entry: SchemaEntry): SchemaHistory {
  const timeMs = Math.max(entry.timeMs, ...[...history.entries, ...history.deletions].map((seen) => seen.timeMs + 1));
  return { ...history, entries: [...history.entries, { ...entry, timeMs }] };
}

/** For a replicated topic that has been deleted. What has been registered since stays. */
export function withDeletedBefore(history: SchemaHistory, beforeMs: number): SchemaHistory {
  const deletions = history.entries.filter(({ timeMs }) => timeMs < beforeMs);
  return mergeHistories(history, { ...NO_SCHEMAS, deletions });
}

/** Registers again the schemas that such a deletion would remove, for a region whose messages outlive it. */
export function withKeptSince(history: SchemaHistory, sinceMs: number, region: string): SchemaHistory {
  const safe = new Set(history.entries.filter(({ timeMs }) => timeMs >= sinceMs).map(({ version }) => version));
  const doomed = new Map(history.entries.filter(({ version }) => !safe.has(version)).map((one) => [one.version, one]));
  return [...doomed.values()].reduce((kept, entry) => withSchema(kept, { ...entry, region, timeMs: sinceMs }), history);
}

/** As in Pulsar, the deletion takes an ordinal of its own. */
export function withAllDeleted(history: SchemaHistory): SchemaHistory {
  const firstOrdinal = history.firstOrdinal + listSchemas(history).length + 1;
  return mergeHistories(history, { ...NO_SCHEMAS, deletions: history.entries, firstOrdinal });
}
