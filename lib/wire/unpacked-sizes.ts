// The decoders of these two formats stop at no limit, so a body's outline is walked first. Both throw if it is cut short.

const LZ4_MORE = 15;
const LZ4_MATCH_BYTES_MIN = 4;
const ZSTD_MAGIC = 0xfd2fb528;
const ZSTD_BLOCK_BYTES_MAX = 128 << 10;
const [ZSTD_REPEATED, ZSTD_COMPRESSED] = [1, 2];

export function lz4UnpackedBytes(body: Buffer): number {
  let at = 0;
  const lengthFrom = (nibble: number): number => {
    let length = nibble;
    for (let more = nibble === LZ4_MORE ? 255 : 0; more === 255; length += more) more = body.readUInt8(at++);
    return length;
  };
  let sizeBytes = 0;
  while (at < body.length) {
    const token = body.readUInt8(at++);
    const literalBytes = lengthFrom(token >> 4);
    sizeBytes += literalBytes;
    at += literalBytes;
    if (at > body.length) throw new Error('its last literals are cut short');
    if (at === body.length) break;
    at += 2;
    sizeBytes += LZ4_MATCH_BYTES_MIN + lengthFrom(token & LZ4_MORE);
  }
  return sizeBytes;
}

/** The most memory that the frames can call for, as output or as windows. */
export function zstdUnpackedBytesMax(body: Buffer): number {
  let total = 0;
  for (let at = 0; at < body.length;) {
    if (body.readUInt32LE(at) !== ZSTD_MAGIC) throw new Error('it is not a zstd frame');
    const flags = body.readUInt8(at + 4);
    const hasWindow = (flags & 0x20) === 0;
    const windowBytes = hasWindow ? 2 ** (11 + (body.readUInt8(at + 5) >> 3)) : 0;
    at += 5 + Number(hasWindow) + ((1 << (flags & 3)) >> 1);
    let statedBytes = 0;
    const sizeFieldBytes = flags >> 6 === 0 ? Number(!hasWindow) : 1 << (flags >> 6);
    for (let index = 0; index < sizeFieldBytes; index++) statedBytes += body.readUInt8(at++) * 256 ** index;
    let blockBytes = 0;
    for (let isLast = false; !isLast;) {
      const header = body.readUIntLE(at, 3);
      const [kind, sizeBytes] = [(header >> 1) & 3, header >> 3];
      isLast = (header & 1) === 1;
      blockBytes += kind === ZSTD_COMPRESSED ? ZSTD_BLOCK_BYTES_MAX : sizeBytes;
      at += 3 + (kind === ZSTD_REPEATED ? 1 : sizeBytes);
    }
    at += flags & 4;
    total += Math.max(windowBytes, statedBytes, blockBytes);
  }
  return total;
}
