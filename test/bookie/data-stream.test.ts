import assert from 'node:assert/strict';
import { connect } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { crc32c } from '@node-rs/crc32';
import fc from 'fast-check';
import { frameHead, KINDS, NO_BYTES } from '../../lib/ledger/data-frames.js';
import { GrpcNetwork } from '../../lib/ledger/grpc-network.js';
import { splitAddress } from '../../lib/runtime/listen.js';
import { joinChecksums } from '../../services/bookie/crc-join.js';
import { eventually } from '../support/eventually.js';
import { block, TestBookie } from './harness.js';

describe("a bookie's data stream", () => {
  let bookie: TestBookie;
  beforeEach(async () => (bookie = await TestBookie.start()));
  afterEach(() => bookie.close());

  it('stores frames of every size that come faster than the write cache empties', async () => {
    const sizes = [60, 3000, 130_000, 900_000, 5_000_000, 20_000];
    const sent = Array.from({ length: 60 }, (_, entry) => block(1, entry, { bodyBytes: sizes[entry % sizes.length] }));
    const connection = new GrpcNetwork().connect(bookie.service.id, bookie.service.address);
    const replies: unknown[] = [];
    const adds = connection.openAdds({ replied: (refusals) => replies.push(refusals), broke: assert.fail });
    try {
      for (const bytes of [...sent, block(1, 0, { text: 'another' })]) {
        adds.send({ blocks: [{ bytes }], sizeBytes: bytes.length, recovery: false });
      }
      await eventually(() => {
        assert.deepEqual(replies, [...sent.map(() => []), [{ blockIndex: 0, reason: 'conflict' }]]);
      });
    } finally {
      adds.cancel();
      connection.close();
    }
    await bookie.restart();
    assert(Buffer.concat(await bookie.client.readAll(1)).equals(Buffer.concat(sent)));
  });

  const faults: [string, (opening: Buffer) => Buffer[], RegExp][] = [
    ['another bookie', () => [frameHead(KINDS.Add, Buffer.from('other'))], /not "other"/],
    ['an id that is no text', () => [frameHead(KINDS.Ask, Buffer.of(0, 255))], /cannot read a frame/],
    ['a frame over the limit', (opening) => [opening, frameHead(0, NO_BYTES, 2 ** 32 - 1)], /over the limit/],
    ['a frame of no known kind', (opening) => [opening, frameHead(9, NO_BYTES)], /of kind 9/],
    ['a message that is cut short', (opening) => [opening, frameHead(0, Buffer.of(0x10))], /cannot read a frame/],
    ['a part of a block', (opening) => [opening, frameHead(0, NO_BYTES, 50), block(1, 0)], /no whole block at byte 0/],
  ];
  for (const [name, frames, cause] of faults) {
    it(`ends with the cause, and serves others: ${name}`, async () => {
      const socket = connect(splitAddress(bookie.service.address));
      socket.write(Buffer.concat(frames(frameHead(KINDS.Add, Buffer.from(bookie.service.id)))));
      const reply = await buffer(socket);
      assert.equal(reply[0], KINDS.failure);
      assert.match(reply.toString(), cause);
      assert.deepEqual(await bookie.client.add([block(1, 0)]), []);
    });
  }
});

describe('joined checksums', () => {
  it('are that of the bytes end to end', () => {
    const property = fc.property(fc.uint8Array(), fc.nat(7 << 20), fc.string({ minLength: 1 }), (head, size, text) => {
      const [first, second] = [Buffer.from(head), Buffer.alloc(size, text)];
      assert.equal(joinChecksums(crc32c(first), crc32c(second), size), crc32c(second, crc32c(first)));
    });
    fc.assert(property, { seed: 1, numRuns: 60 });
  });
});
