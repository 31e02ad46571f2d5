import { bitsToAckSet } from '../lib/wire/commands.js';
import type { MessageId as WireId, MessageIdInput } from '../proto/generated/pulsar/MessageId.js';
import { MessageId, type Provenance } from './message-id.js';

export const EARLIEST = new MessageId(-1n, -1n);
export const LATEST = new MessageId(2n ** 63n - 1n, 2n ** 63n - 1n);

export function entryFromWire(id: WireId, partition: number, provenance?: Provenance): MessageId {
  return new MessageId(BigInt(id.ledgerId), BigInt(id.entryId), partition, -1, 0, undefined, provenance);
}

/** Where reading must start to get the message. */
export function firstEntryOf(id: MessageId): MessageId {
  return id.earlierChunks[0] ?? id;
}

/** Names a whole entry, less the members of its batch whose bits are set in `unacked`. */
export function entryToWire(id: MessageId, unacked = 0n): MessageIdInput {
  const entry = { ledgerId: String(id.ledgerId), entryId: String(id.entryId) };
  return unacked === 0n ? entry : { ...entry, ackSet: bitsToAckSet(unacked).map(String), batchSize: id.batchSize };
}

/** A bit for each member of the id's batch, from `firstIndex` on. None if it is not in a batch. */
export function membersFrom(id: MessageId, firstIndex: number): bigint {
  return id.batchIndex < 0 ? 0n : (1n << BigInt(id.batchSize)) - (1n << BigInt(firstIndex));
}
