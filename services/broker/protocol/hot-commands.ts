import { ackSetToBits } from '../../../lib/wire/commands.js';
import { DELIMITED, tag, VARINT, type FieldReader } from '../../../lib/wire/field-reader.js';
import { BATCH_MESSAGES_MAX, ProtocolError } from '../../../lib/wire/frames.js';
import type { Int64 } from '../../../lib/wire/int64.js';
import { METADATA_AT, metadataEnd } from '../../../lib/wire/payload.js';
import type { AckedId } from '../topic/message-ids.js';

// The commands that come with every message are read here, field by field. proto/pulsar.proto names the numbers.
export const SEND = 6;
export const ACK = 10;
export const FLOW = 11;

/** Returns the command's type, and leaves the reader on its body. */
export function openCommand(reader: FieldReader): number {
  let type = 0;
  let bodyField = 0;
  let bodyAt = reader.end;
  let bodyEnd = reader.end;
  while (reader.at < reader.end) {
    const fieldTag = reader.number();
    if (fieldTag === tag(1, VARINT)) {
      type = reader.number();
    } else if ((fieldTag & 7) === DELIMITED && (bodyField === 0 || fieldTag >> 3 === type)) {
      bodyField = fieldTag >> 3;
      bodyEnd = reader.delimitedEnd();
      bodyAt = reader.at;
      reader.at = bodyEnd;
    } else {
      reader.skip(fieldTag);
    }
  }
  reader.reset(reader.bytes, bodyField === type ? bodyAt : bodyEnd, bodyEnd);
  return type;
}

function required<Value>(value: Value | undefined, field: string): Value {
  if (value === undefined) throw new ProtocolError(`${field} is missing`);
  return value;
}

/** The first field of a command, which in those that the broker does not support is the request's id. */
export function readFirstNumber(reader: FieldReader): Int64 {
  return required(
    reader.at < reader.end && reader.number() === tag(1, VARINT) ? reader.int64() : undefined,
    'a request id',
  );
}

export interface SendCommand {
  readonly producerId: Int64;
  readonly sequenceId: Int64;
  readonly highestSequenceId: Int64;
  readonly isTransactional: boolean;
}

export function readSend(reader: FieldReader): SendCommand {
  let producerId: Int64 | undefined;
  let sequenceId: Int64 | undefined;
  let highestSequenceId: Int64 = 0;
  let isTransactional = false;
  while (reader.at < reader.end) {
    const fieldTag = reader.number();
    if (fieldTag === tag(1, VARINT)) producerId = reader.int64();
    else if (fieldTag === tag(2, VARINT)) sequenceId = reader.int64();
    else if (fieldTag === tag(6, VARINT)) highestSequenceId = reader.int64();
    else if (fieldTag === tag(4, VARINT) || fieldTag === tag(5, VARINT))
      isTransactional = reader.number() > 0 || isTransactional;
    else reader.skip(fieldTag);
  }
  return {
    producerId: required(producerId, "a send's producer id"),
    sequenceId: required(sequenceId, "a send's sequence id"),
    highestSequenceId,
    isTransactional,
  };
}

export interface MessageFacts {
  /** Where in the payload the producer's name starts and ends. */
  readonly nameAt: number;
  readonly nameEnd: number;
  readonly sequenceId: Int64;
  /** Of a batch's last message, where the client says it. Never below `sequenceId`. */
  readonly highestSequenceId: Int64;
  readonly publishTime: number;
  readonly batchSize: number;
  readonly deliverAtTime: number;
  /** Whether more chunks of the same message follow. */
  readonly isUnfinished: boolean;
  readonly isEncrypted: boolean;
  readonly namesRegions: boolean;
}

/** The broker reads a message's metadata in this way alone, so whatever it has accepted it can read again. */
export function readMessageFacts(reader: FieldReader, payload: Buffer): MessageFacts {
  reader.reset(payload, METADATA_AT, metadataEnd(payload));
  let nameAt: number | undefined;
  let nameEnd = 0;
  let sequenceId: Int64 | undefined;
  let publishTime: number | undefined;
  let batchSize = 0;
  let deliverAtTime = 0;
  let highestSequenceId: Int64 | undefined;
  let chunkCount = 1;
  let chunkIndex = 0;
  let isEncrypted = false;
  let namesRegions = false;
  while (reader.at < reader.end) {
    const fieldTag = reader.number();
    if (fieldTag === tag(1, DELIMITED)) {
      nameEnd = reader.delimitedEnd();
      nameAt = reader.at;
      reader.at = nameEnd;
    } else if (fieldTag === tag(2, VARINT)) {
      sequenceId = reader.int64();
    } else if (fieldTag === tag(3, VARINT)) {
      publishTime = reader.number();
    } else if (fieldTag === tag(11, VARINT)) {
      batchSize = reader.number();
      if (batchSize < 1 || batchSize > BATCH_MESSAGES_MAX)
        throw new ProtocolError(`a batch cannot hold ${batchSize} messages`);
    } else if (fieldTag === tag(19, VARINT)) {
      deliverAtTime = reader.number();
    } else if (fieldTag === tag(24, VARINT)) {
      highestSequenceId = reader.int64();
    } else if (fieldTag === tag(27, VARINT)) {
      chunkCount = Math.max(1, reader.number());
    } else if (fieldTag === tag(29, VARINT)) {
      chunkIndex = reader.number();
    } else {
      if (fieldTag === tag(7, DELIMITED)) namesRegions = true;
      else if (fieldTag === tag(13, DELIMITED)) isEncrypted = true;
      reader.skip(fieldTag);
    }
  }
  sequenceId = required(sequenceId, "a message's sequence id");
  return {
    nameAt: required(nameAt, "a message's producer name"),
    nameEnd,
    sequenceId,
    highestSequenceId:
      highestSequenceId !== undefined && highestSequenceId > sequenceId ? highestSequenceId : sequenceId,
    publishTime: required(publishTime, "a message's publish time"),
    batchSize,
    deliverAtTime,
    isUnfinished: chunkIndex < chunkCount - 1,
    isEncrypted,
    namesRegions,
  };
}

export interface AckCommand {
  readonly consumerId: Int64;
  readonly isCumulative: boolean;
  readonly ids: AckedId[];
  readonly isTransactional: boolean;
  readonly requestId: Int64 | undefined;
}

export function readAck(reader: FieldReader): AckCommand {
  let consumerId: Int64 | undefined;
  let requestId: Int64 | undefined;
  let isCumulative = false;
  let isTransactional = false;
  const ids: AckedId[] = [];
  while (reader.at < reader.end) {
    const fieldTag = reader.number();
    if (fieldTag === tag(3, DELIMITED)) ids.push(readAckedId(reader, reader.delimitedEnd()));
    else if (fieldTag === tag(1, VARINT)) consumerId = reader.int64();
    else if (fieldTag === tag(2, VARINT)) isCumulative = reader.number() === 1;
    else if (fieldTag === tag(8, VARINT)) requestId = reader.int64();
    else if (fieldTag === tag(6, VARINT) || fieldTag === tag(7, VARINT))
      isTransactional = reader.number() > 0 || isTransactional;
    else reader.skip(fieldTag);
  }
  return { consumerId: required(consumerId, "an ack's consumer id"), isCumulative, ids, isTransactional, requestId };
}

function readAckedId(reader: FieldReader, end: number): AckedId {
  let stamp: number | undefined;
  let offset: number | undefined;
  let ackSet: Int64[] | undefined;
  while (reader.at < end) {
    const fieldTag = reader.number();
    if (fieldTag === tag(1, VARINT)) {
      stamp = reader.number();
    } else if (fieldTag === tag(2, VARINT)) {
      offset = reader.number();
    } else if (fieldTag === tag(5, VARINT)) {
      (ackSet ??= []).push(reader.int64());
    } else if (fieldTag === tag(5, DELIMITED)) {
      for (const packedEnd = reader.delimitedEnd(); reader.at < packedEnd;) (ackSet ??= []).push(reader.int64());
    } else {
      reader.skip(fieldTag);
    }
  }
  if (reader.at > end) throw new ProtocolError('a field is longer than its message id');
  return {
    stamp: required(stamp, "a message id's ledger"),
    offset: required(offset, "a message id's entry"),
    pending: ackSet && ackSetToBits(ackSet),
  };
}

export function readFlow(reader: FieldReader): { consumerId: Int64; permits: number } {
  let consumerId: Int64 | undefined;
  let permits: number | undefined;
  while (reader.at < reader.end) {
    const fieldTag = reader.number();
    if (fieldTag === tag(1, VARINT)) consumerId = reader.int64();
    else if (fieldTag === tag(2, VARINT)) permits = reader.number() >>> 0;
    else reader.skip(fieldTag);
  }
  return { consumerId: required(consumerId, "a flow's consumer id"), permits: required(permits, "a flow's permits") };
}
