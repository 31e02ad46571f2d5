import assert from 'node:assert/strict';
import fc from 'fast-check';
import { decodeCommand, encodeCommand } from '../../lib/wire/commands.js';
import { ProtocolError } from '../../lib/wire/frames.js';

/** The value's low bits, in exactly this many bytes. */
function varint(value: bigint, length: number): number[] {
  return Array.from({ length }, (_, at) => Number((value >> BigInt(7 * at)) & 0x7fn) | (at < length - 1 ? 0x80 : 0));
}

const commandOf = (type: number, body: number[]) => Buffer.from([8, type, (type << 3) | 2, body.length, ...body]);
const value = fc.oneof(
  fc.bigInt(0n, 2n ** 64n - 1n),
  fc.bigInt(0n, 64n).map((bit) => (1n << bit) % 2n ** 64n),
);
const length = fc.integer({ min: 1, max: 10 });

describe('decoding a command', () => {
  it('takes the low 32 bits of a varint of any length, and the fields after it', () => {
    const property = fc.property(value, length, (permits, bytes) => {
      const { flow } = decodeCommand(commandOf(11, [0x10, ...varint(permits, bytes), 8, 7]));
      assert.deepEqual(flow, { consumerId: '7', permits: Number(BigInt.asUintN(Math.min(32, 7 * bytes), permits)) });
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('takes a varint of any length with any bit set as true, and the fields after it', () => {
    const request = { topic: 't', subscription: 's', type: 'Shared', consumerId: 1, requestId: 2 } as const;
    const rest = encodeCommand({ subscribe: request }).subarray(12);
    const property = fc.property(value, length, (durable, bytes) => {
      const { subscribe } = decodeCommand(commandOf(4, [0x40, ...varint(durable, bytes), ...rest]));
      assert.deepEqual(
        [subscribe?.durable, subscribe?.topic, subscribe?.requestId],
        [BigInt.asUintN(7 * bytes, durable) !== 0n, 't', '2'],
      );
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('refuses a varint that is cut short, or longer than ten bytes', () => {
    for (const permits of [varint(1n, 7).slice(0, -1), varint(1n, 11)]) {
      assert.throws(() => decodeCommand(commandOf(11, [8, 7, 0x10, ...permits])), ProtocolError);
    }
  });
});
