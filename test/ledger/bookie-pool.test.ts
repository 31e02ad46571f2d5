import assert from 'node:assert/strict';
import fc from 'fast-check';
import { FRAME_BYTES_MAX } from '../../lib/ledger/add-queue.js';
import { FORGET_AFTER_MS, LAG_BYTES_MAX } from '../../lib/ledger/bookie-link.js';
import { FrameEncoder } from '../../lib/ledger/frame-encoder.js';
import { ANYWHERE } from '../../lib/ledger/placement.js';
import { Bookie } from '../../proto/bookie.js';
import { at, except, simulate, textsOf, World } from './simulation.js';

const copies = (writeQuorum: number) => ({ ...ANYWHERE, writeQuorum, ackQuorum: 2 });
const MIB = 'x'.repeat(1 << 20);

describe("a bookie's Add stream", () => {
  const frameLengths = (world: World) => world.bookie('a').frames.map(({ blocks }) => blocks.length);

  it("carries a turn's blocks of all ledgers in one frame, where a refusal hurts no other ledger", () => {
    const { world, client, ledger } = simulate();
    const [fenced, refused] = [client.create(['a', 'b', 'c']), client.create(['a', 'b', 'c'])];
    world.bookie('a').fence(fenced.ledgerId);
    world.bookie('a').refusedLedgers.add(refused.ledgerId);
    for (const writing of [ledger, fenced, refused, ledger]) writing.append('x');
    world.run(at('add', 'a', 'b'));
    assert.deepEqual(frameLengths(world), [4]);
    assert.deepEqual([ledger.confirmed.length, fenced.failure?.code, refused.confirmed.length], [2, 'fenced', 0]);
    world.run();
    assert.equal(refused.confirmed.length, 1);
  });

  it('counts nothing as stored from a frame that arrived damaged', () => {
    const { world, client, ledger } = simulate();
    const damaged = client.create(['a', 'b', 'c']);
    world.bookie('a').refusal = 'damaged';
    world.bookie('a').refusedLedgers.add(damaged.ledgerId);
    for (const writing of [damaged, ledger]) writing.append('x');
    world.run(at('add', 'a', 'b'));
    assert.equal(ledger.confirmed.length, 0);
    world.run();
    assert.equal(ledger.confirmed.length, 1);
  });

  it('sends at once while idle, and gathers blocks while frames are in flight', () => {
    const { world, ledger } = simulate();
    for (let turn = 0; turn < 10; turn++) {
      ledger.append('x');
      world.endTurn();
    }
    world.run();
    assert.deepEqual(frameLengths(world), [1, 1, 8]);
  });

  it('caps frames in bytes, and gives a larger block its own', () => {
    const { world, ledger } = simulate();
    const third = 'x'.repeat(FRAME_BYTES_MAX / 3 - 100);
    ledger.append(third, third, third, third, MIB + MIB, 'x');
    world.run();
    assert.deepEqual(frameLengths(world), [3, 1, 1, 1]);
  });

  it('drops a bookie that falls too far behind the others, but not for a load that outruns them all', () => {
    const { world, ledger } = simulate('abcd');
    const burst = (count: number) => {
      ledger.append(...Array.from({ length: count }, () => MIB));
      world.run(except('c'));
    };
    burst((LAG_BYTES_MAX >> 20) + 1);
    assert.equal(world.fragments(ledger), '0:abc');
    burst(4);
    assert.match(world.fragments(ledger), /^0:abc \d+:abd$/);
  });

  it('encodes any frame for a data stream, once for all bookies in a turn', () => {
    const sizes = fc.array(fc.oneof(fc.nat(200), fc.nat(40_000), fc.constant(1 << 21)), { maxLength: 4 });
    const property = fc.property(sizes, fc.boolean(), (lengths, recovery) => {
      const encoder = new FrameEncoder(() => undefined);
      const blocks = lengths.map((length, index) => ({ bytes: Buffer.alloc(length, index + 1) }));
      const whole = Buffer.concat(blocks.map(({ bytes }) => bytes));
      const frame = { blocks, sizeBytes: whole.length, recovery };
      const message = encoder.encode(frame);
      const bytes = Buffer.concat(message);
      const blocksAt = 9 + bytes.readUInt32LE(1);
      assert.deepEqual([bytes[0], bytes.readUInt32LE(5)], [0, whole.length]);
      assert(whole.equals(bytes.subarray(blocksAt)));
      assert.equal(Bookie.service.Add.requestDeserialize(bytes.subarray(9, blocksAt)).recovery, recovery);
      assert(encoder.encode({ ...frame, blocks: [...blocks] }) === message);
      assert(encoder.encode({ ...frame, recovery: !recovery }) !== message);
      if (blocks.length > 1) assert(encoder.encode({ ...frame, blocks: blocks.toReversed() }) !== message);
    });
    fc.assert(property, { seed: 1, numRuns: 60 });
  });
});

describe('the pool of bookies', () => {
  it('chooses a bookie that has just failed only when it must', () => {
    const { world, client, ledger } = simulate('abcd');
    const { bookies } = client.environment;
    ledger.append('x');
    world.lose(at('add', 'a'));
    assert.equal(bookies.choose(copies(4)).length, 3);
    world.pass(1000);
    assert.deepEqual([bookies.choose(copies(3)).toSorted(), bookies.choose(copies(4)).length], [['b', 'c', 'd'], 4]);
  });

  it('keeps writing to bookies whose leases have lapsed, but puts no new ledger on them', () => {
    const { world, client, ledger } = simulate();
    for (const name of ['a', 'b', 'c']) client.environment.bookies.unlist(name);
    world.pass(FORGET_AFTER_MS + 1000);
    ledger.append('x');
    world.run();
    assert.deepEqual([textsOf(ledger.confirmed), client.environment.bookies.choose(copies(3))], [['x'], []]);
  });

  it('forgets a bookie that is long gone, and knows it again when it returns', () => {
    const { world, client, ledger } = simulate();
    world.bookie('c').isUp = false;
    client.environment.bookies.unlist('c');
    world.pass(FORGET_AFTER_MS + 1000);
    assert.deepEqual([client.closedConnections, world.watched.size], [['c'], 0]);
    world.bookie('c').isUp = true;
    client.list('c');
    ledger.append('x');
    world.run();
    assert.equal(world.holders(ledger, 0), 'abc');
  });
});
