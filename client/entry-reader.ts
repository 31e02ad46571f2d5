import type { TopicName } from '../lib/log/names.js';
import { messageOf } from '../lib/runtime/errors.js';
import { ackSetToBits, countBits } from '../lib/wire/commands.js';
import { decompress, UnpackRefusal } from '../lib/wire/compression.js';
import { decodePayload } from '../lib/wire/payload.js';
import type { BatchMemberMetadata } from '../proto/generated/pulsar/BatchMemberMetadata.js';
import type { MessageMetadata } from '../proto/generated/pulsar/MessageMetadata.js';
import { pulsar } from '../proto/pulsar.js';
import { ClientError } from './errors.js';
import { memberId, type MessageId } from './message-id.js';
import type { Message } from './message.js';

export interface DeliveredEntry {
  readonly topic: TopicName;
  readonly id: MessageId;
  readonly redeliveryCount: number;
  readonly ackSet: readonly string[];
  readonly payload: Buffer;
}

/** A message, or the error that stands in for a whole entry that cannot be read. */
export interface Arrival {
  readonly id: MessageId;
  readonly outcome: Message | ClientError;
  /** What the broker charged for it. */
  readonly permits: number;
}

/** Leaves out the members of a batch that are already acknowledged. */
export function readEntry(entry: DeliveredEntry): Arrival[] {
  const unacked = ackSetToBits(entry.ackSet);
  let permits = 1;
  try {
    const { metadata, body } = decodePayload(entry.payload);
    permits = unacked === 0n ? Math.max(1, metadata.batchSize) : countBits(unacked);
    return readMessages(entry, metadata, body)
      .filter((_, index) => entry.ackSet.length === 0 || ((unacked >> BigInt(index)) & 1n) === 1n)
      .map((message) => ({ id: message.id, outcome: message, permits: 1 }));
  } catch (cause) {
    const { id, topic } = entry;
    const code = cause instanceof ClientError || cause instanceof UnpackRefusal ? cause.code : 'corruptMessage';
    const text = `cannot read message ${id.toString()} of ${topic.full}: ${messageOf(cause)}`;
    return [{ id, outcome: new ClientError(code, text, { cause, messageId: id }), permits }];
  }
}

function readMessages(entry: DeliveredEntry, metadata: MessageMetadata, packed: Buffer): Message[] {
  if (metadata.encryptionKeys.length > 0) throw new ClientError('notSupported', 'encrypted messages are not supported');
  if (metadata.chunkCount > 1) throw new ClientError('notSupported', 'chunked messages are not supported');
  const body = decompress(metadata, packed);
  const toMessage = (id: MessageId, own: MessageMetadata | BatchMemberMetadata, data: Buffer): Message => ({
    id,
    topic: entry.topic.full,
    data,
    key: own.partitionKey === '' ? undefined : own.partitionKey,
    properties: Object.fromEntries(own.properties.map(({ key, value }) => [key, value])),
    publishTime: new Date(Number(metadata.publishTime)),
    eventTime: own.eventTime === '0' ? undefined : new Date(Number(own.eventTime)),
    producerName: metadata.producerName,
    sequenceId: BigInt(own.sequenceId),
    redeliveryCount: entry.redeliveryCount,
  });
  if (metadata.batchSize <= 0) return [toMessage(entry.id, metadata, body)];

  let at = 0;
  const take = (sizeBytes: number): Buffer => {
    if (sizeBytes < 0 || at + sizeBytes > body.length) throw new Error('its batch is cut short');
    return body.subarray(at, (at += sizeBytes));
  };
  const messages: Message[] = [];
  for (let index = 0; index < metadata.batchSize; index++) {
    const member = pulsar.BatchMemberMetadata.deserialize(take(take(4).readUInt32BE()));
    messages.push(toMessage(memberId(entry.id, index, metadata.batchSize), member, take(member.payloadSize)));
  }
  return messages;
}
