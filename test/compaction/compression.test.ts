import assert from 'node:assert/strict';
import { decompress } from '../../lib/wire/compression.js';

const ZSTD_MAGIC = [0x28, 0xb5, 0x2f, 0xfd];

/** A frame with a window of 2^(10 + exponent) bytes, whose blocks each repeat one byte 128 Ki times. */
function zstdRepeating(blockCount: number, exponent = 7) {
  const blocks = Array.from({ length: blockCount }, (_, index) => [index === blockCount - 1 ? 3 : 2, 0, 0x10, 0x61]);
  return Buffer.from([...ZSTD_MAGIC, 0, exponent << 3, ...blocks.flat()]);
}

/** One literal, a match that each further byte lengthens by 255, and a last literal. */
const lz4Repeating = (byteCount: number) =>
  Buffer.concat([Buffer.from([0x1f, 0x61, 1, 0]), Buffer.alloc(byteCount, 255), Buffer.from([0, 0x10, 0x61])]);

describe('unpacking', () => {
  it('takes a body that is far smaller than what it states truly', () => {
    for (const [compression, body, uncompressedSize] of [
      ['zstd', zstdRepeating(3), 3 << 17],
      ['lz4', lz4Repeating(1000), 255_021],
    ] as const) {
      assert(decompress({ compression, uncompressedSize }, body).equals(Buffer.alloc(uncompressedSize, 'a')));
    }
  });

  it('refuses one that would take gigabytes, whatever it states', () => {
    for (const [compression, body] of [
      ['zstd', zstdRepeating(50_000)],
      ['zstd', zstdRepeating(1, 20)],
      ['lz4', lz4Repeating(5 << 20)],
    ] as const) {
      assert.throws(
        () => decompress({ compression, uncompressedSize: 1 << 17 }, body),
        /does not unpack to the stated/,
      );
    }
  });
});
