const WORD = 2 ** 32;

/** A little-endian 64-bit field whose value is below 2^53, without a BigInt. */
export function readUint53(bytes: Buffer, at: number): number {
  return bytes.readUInt32LE(at) + bytes.readUInt32LE(at + 4) * WORD;
}

export function writeUint53(bytes: Buffer, at: number, value: number): void {
  bytes.writeUInt32LE(value >>> 0, at);
  bytes.writeUInt32LE(Math.floor(value / WORD), at + 4);
}
