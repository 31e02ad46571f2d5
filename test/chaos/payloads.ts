import type { Message, MessageId } from '../../client/index.js';
import type { Event } from './history.js';

const HEAD_BYTES = 5;
/** Above the size of any batch. */
const PLACES_PER_ENTRY = 1024;

export type Sizer = (producer: number, sequence: number) => number;

/** A few are larger than a block. */
export const usualSize: Sizer = (_producer, sequence) => (sequence % 9973 === 500 ? 300_000 : 40 + (sequence % 97));

/** The same for the same arguments, so that no message need be remembered. */
export function payloadOf(topic: string, producer: number, sequence: number, sizeOf = usualSize): Buffer {
  const payload = Buffer.alloc(sizeOf(producer, sequence), `${topic} ${producer} ${sequence};`);
  payload.writeUInt32LE(sequence, payload.writeUInt8(producer));
  return payload;
}

export function placeOf({ entryId, batchIndex }: Pick<MessageId, 'entryId' | 'batchIndex'>): number {
  return Number(entryId) * PLACES_PER_ENTRY + Math.max(0, batchIndex);
}

export function sighting(kind: Event['kind'], topic: string, { data, id }: Message, sizeOf = usualSize): Event {
  const place = placeOf(id);
  if (data.length < HEAD_BYTES) return { kind: 'garbled', place };
  const [producer, sequence] = [data.readUInt8(0), data.readUInt32LE(1)];
  return data.equals(payloadOf(topic, producer, sequence, sizeOf))
    ? { kind, producer, sequence, place }
    : { kind: 'garbled', place };
}
