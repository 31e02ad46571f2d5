import type { SettingField } from '../../proto/generated/geminga/SettingField.js';
import type { SettingRecord } from '../../proto/generated/geminga/SettingRecord.js';

/** A field like any other, so that a deletion and a later creation are ordered as any two writes are. */
export const DELETED = 'deleted';
const NAMES_REGIONS = /^(allowedClusters$|replicationClusters$|clusters )/;
/** Voids the fields that are older than it. A partition count could otherwise never start again from less. */
export const CLEARED = 'cleared';
/** Followed by a region, which says there what it has seen of a tombstone. */
export const SEEN = 'seen ';
/** How long a tombstone stays once every region has seen it, for whatever was on its way by then. */
export const TOMBSTONE_GRACE_MS = 5 * 60_000;

export function isBookkeeping(field: string): boolean {
  return field === DELETED || field === CLEARED || field.startsWith(SEEN);
}

export function fieldOf(record: SettingRecord | undefined, name: string): SettingField | undefined {
  return record?.fields.find((field) => field.name === name);
}

export function isTombstone(record: SettingRecord): boolean {
  return fieldOf(record, DELETED)?.json === 'true';
}

/** A setting that was made after its tombstone had been removed must not get the old fields from a late copy of that. */
function fieldsBeside(record: SettingRecord, other: SettingRecord): SettingField[] {
  const [own, rival] = [fieldOf(record, DELETED), fieldOf(other, DELETED)];
  if (own?.json === 'true' && rival?.json === 'false' && rival.timeMs > own.timeMs + TOMBSTONE_GRACE_MS) return [];
  const clearedAtMs = fieldOf(other, CLEARED)?.timeMs ?? 0;
  return record.fields.filter(({ timeMs }) => timeMs >= clearedAtMs);
}

function wins(field: SettingField, rival: SettingField): boolean {
  if (field.timeMs !== rival.timeMs) return field.timeMs > rival.timeMs;
  return field.region === rival.region ? field.json > rival.json : field.region > rival.region;
}

function mergeFields(one: SettingField, other: SettingField): SettingField {
  const later = wins(one, other) ? one : other;
  // Fewer partitions would hide messages, so the greater count wins whenever it was written.
  if (later.name === 'partitions') return { ...later, json: String(Math.max(Number(one.json), Number(other.json))) };
  if (later.name !== 'allowedClusters' || later.timeMs > 0) return later;
  // Both are defaults, and a region that has not heard of a new one must not shut it out.
  const regions = [one, other].flatMap(({ json }) => JSON.parse(json) as string[]);
  return { ...later, json: JSON.stringify([...new Set(regions)].sort()) };
}

/** Commutative, associative and idempotent, so regions agree whatever the order of arrival. */
export function mergeSettings(one: SettingRecord, other: SettingRecord): SettingRecord {
  const fields = new Map<string, SettingField>();
  for (const field of [...fieldsBeside(one, other), ...fieldsBeside(other, one)]) {
    const rival = fields.get(field.name);
    fields.set(field.name, rival ? mergeFields(field, rival) : field);
  }
  return {
    fields: [...fields.values()].sort((left, right) => (left.name < right.name ? -1 : 1)),
    audience: [...new Set([...one.audience, ...other.audience])].sort(),
  };
}

export function withFields(record: SettingRecord, values: object, region: string, timeMs: number): SettingRecord {
  const named = Object.entries(values).flatMap(([name, value]) =>
    NAMES_REGIONS.test(name) ? ((value ?? []) as string[]) : [],
  );
  const fields = Object.entries(values).map(([name, value]) => ({ name, json: JSON.stringify(value), timeMs, region }));
  const kept = record.fields.filter(({ name }) => !(name in values));
  return mergeSettings({ fields: kept, audience: record.audience }, { fields, audience: named });
}

/** Later than anything that this region has seen of the record, whatever its clock says. */
export function nextTimeMs(record: SettingRecord, nowMs = Date.now()): number {
  return Math.max(nowMs, ...record.fields.map(({ timeMs }) => timeMs + 1));
}

/** As if the write had come from another region, so a later one stands. */
export function mergeFieldsAt(record: SettingRecord, values: object, region: string, timeMs: number): SettingRecord {
  return mergeSettings(record, withFields({ fields: [], audience: [] }, values, region, timeMs));
}
