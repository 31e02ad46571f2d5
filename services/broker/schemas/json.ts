import { messageOf } from '../../../lib/runtime/errors.js';
import { BrokerError } from '../errors.js';

/** Of brackets, as in Java. A nullable record within a record takes four. */
export const JSON_DEPTH_MAX = 1000;
const QUOTED_CHARACTERS_MAX = 100;
/** Strings, comments and brackets. Each matches even if it is never closed, which keeps the scan linear. */
const TOKENS = /"[^"\\]*(?:\\[^][^"\\]*)*"?|\/\/.*|\/\*[^]*?(?:\*\/|$)|[[\]{}]/g;

export type JsonObject = Readonly<Record<string, unknown>>;

/** The protocol has one error for an invalid schema and an incompatible one. The admin API has two. */
export class InvalidSchemaError extends BrokerError {
  override readonly httpStatus = 422;

  constructor(readonly fault: string) {
    super('incompatibleSchema', `the schema is not valid: ${fault}`);
  }
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function quote(text: string): string {
  return JSON.stringify(text.length > QUOTED_CHARACTERS_MAX ? `${text.slice(0, QUOTED_CHARACTERS_MAX)}…` : text);
}

/** Takes comments, as Java's Avro does. What it returns is shallow enough to be walked by recursion. */
export function parseJson(text: string): unknown {
  let depth = 0;
  const plain = text.replace(TOKENS, (token) => {
    if (token === '[' || token === '{') depth++;
    else if (token === ']' || token === '}') depth--;
    if (depth > JSON_DEPTH_MAX) throw new InvalidSchemaError(`it is nested more than ${JSON_DEPTH_MAX} deep`);
    return token.startsWith('/') ? ' ' : token;
  });
  try {
    return JSON.parse(plain);
  } catch (error) {
    throw new InvalidSchemaError(`it is not JSON: ${messageOf(error)}`);
  }
}

function writeCanonical(value: unknown, parts: string[]): void {
  if (Array.isArray(value)) {
    parts.push('[');
    for (const [index, item] of value.entries()) {
      if (index > 0) parts.push(',');
      writeCanonical(item, parts);
    }
    parts.push(']');
  } else if (isObject(value)) {
    const keys = Object.keys(value).filter((key) => value[key] !== undefined);
    parts.push('{');
    for (const [index, key] of keys.sort().entries()) {
      parts.push(`${index > 0 ? ',' : ''}${JSON.stringify(key)}:`);
      writeCanonical(value[key], parts);
    }
    parts.push('}');
  } else parts.push(JSON.stringify(value));
}

/** The same text for the same value, whatever the order of its keys. */
export function canonicalJson(value: unknown): string {
  // Joining at each level would copy the innermost text up to a thousand times.
  const parts: string[] = [];
  writeCanonical(value, parts);
  return parts.join('');
}
