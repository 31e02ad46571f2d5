import type { SchemaBody } from '../../proto/generated/geminga/SchemaBody.js';
import { SCHEMA_TYPES } from '../../services/broker/schemas/definition.js';

export const field = (name: string, type: unknown = 'int', more: object = {}) => ({ name, type, ...more });

export const record = (name: string, ...fields: unknown[]) => ({ type: 'record', name, fields });

export function body(type: string, definition: unknown = '', properties: Record<string, string> = {}): SchemaBody {
  const text = typeof definition === 'string' ? definition : JSON.stringify(definition);
  return {
    type: SCHEMA_TYPES.indexOf(type),
    data: Buffer.isBuffer(definition) ? definition : Buffer.from(text),
    properties: Object.entries(properties).map(([key, value]) => ({ key, value })),
  };
}

/** All of these read each other. */
export function order(optionalField: string, doc = ''): SchemaBody {
  return body('AVRO', { ...record('Order', field('id'), field(optionalField, 'int', { default: 0 })), doc });
}

export function uploadOf({ type, data }: SchemaBody) {
  return { type: SCHEMA_TYPES[type], schema: data.toString(), properties: {} };
}
