import { deflateSync } from 'node:zlib';
import { encodePayload } from '../lib/wire/payload.js';
import type { MessageMetadataInput } from '../proto/generated/pulsar/MessageMetadata.js';
import { pulsar } from '../proto/pulsar.js';
import { toEpochMs } from './arguments.js';
import { ClientError } from './errors.js';
import type { OutgoingMessage } from './message.js';

export type Compression = 'none' | 'zlib';

const PROPERTY_FRAMING_BYTES = 16;

/** A checked message, ready to go into an entry. */
export interface Draft {
  readonly data: Buffer;
  readonly fields: Pick<MessageMetadataInput, 'partitionKey' | 'properties' | 'eventTime'>;
  /** Of the data, key and properties. */
  readonly sizeBytes: number;
}

export function draftOf({ data, key, properties = {}, eventTime }: OutgoingMessage): Draft {
  if (typeof data !== 'string' && !(data instanceof Uint8Array)) {
    throw new ClientError('invalidArgument', "a message's data must be a string or a Uint8Array");
  }
  const bytes = typeof data === 'string' ? Buffer.from(data) : Buffer.from(data.buffer, data.byteOffset, data.length);
  let sizeBytes = bytes.length + (key === undefined ? 0 : textBytes(key));
  const pairs = Object.entries(properties).map(([name, value]) => {
    sizeBytes += textBytes(name) + textBytes(value) + PROPERTY_FRAMING_BYTES;
    return { key: name, value };
  });
  const eventTimeMs = eventTime === undefined ? undefined : toEpochMs('eventTime', eventTime);
  return { data: bytes, fields: { partitionKey: key, properties: pairs, eventTime: eventTimeMs }, sizeBytes };
}

function textBytes(text: unknown): number {
  if (typeof text === 'string') return Buffer.byteLength(text);
  throw new ClientError('invalidArgument', "a message's key and properties must be strings");
}

export interface EntryHeader {
  readonly producerName: string;
  /** Of the first message. The others follow on from it. */
  readonly sequenceId: bigint;
  readonly publishTimeMs: number;
  readonly compression: Compression;
}

/** A lone message is an entry of its own, and several are a batch. */
export function encodeEntry(header: EntryHeader, drafts: readonly Draft[]): Buffer {
  const { producerName, sequenceId, publishTimeMs, compression } = header;
  const lone = drafts.length === 1 ? drafts[0] : undefined;
  const body = lone?.data ?? encodeBatch(sequenceId, drafts);
  const metadata: MessageMetadataInput = {
    producerName,
    sequenceId: String(sequenceId),
    publishTime: publishTimeMs,
    uncompressedSize: body.length,
    ...(lone?.fields ?? {
      batchSize: drafts.length,
      highestSequenceId: String(sequenceId + BigInt(drafts.length - 1)),
    }),
  };
  if (compression === 'none') return encodePayload(metadata, body);
  return encodePayload({ ...metadata, compression }, deflateSync(body));
}

function encodeBatch(firstSequenceId: bigint, drafts: readonly Draft[]): Buffer {
  const parts: Buffer[] = [];
  let sequenceId = firstSequenceId;
  for (const { data, fields } of drafts) {
    const member = { ...fields, payloadSize: data.length, sequenceId: String(sequenceId++) };
    const metadata = pulsar.BatchMemberMetadata.serialize(member);
    const size = Buffer.allocUnsafe(4);
    size.writeUInt32BE(metadata.length);
    parts.push(size, metadata, data);
  }
  return Buffer.concat(parts);
}
