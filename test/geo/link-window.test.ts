import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { Packer, Replicate, unpack } from '../../services/replicator/packing.js';
import { SendWindow } from '../../services/replicator/send-window.js';

const UPDATE_BYTES = 64 << 10;

/** A sender that always has more, on a path with a queue of any length. Measures the last 5 s of each stage. */
function drive(stages: readonly { roundTripMs: number; bytesPerMs: number }[]) {
  const window = new SendWindow();
  const underWay: { serial: number; sentAtMs: number; dueMs: number }[] = [];
  let [nowMs, serial, freeAtMs] = [0, 0, 0];
  return stages.map(({ roundTripMs, bytesPerMs }) => {
    const endMs = nowMs + 40_000;
    let [bytes, longestMs] = [0, 0];
    while (nowMs < endMs) {
      while (window.inFlightBytes < window.bytes) {
        freeAtMs = Math.max(freeAtMs, nowMs) + UPDATE_BYTES / bytesPerMs;
        underWay.push({ serial: ++serial, sentAtMs: nowMs, dueMs: freeAtMs + roundTripMs });
        window.onSent(serial, UPDATE_BYTES, nowMs);
      }
      const next = underWay.shift() ?? assert.fail('the window is shut');
      nowMs = Math.max(nowMs, next.dueMs);
      window.onReply(next.serial, nowMs);
      if (nowMs < endMs - 5000) continue;
      bytes += UPDATE_BYTES;
      longestMs = Math.max(longestMs, nowMs - next.sentAtMs);
    }
    return { use: bytes / 5000 / bytesPerMs, longestMs };
  });
}

describe("a feed's window", () => {
  it('fills a path and keeps its queue short, also after the bandwidth has changed', () => {
    const rate = fc.integer({ min: 4000, max: 100_000 });
    fc.assert(
      fc.property(fc.integer({ min: 1, max: 300 }), rate, rate, (roundTripMs, ...rates) => {
        for (const { use, longestMs } of drive(rates.map((bytesPerMs) => ({ roundTripMs, bytesPerMs })))) {
          assert(use > 0.95, `${use} of the path is used`);
          assert(longestMs < 1.5 * roundTripMs + 250, `an answer took ${longestMs} ms`);
        }
      }),
      { seed: 1, numRuns: 15 },
    );
  });

  it('fills a path again that has become much longer', () => {
    const [, longer] = drive([1, 400].map((roundTripMs) => ({ roundTripMs, bytesPerMs: 20_000 })));
    assert((longer?.use ?? 0) > 0.95);
  });
});

describe('packing', () => {
  const updatesOf = (entries: Buffer) =>
    Replicate.requestDeserialize(Replicate.requestSerialize({ updates: [{ topic: 't', runs: [{ entries }] }] }))
      .updates;
  const [text, noise] = [updatesOf(Buffer.alloc(4096, 'text')), updatesOf(randomBytes(4096))];

  it('gives back the same updates, whatever came before', () => {
    fc.assert(
      fc.property(fc.array(fc.constantFrom(text, noise, updatesOf(Buffer.from('short')))), (frames) => {
        const packer = new Packer(true);
        for (const updates of frames) {
          assert.deepEqual(unpack(Replicate.requestDeserialize(packer.encode(updates))).updates, updates);
        }
      }),
      { seed: 1, numRuns: 30 },
    );
  });

  it('stops trying on what does not shrink, but not for good', () => {
    const packer = new Packer(true);
    for (let frames = 0; frames < 200; frames++) packer.encode(noise);
    const arePacked = Array.from({ length: 70 }, () => packer.encode(text).length < 1000);
    assert.deepEqual([arePacked[0], arePacked.at(-1)], [false, true]);
  });
});
