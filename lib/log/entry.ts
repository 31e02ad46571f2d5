/*
 * An entry is one Pulsar send. Apart from one bit, it is the same bytes in every region. Numbers are little-endian.
 *
 *    0  u32  size of the payload
 *    4  u32  messages in the batch, or 0 for a message that is not in one
 *    8  u47  the origin's clock when it was appended, in milliseconds, and above it one bit: hidden
 *   14  u48  publish time
 *   20       payload: the client's bytes from the checksum marker on
 *
 * An entry with no payload is void: it keeps the offset and sequence of one that was lost, and is never delivered.
 * A hidden one is not delivered in this region, whose log has its twin earlier. Each region decides that for itself.
 */
export const ENTRY_HEADER_BYTES = 20;
const HIDDEN = 2 ** 47;
const HIDDEN_BYTE_AT = 13;

export const entrySize = (bytes: Buffer, at: number): number => ENTRY_HEADER_BYTES + bytes.readUInt32LE(at);
export const isVoidEntry = (bytes: Buffer, at: number): boolean => bytes.readUInt32LE(at) === 0;
export const isHiddenEntry = (bytes: Buffer, at: number): boolean => (bytes[at + HIDDEN_BYTE_AT] ?? 0) >= 0x80;
export const entryBatchSize = (bytes: Buffer, at: number): number => bytes.readUInt32LE(at + 4);
export const entryMessageCount = (bytes: Buffer, at: number): number => entryBatchSize(bytes, at) || 1;
export const entryOriginTime = (bytes: Buffer, at: number): number =>
  bytes.readUIntLE(at + 8, 6) - (isHiddenEntry(bytes, at) ? HIDDEN : 0);
export const entryPublishTime = (bytes: Buffer, at: number): number => bytes.readUIntLE(at + 14, 6);
export const entryPayload = (bytes: Buffer, at: number): Buffer =>
  bytes.subarray(at + ENTRY_HEADER_BYTES, at + entrySize(bytes, at));

export interface NewEntry {
  readonly payload: Buffer;
  readonly batchSize: number;
  readonly originTime: number;
  readonly publishTime: number;
  readonly isHidden?: boolean;
}

/** Returns where the entry ends. */
export function writeEntry(into: Buffer, at: number, entry: NewEntry): number {
  into.writeUInt32LE(entry.payload.length, at);
  into.writeUInt32LE(entry.batchSize, at + 4);
  into.writeUIntLE(entry.isHidden ? entry.originTime + HIDDEN : entry.originTime, at + 8, 6);
  into.writeUIntLE(entry.publishTime, at + 14, 6);
  into.set(entry.payload, at + ENTRY_HEADER_BYTES);
  return at + ENTRY_HEADER_BYTES + entry.payload.length;
}

/** Splits entries laid end to end. None comes out hidden. */
export function readEntries(bytes: Buffer): NewEntry[] {
  const entries: NewEntry[] = [];
  for (let at = 0; at < bytes.length; at += entrySize(bytes, at)) {
    if (at + ENTRY_HEADER_BYTES > bytes.length || at + entrySize(bytes, at) > bytes.length) {
      throw new RangeError(`the entry at byte ${at} is cut short`);
    }
    entries.push({
      payload: entryPayload(bytes, at),
      batchSize: entryBatchSize(bytes, at),
      originTime: entryOriginTime(bytes, at),
      publishTime: entryPublishTime(bytes, at),
    });
  }
  return entries;
}
