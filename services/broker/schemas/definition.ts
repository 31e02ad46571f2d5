import { hash } from 'node:crypto';
import type { SchemaBody } from '../../../proto/generated/geminga/SchemaBody.js';
import { parseAvro, type AvroSchema } from './avro-schema.js';
import { InvalidSchemaError, quote } from './json.js';
import { splitHalves } from './key-value.js';
import { parseProtobufNative } from './protobuf-native.js';

/** By the protocol's numbers. AUTO_CONSUME is sent by a consumer that takes whatever the topic has. */
export const SCHEMA_TYPES = [
  ...['NONE', 'STRING', 'JSON', 'PROTOBUF', 'AVRO', 'BOOLEAN', 'INT8', 'INT16', 'INT32', 'INT64', 'FLOAT', 'DOUBLE'],
  ...['DATE', 'TIME', 'TIMESTAMP', 'KEY_VALUE', 'INSTANT', 'LOCAL_DATE', 'LOCAL_TIME', 'LOCAL_DATE_TIME'],
  ...['PROTOBUF_NATIVE', 'AUTO_CONSUME', 'EXTERNAL'],
];

export const SCHEMA_BYTES_MAX = 512 << 10;
/** Versions start here, so a smaller number is an ordinal. */
export const VERSION_MIN = 2 ** 52;

/** A schema that has been checked. */
export interface Definition {
  readonly type: string;
  /** Of what makes it this schema and no other. Regions of different releases must agree on it, so it cannot change. */
  readonly digest: string;
  readonly avro?: AvroSchema;
  readonly rootMessage?: string;
  readonly halves?: { readonly key: Definition; readonly value: Definition };
}

export function sizeOf({ data, properties }: SchemaBody): number {
  return properties.reduce((sum, { key, value }) => sum + Buffer.byteLength(key + value) + 8, data.length);
}

/**
 * Below 2^53, so that it is positive as a signed long and exact in JSON. Every byte is ASCII, since Python's
 * `schema_version()` decodes the bytes as UTF-8. That leaves 46 bits of the digest.
 */
export function versionOf({ digest }: Definition): number {
  const bits = BigInt(`0x${digest.slice(0, 14)}`) & 0x0f_7f7f_7f7f_7f7fn;
  return VERSION_MIN + Number(bits);
}

function digestOf(type: string, canonical: string): string {
  return hash('sha256', `${type}\n${canonical}`);
}

function defineSingle(type: string, data: Buffer): Definition {
  const text = data.toString();
  if (type === 'AVRO' || type === 'JSON' || type === 'PROTOBUF') {
    const avro = parseAvro(text);
    if (type === 'AVRO' && avro.root.kind === 'union') throw new InvalidSchemaError('its root is a union');
    return { type, digest: digestOf(type, avro.canonical), avro };
  }
  if (type === 'PROTOBUF_NATIVE') {
    const { rootMessage, canonical } = parseProtobufNative(text);
    return { type, digest: digestOf(type, canonical), rootMessage };
  }
  if (type === 'NONE' || type === 'BYTES') return { type: 'BYTES', digest: digestOf('BYTES', data.toString('base64')) };
  if (type === 'EXTERNAL') return { type, digest: digestOf(type, data.toString('base64')) };
  if (type === 'AUTO_CONSUME' || type === 'KEY_VALUE' || !SCHEMA_TYPES.includes(type)) {
    throw new InvalidSchemaError(`the type ${quote(type)} cannot be stored here`);
  }
  // Python describes a string as "null".
  if (text !== '' && !(type === 'STRING' && text === 'null')) {
    throw new InvalidSchemaError(`the type ${type} takes no definition`);
  }
  return { type, digest: digestOf(type, '') };
}

export function define(body: SchemaBody): Definition {
  const sizeBytes = sizeOf(body);
  if (sizeBytes > SCHEMA_BYTES_MAX) {
    throw new InvalidSchemaError(`its ${sizeBytes} bytes are over the limit of ${SCHEMA_BYTES_MAX}`);
  }
  const type = SCHEMA_TYPES[body.type] ?? String(body.type);
  if (type !== 'KEY_VALUE') return defineSingle(type, body.data);
  const halves = splitHalves(body);
  const key = defineSingle(halves.key.type, halves.key.data);
  const value = defineSingle(halves.value.type, halves.value.data);
  return { type, digest: digestOf(type, `${halves.encoding} ${key.digest} ${value.digest}`), halves: { key, value } };
}
