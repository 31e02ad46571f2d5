import type { SchemaBody } from '../../../proto/generated/geminga/SchemaBody.js';
import { InvalidSchemaError, isObject, parseJson, quote } from './json.js';

interface Half {
  readonly type: string;
  readonly data: Buffer;
}

export interface Halves {
  /** Whether the key is in the message's body or is the message's key. */
  readonly encoding: 'INLINE' | 'SEPARATED';
  readonly key: Half;
  readonly value: Half;
}

/** The data is each half's definition after its length, in 4 bytes. Their types are in the properties. */
export function splitHalves({ data, properties }: SchemaBody): Halves {
  const property = (name: string): string | undefined => properties.findLast(({ key }) => key === name)?.value;
  let at = 0;
  const takeHalf = (name: string): Half => {
    // Java and C++ write -1 for a half that has no definition.
    const length = at + 4 > data.length ? Infinity : Math.max(0, data.readInt32BE(at));
    at += 4 + length;
    if (at > data.length) throw new InvalidSchemaError(`its ${name} is cut short`);
    return { type: property(`${name}.schema.type`) ?? 'BYTES', data: data.subarray(at - length, at) };
  };
  const encoding = property('kv.encoding.type') ?? 'INLINE';
  if (encoding !== 'INLINE' && encoding !== 'SEPARATED') {
    throw new InvalidSchemaError(`its encoding is ${quote(encoding)}, not INLINE or SEPARATED`);
  }
  return { encoding, key: takeHalf('key'), value: takeHalf('value') };
}

/** The admin API's form: `{"key": …, "value": …}`, with "" for a half that has no definition. */
export function halvesToJson(body: SchemaBody): string {
  const { key, value } = splitHalves(body);
  const toJson = ({ type, data }: Half): unknown =>
    /^(AVRO|JSON|PROTOBUF)/.test(type) ? parseJson(data.toString()) : '';
  return JSON.stringify({ key: toJson(key), value: toJson(value) });
}

export function halvesFromJson(text: string): Buffer {
  const halves = parseJson(text);
  if (!isObject(halves) || !('key' in halves && 'value' in halves)) {
    throw new InvalidSchemaError('it needs a "key" and a "value"');
  }
  return Buffer.concat(
    [halves.key, halves.value].flatMap((half) => {
      const data = Buffer.from(half === '' ? '' : JSON.stringify(half));
      const length = Buffer.alloc(4);
      length.writeInt32BE(data.length);
      return [length, data];
    }),
  );
}
