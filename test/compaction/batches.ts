import { deflateSync } from 'node:zlib';
import type { MessageMetadataInput } from '../../proto/generated/pulsar/MessageMetadata.js';
import { pulsar } from '../../proto/pulsar.js';
import { decompress } from '../../lib/wire/compression.js';
import { decodePayload, encodePayload } from '../../lib/wire/payload.js';

/** An empty value is a tombstone. */
export type Pair = readonly [key: string | undefined, value: string];

const SENDER = { producerName: 'p', sequenceId: 0, publishTime: 1 };

export function singleOf([partitionKey, value]: Pair, metadata: MessageMetadataInput = {}): Buffer {
  return encodePayload(
    { ...SENDER, ...(partitionKey !== undefined && { partitionKey }), ...metadata },
    Buffer.from(value),
  );
}

export function batchOf(pairs: readonly Pair[], metadata: MessageMetadataInput = {}): Buffer {
  const plain = Buffer.concat(
    pairs.flatMap(([partitionKey, value]) => {
      const key = partitionKey !== undefined && { partitionKey };
      const member = pulsar.BatchMemberMetadata.serialize({ ...key, payloadSize: Buffer.byteLength(value) });
      const size = Buffer.alloc(4);
      size.writeUInt32BE(member.length);
      return [size, member, Buffer.from(value)];
    }),
  );
  const body = metadata.compression === 'zlib' ? deflateSync(plain) : plain;
  return encodePayload({ ...SENDER, batchSize: pairs.length, uncompressedSize: plain.length, ...metadata }, body);
}

const keyOf = (metadata: { partitionKey: string }) => metadata.partitionKey || undefined;

/** As a client reads an entry, but for encryption and chunks. Undefined stands for a member that has been removed. */
export function pairsOf(payload: Buffer): (Pair | undefined)[] {
  const { metadata, body } = decodePayload(payload);
  const plain = decompress(metadata, body);
  if (metadata.batchSize === 0) return [[keyOf(metadata), plain.toString()]];
  let at = 0;
  return Array.from({ length: metadata.batchSize }, () => {
    const valueAt = at + 4 + plain.readUInt32BE(at);
    const member = pulsar.BatchMemberMetadata.deserialize(plain.subarray(at + 4, valueAt));
    at = valueAt + member.payloadSize;
    return member.compactedOut ? undefined : [keyOf(member), plain.toString('utf8', valueAt, at)];
  });
}
