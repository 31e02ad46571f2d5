import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { status, type ServiceError } from '@grpc/grpc-js';
import { crc32c } from '@node-rs/crc32';
import fc from 'fast-check';
import { UnansweredError } from '../../lib/ledger/data-call.js';
import { frameHead, KINDS, NO_BYTES } from '../../lib/ledger/data-frames.js';
import { GrpcNetwork } from '../../lib/ledger/grpc-network.js';
import type { BookieConnection } from '../../lib/ledger/network.js';
import { serveGrpc } from '../../lib/runtime/grpc.js';
import { splitAddress } from '../../lib/runtime/listen.js';
import { Bookie } from '../../proto/bookie.js';
import { realMachine } from '../../services/bookie/bookie.js';
import { bookieConfigSchema } from '../../services/bookie/config.js';
import { joinChecksums } from '../../services/bookie/crc-join.js';
import { startBookieNode, type Machine } from '../../services/bookie/node.js';
import { startChild } from '../support/child.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { block, createLedgers, logger, openRegion, TestBookie } from './harness.js';

/** On a stream of its own. Gives the refusals, or the cause of the break. */
const addOnce = (connection: BookieConnection, bytes: Buffer) =>
  new Promise((settle) => {
    const adds = connection.openAdds({
      replied(refusals) {
        adds.cancel();
        settle(refusals);
      },
      broke: settle,
    });
    adds.send({ blocks: [{ bytes }], sizeBytes: bytes.length, recovery: false });
  });

describe("a bookie's data stream", () => {
  let bookie: TestBookie;
  beforeEach(async () => (bookie = await TestBookie.start()));
  afterEach(() => bookie.close());

  it('stores frames of every size that come faster than the write cache empties', async () => {
    const sizes = [60, 3000, 130_000, 900_000, 5_000_000, 20_000];
    const sent = Array.from({ length: 60 }, (_, entry) => block(1, entry, { bodyBytes: sizes[entry % sizes.length] }));
    const connection = new GrpcNetwork().connect(bookie.service.id, bookie.service.address);
    const replies: unknown[] = [];
    const adds = connection.openAdds({
      replied: (refusals) => replies.push(refusals),
      broke: (cause) => replies.push(cause),
    });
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

describe('a caller whose Add streams are hung up on', () => {
  it('tries gRPC only after two in a row, and a data stream again once that breaks', async () => {
    let answers = false;
    const server = createServer((socket) => {
      socket.on('error', () => undefined);
      socket.once('data', () => (answers ? socket.write(frameHead(KINDS.message, NO_BYTES)) : socket.destroy()));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const connection = new GrpcNetwork().connect('bookie', `127.0.0.1:${(server.address() as AddressInfo).port}`);
    try {
      const add = () => addOnce(connection, block(1, 0));
      assert((await add()) instanceof UnansweredError);
      answers = true;
      assert.deepEqual(await add(), []);
      answers = false;
      assert((await add()) instanceof UnansweredError);
      assert((await add()) instanceof UnansweredError);
      assert.equal(((await add()) as ServiceError).code, status.UNAVAILABLE);
      assert((await add()) instanceof UnansweredError);
    } finally {
      connection.close();
      await once(server.close(), 'close');
    }
  });
});

describe('a bookie that speaks only gRPC', () => {
  it('is written, fenced and read all the same', async () => {
    const region = await openRegion();
    await createLedgers(region, [1]);
    const config = bookieConfigSchema.parse({ dataDir: temporaryFolder(), port: 0 });
    const serve: Machine['serve'] = (handlers) =>
      serveGrpc(config, 0, (server) => {
        server.addService(Bookie.service, handlers);
      });
    const context = { region, logger, crash: (cause: unknown) => assert.fail(String(cause)) };
    const bookie = await startBookieNode(config, context, { ...realMachine(config), serve });
    const connection = new GrpcNetwork().connect(bookie.id, bookie.address);
    const bytes = block(1, 0);
    const add = () => addOnce(connection, bytes);
    try {
      assert((await add()) instanceof UnansweredError);
      assert((await add()) instanceof UnansweredError);
      assert.deepEqual(await add(), []);
      assert(
        (await add()) instanceof UnansweredError,
        'a stream that its caller has ended is followed by a data stream',
      );
      assert.deepEqual(await new Promise(connection.fence.bind(connection, 1)), { lastAddConfirmed: -1 });
      const request = { ledgerId: 1, firstEntry: 0, lastEntry: 0, bytesMax: 1, fence: false };
      const reply = await new Promise(connection.read.bind(connection, request));
      assert.deepEqual(reply, { outcome: 'found', blocks: bytes, unreadableThrough: 0 });
    } finally {
      connection.close();
      await bookie.stop();
      await region.store.close();
    }
  });
});

describe('a bookie with little address space', () => {
  it('stores blocks through the page cache', async () => {
    const script = `import { block, TestBookie } from './test/bookie/harness.ts';
      WebAssembly.Memory = class { constructor() { throw new RangeError('could not allocate memory'); } };
      const bookie = await TestBookie.start();
      const sent = block(1, 0, { bodyBytes: 3_000_000 });
      await bookie.client.add([sent]);
      await bookie.restart();
      console.log((await bookie.client.readAll(1))[0].equals(sent));
      await bookie.close();`;
    const child = startChild(process.execPath, ['--import=tsx/esm', '--input-type=module', '--eval', script], {});
    assert.equal(await child.ended, 0, child.stderr);
    assert.equal(child.stdout, 'true\n');
  });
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
