import { createHash } from 'node:crypto';
import { constants, deflateSync } from 'node:zlib';
import { decompress } from '../../../lib/wire/compression.js';
import { DELIMITED, FieldReader, tag, VARINT } from '../../../lib/wire/field-reader.js';
import { FRAME_BYTES_MAX, MESSAGE_BYTES_MAX, ProtocolError } from '../../../lib/wire/frames.js';
import { METADATA_AT, metadataEnd, withChecksum } from '../../../lib/wire/payload.js';

export interface Message {
  /** Its bytes as Latin-1, or a digest of a long one. */
  readonly key: string | undefined;
  readonly isEmpty: boolean;
}

/** A message in a batch. */
interface Member extends Message {
  readonly isRemoved: boolean;
  /** Where it is in the unpacked batch, with its size and its metadata. */
  readonly at: number;
  readonly end: number;
}

export interface Batch {
  readonly kind: 'batch';
  readonly members: readonly Member[];
  readonly unpacked: Buffer;
}

export interface Chunk {
  readonly kind: 'chunk';
  readonly key: string | undefined;
  /** The same in all of a message's chunks. A later message may have it too. */
  readonly messageId: string;
  readonly index: number;
  readonly isLast: boolean;
}

/** What compaction can tell of an entry. An `opaque` one may hold any keys. */
export type Contents = (Message & { readonly kind: 'single' }) | Batch | Chunk | { readonly kind: 'opaque' };

const COMPRESSION = tag(8, VARINT);
const UNCOMPRESSED_SIZE = tag(9, VARINT);
const COMPRESSIONS = ['none', 'lz4', 'zlib', 'zstd', 'snappy'] as const;
const SIZE_BYTES = 4;
/** A size, and metadata with a payload size of 0 and `compacted_out`. */
const REMOVED_MEMBER = Buffer.from([0, 0, 0, 4, tag(3, VARINT), 0, tag(4, VARINT), 1]);
/** The same with `null_value` instead. Clients deliver it, with no key. */
const BLANK_MEMBER = Buffer.from([0, 0, 0, 4, tag(3, VARINT), 0, tag(9, VARINT), 1]);
/** The producer's name, the sequence id, the publish time, the first region and the schema's version. */
const BLANK_KEEPS = [tag(1, DELIMITED), tag(2, VARINT), tag(3, VARINT), tag(5, DELIMITED), tag(16, DELIMITED)];
const NULL_VALUE = tag(25, VARINT);
/** What a delivery's command may take of a frame. */
const COMMAND_BYTES_MAX = 1 << 10;
/** A Map tells very long strings apart by their lengths alone, and would compare each with all the others. */
const TEXT_BYTES_MAX = 1 << 10;
/** Not in Latin-1, so no key is taken for a digest. */
const DIGEST_MARK = '→';
const OPAQUE = { kind: 'opaque' } as const;

const reader = new FieldReader();

function readText(): string {
  const end = reader.delimitedEnd();
  const { bytes, at } = reader;
  reader.at = end;
  if (end - at <= TEXT_BYTES_MAX) return bytes.toString('latin1', at, end);
  return DIGEST_MARK + createHash('sha256').update(bytes.subarray(at, end)).digest('base64');
}

function readMember(unpacked: Buffer, at: number): Member {
  const payloadAt = at + SIZE_BYTES + unpacked.readUInt32BE(at);
  let key: string | undefined;
  let sizeBytes = -1;
  let isRemoved = false;
  for (reader.reset(unpacked, at + SIZE_BYTES, Math.min(payloadAt, unpacked.length)); reader.at < reader.end;) {
    const fieldTag = reader.number();
    if (fieldTag === tag(2, DELIMITED)) key = readText();
    else if (fieldTag === tag(3, VARINT)) sizeBytes = reader.number();
    else if (fieldTag === tag(4, VARINT)) isRemoved = reader.number() !== 0;
    else reader.skip(fieldTag);
  }
  const end = payloadAt + sizeBytes;
  if (sizeBytes < 0 || end > unpacked.length) throw new ProtocolError('a message is longer than its batch');
  return { key, isEmpty: sizeBytes === 0, isRemoved, at, end };
}

function read(payload: Buffer, batchSize: number): Contents {
  const bodyAt = metadataEnd(payload);
  let key: string | undefined;
  let uncompressedSize: number | undefined;
  let [codec, chunkCount, index, uuid, isEncrypted] = [0, 1, 0, '', false];
  for (reader.reset(payload, METADATA_AT, bodyAt); reader.at < reader.end;) {
    const fieldTag = reader.number();
    isEncrypted ||= fieldTag === tag(13, DELIMITED);
    if (fieldTag === tag(6, DELIMITED)) key = readText();
    else if (fieldTag === COMPRESSION) codec = reader.number();
    else if (fieldTag === UNCOMPRESSED_SIZE) uncompressedSize = reader.number();
    else if (fieldTag === tag(26, DELIMITED)) uuid = readText();
    else if (fieldTag === tag(27, VARINT)) chunkCount = reader.number();
    else if (fieldTag === tag(29, VARINT)) index = reader.number();
    else reader.skip(fieldTag);
  }
  if (batchSize === 0 && chunkCount > 1) {
    return { kind: 'chunk', key, messageId: JSON.stringify([key, uuid]), index, isLast: index === chunkCount - 1 };
  }
  if (batchSize === 0) {
    const isEmpty = bodyAt === payload.length || ((isEncrypted || codec !== 0) && uncompressedSize === 0);
    return { kind: 'single', key, isEmpty };
  }
  const compression = COMPRESSIONS[codec];
  if (isEncrypted || chunkCount > 1 || !compression) return OPAQUE;
  const unpacked = decompress({ compression, uncompressedSize: uncompressedSize ?? 0 }, payload.subarray(bodyAt));
  const members: Member[] = [];
  while (members.length < batchSize) members.push(readMember(unpacked, members.at(-1)?.end ?? 0));
  return members.at(-1)?.end === unpacked.length ? { kind: 'batch', members, unpacked } : OPAQUE;
}

export function contentsOf(payload: Buffer, batchSize: number): Contents {
  try {
    return read(payload, batchSize);
  } catch {
    // A broker stores a batch without looking inside, so that may be anything.
    return OPAQUE;
  }
}

function varint(value: number): number[] {
  return value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...varint(value >>> 7)];
}

/** Field by field, so that those which are unknown here are kept. */
function editMetadata(payload: Buffer, isKept: (fieldTag: number) => boolean, added: readonly number[]): Buffer {
  const fields: Buffer[] = [];
  for (reader.reset(payload, METADATA_AT, metadataEnd(payload)); reader.at < reader.end;) {
    const fieldAt = reader.at;
    const fieldTag = reader.number();
    reader.skip(fieldTag);
    if (isKept(fieldTag)) fields.push(payload.subarray(fieldAt, reader.at));
  }
  return Buffer.concat([...fields, Buffer.from(added)]);
}

function withCompression(payload: Buffer, codec: number, uncompressedSize: number): Buffer {
  const added = [...(codec === 0 ? [] : [COMPRESSION, codec]), UNCOMPRESSED_SIZE, ...varint(uncompressedSize)];
  return editMetadata(payload, (fieldTag) => fieldTag !== COMPRESSION && fieldTag !== UNCOMPRESSED_SIZE, added);
}

function payloadOf(metadata: Buffer, body: Buffer): Buffer {
  const size = Buffer.allocUnsafe(SIZE_BYTES);
  size.writeUInt32BE(metadata.length);
  return withChecksum(size, metadata, body);
}

/** A message with no key and a null value, to stand in for one that is not in a batch. */
export function blankOf(payload: Buffer): Buffer {
  const metadata = editMetadata(payload, (fieldTag) => BLANK_KEEPS.includes(fieldTag), [...varint(NULL_VALUE), 1]);
  return payloadOf(metadata, Buffer.alloc(0));
}

/**
 * The batch with only these members left in it. One that still needs compressing gets zlib, which every client reads
 * and Node writes. Undefined if that would make it too large to deliver. `endsBlank` puts a blank in the last one's place.
 */
export function keepMembers(
  payload: Buffer,
  batch: Batch,
  isKept: readonly boolean[],
  endsBlank = false,
): Buffer | undefined {
  const { members, unpacked } = batch;
  if (members.every(({ isRemoved }, index) => isRemoved || isKept[index])) return payload;
  const parts = members.map(({ at, end }, index) => (isKept[index] ? unpacked.subarray(at, end) : REMOVED_MEMBER));
  const plain = Buffer.concat(endsBlank ? parts.with(-1, BLANK_MEMBER) : parts);
  const isPlain = plain.length <= payload.length - metadataEnd(payload);
  const body = isPlain ? plain : deflateSync(plain, { level: constants.Z_BEST_SPEED });
  const metadata = withCompression(payload, COMPRESSIONS.indexOf(isPlain ? 'none' : 'zlib'), plain.length);
  if (body.length > MESSAGE_BYTES_MAX || metadata.length + body.length > FRAME_BYTES_MAX - COMMAND_BYTES_MAX)
    return undefined;
  return payloadOf(metadata, body);
}
