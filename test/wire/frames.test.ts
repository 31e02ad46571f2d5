import assert from 'node:assert/strict';
import fc from 'fast-check';
import { FRAME_BYTES_MAX, FrameSplitter, ProtocolError } from '../../lib/wire/frames.js';

function sizes(...values: number[]): Buffer {
  const bytes = Buffer.alloc(4 * values.length);
  values.forEach((value, index) => bytes.writeUInt32BE(value, 4 * index));
  return bytes;
}

function split(chunks: Buffer[]): Buffer[][] {
  const frames: Buffer[][] = [];
  const splitter = new FrameSplitter({
    onFrame: (bytes, commandAt, payloadAt, end) =>
      frames.push([bytes.subarray(commandAt, payloadAt), bytes.subarray(payloadAt, end)]),
  });
  for (const chunk of chunks) splitter.push(chunk);
  return frames;
}

describe('the frame splitter', () => {
  it('finds the same frames wherever the reads are cut', () => {
    const bytes = (minLength: number) => fc.uint8Array({ minLength, maxLength: 30 }).map((array) => Buffer.from(array));
    const cuts = fc.array(fc.integer({ min: 1, max: 50 }), { minLength: 1 });
    const property = fc.property(fc.array(fc.tuple(bytes(1), bytes(0))), cuts, (frames, lengths) => {
      const stream = Buffer.concat(
        frames.flatMap(([command, payload]) => [
          sizes(4 + command.length + payload.length, command.length),
          command,
          payload,
        ]),
      );
      const chunks: Buffer[] = [];
      for (let at = 0; at < stream.length; at += chunks.at(-1)?.length ?? 0) {
        chunks.push(stream.subarray(at, at + (lengths[chunks.length % lengths.length] ?? 1)));
      }
      assert.deepEqual(split(chunks), frames);
    });
    fc.assert(property, { seed: 7, numRuns: 500 });
  });

  it('comes to the same frames and the same refusal on any bytes, whole or a few at a time', () => {
    const piece = fc.oneof(
      fc.nat(24).map((size) => sizes(size, size >> 2)),
      fc.uint8Array({ maxLength: 12 }).map((array) => Buffer.from(array)),
    );
    const outcomeOf = (chunks: Buffer[]) => {
      const seen: string[] = [];
      const splitter = new FrameSplitter({
        onFrame: (bytes, commandAt, payloadAt, end) => {
          assert(commandAt <= payloadAt && payloadAt <= end && end <= bytes.length);
          seen.push(`${payloadAt - commandAt} ${bytes.toString('hex', commandAt, end)}`);
        },
      });
      try {
        for (const chunk of chunks) splitter.push(chunk);
      } catch (error) {
        assert(error instanceof ProtocolError, String(error));
        seen.push(error.message);
      }
      return seen;
    };
    const property = fc.property(fc.array(piece), fc.integer({ min: 1, max: 9 }), (pieces, step) => {
      const stream = Buffer.concat(pieces);
      const starts = Array.from({ length: Math.ceil(stream.length / step) }, (_, index) => index * step);
      assert.deepEqual(outcomeOf(starts.map((at) => stream.subarray(at, at + step))), outcomeOf([stream]));
    });
    fc.assert(property, { seed: 12, numRuns: 1000 });
  });

  it('refuses an oversized frame on its size alone', () => {
    assert.deepEqual(split([sizes(FRAME_BYTES_MAX)]), []);
    assert.throws(() => split([sizes(FRAME_BYTES_MAX + 1)]), /over the limit/);
  });

  it('refuses a frame that cannot hold its command', () => {
    assert.throws(() => split([sizes(0)]), /no room for a command/);
    assert.throws(() => split([sizes(8, 5, 0)]), /longer than its frame/);
  });
});
