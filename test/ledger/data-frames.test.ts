import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import fc from 'fast-check';
import { DataFrameReader } from '../../lib/ledger/data-frame-reader.js';
import { frameHead } from '../../lib/ledger/data-frames.js';
import { borrowBuffer, returnBuffer } from '../../lib/runtime/spare-buffers.js';

type Frame = [kind: number, message: Buffer, blocks: Buffer];

const noise = (sizeBytes: number, seed: string) => Buffer.alloc(sizeBytes, hash('sha1', seed).slice(0, 37));
const digest = ([kind, message, blocks]: Frame) => `${kind} ${hash('sha1', message)} ${hash('sha1', blocks)}`;
const size = fc.oneof(fc.constant(0), fc.nat(100), fc.nat(300_000), fc.integer({ min: 131_040, max: 131_080 }));
const scenario = fc.record({
  shapes: fc.array(fc.record({ messageBytes: size, blocksBytes: size, pauses: fc.boolean() }), { maxLength: 8 }),
  readSizes: fc.array(fc.oneof(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 400_000 }))),
  pushedReads: fc.constantFrom(0, 1, Infinity),
  frames: fc.constantFrom('lent' as const, 'given' as const),
});

describe('the reader of a data stream', () => {
  it('gives the frames that were sent, and keeps their bytes for as long as it promises', () => {
    const property = fc.property(scenario, ({ shapes, readSizes, pushedReads, frames }) => {
      const sent = shapes.map(({ messageBytes, blocksBytes }, kind): Frame => {
        return [kind, noise(messageBytes, `message ${kind}`), noise(blocksBytes, `blocks ${kind}`)];
      });
      let rest = Buffer.concat(sent.flatMap(([kind, head, blocks]) => [frameHead(kind, head, blocks.length), blocks]));
      const kept: Frame[] = [];
      const seen: string[] = [];
      const onFrame = (...frame: Frame) => {
        if (shapes[kept.push(frame) - 1]?.pauses) reader.pause();
        else seen.push(digest(frame));
      };
      const reader = new DataFrameReader({ onFrame, onFault: (cause) => assert.fail(cause) }, frames);
      const nextRoom = reader.onread.buffer as () => Buffer;
      // As a socket does, it asks for the next room straight after each read.
      for (let read = 0, room = nextRoom(); rest.length > 0; read++) {
        let piece = rest.subarray(0, readSizes[read] ?? 65_536);
        if (read < pushedReads) {
          reader.push(Buffer.from(piece));
        } else {
          piece = piece.subarray(0, piece.copy(room));
          assert(piece.length > 0);
          reader.onread.callback(piece.length, room);
          room = nextRoom();
        }
        rest = rest.subarray(piece.length);
        while (reader.isPaused) {
          const paused = kept.at(-1) ?? assert.fail();
          returnBuffer(borrowBuffer(paused[1].length + paused[2].length).fill(0));
          seen.push(digest(paused));
          reader.resume();
        }
      }
      assert.deepEqual(seen, sent.map(digest));
      if (frames === 'given') assert.deepEqual(kept.map(digest), seen);
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });
});
