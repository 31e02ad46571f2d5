import assert from 'node:assert/strict';
import { READ_PATIENCE_MS, SLOW_READ_MS } from '../../lib/ledger/block-read.js';
import { at, except, simulate, textsOf } from './simulation.js';

function written(bookies?: string) {
  const simulation = simulate(bookies);
  simulation.ledger.append('x', 'yy', 'z');
  simulation.world.run();
  return simulation;
}

const found = (...blocks: (Buffer | undefined)[]) => ({
  outcome: 'found' as const,
  blocks: Buffer.concat(blocks.map((block) => block ?? assert.fail())),
});

describe('a ledger read', () => {
  it('starts with the block that contains the entry, and asks one bookie', () => {
    const { world, client, ledger } = written();
    const read = client.read(ledger, 2, 3);
    assert.equal(world.messages.length, 1);
    world.run();
    assert.deepEqual(textsOf(read.value), ['yy', 'z']);
  });

  it("passes over a damaged copy, another ledger's block and a block from elsewhere in the ledger", () => {
    const { world, client, ledger } = written();
    const other = client.create(['a', 'b', 'c']);
    other.append('o');
    world.run();
    const damaged = Buffer.from(ledger.appended[0] ?? []).fill('!', 40);
    for (const wrong of [damaged, other.appended[0], ledger.appended[1]]) {
      for (const good of ['a', 'b', 'c']) {
        for (const name of ['a', 'b', 'c'])
          world.bookie(name).distort = (reply) => (name === good ? reply : found(wrong));
        const read = client.read(ledger, 0, 0);
        world.run();
        assert.deepEqual(textsOf(read.value), ['x']);
      }
    }
  });

  it('stops at a gap in a reply, and at the end of the range', () => {
    const { world, client, ledger } = written();
    const [x, yy, z] = ledger.appended;
    for (const [reply, lastEntry, texts] of [
      [found(x, z), 3, ['x']],
      [found(x, yy, z), 1, ['x', 'yy']],
    ] as const) {
      for (const name of ['a', 'b', 'c']) world.bookie(name).distort = () => reply;
      const read = client.read(ledger, 0, lastEntry);
      world.run();
      assert.deepEqual(textsOf(read.value), texts);
    }
  });

  it("stops at a fragment's end and at the closed end, though a bookie holds more", () => {
    const { world, client, ledger } = written();
    const fragments = [0, 1].map((firstEntry) => ({ firstEntry, ensemble: ['a', 'b', 'c'] }));
    world.put(ledger.ledgerId, { ...world.record(ledger), fragments, state: 'closed', lastEntry: 2 });
    const reads = [client.read(ledger, 0, 3), client.read(ledger, 1, 3)];
    world.run();
    assert.deepEqual(
      reads.map(({ value }) => textsOf(value)),
      [['x'], ['yy']],
    );
  });

  it('turns to another copy when a bookie is slow, and avoids that bookie afterwards', () => {
    const { world, client, ledger } = written();
    const first = client.read(ledger, 0, 0);
    const slow = world.messages[0]?.server ?? assert.fail();
    world.pass(READ_PATIENCE_MS, except(slow));
    const second = client.read(ledger, 3, 3);
    world.run(except(slow));
    assert.deepEqual([textsOf(first.value), textsOf(second.value)], [['x'], ['z']]);
  });

  it('avoids a bookie that answers, but late', () => {
    const { world, client, ledger } = written();
    client.read(ledger, 0, 0);
    const slow = world.messages[0]?.server ?? assert.fail();
    world.pass(SLOW_READ_MS, except(slow));
    world.run();
    client.read(ledger, 3, 3);
    assert.deepEqual(
      world.messages.map(({ server }) => server === slow),
      [false],
    );
  });

  it('says what each bookie answered when none has the entry', () => {
    const { world, client, ledger } = written();
    world.bookie('a').distort = () => ({ outcome: 'unknown', blocks: Buffer.alloc(0) });
    const read = client.read(ledger, 4, 4);
    world.lose(at('read', 'b'));
    world.run();
    assert.equal(read.error?.code, 'unreadable');
    assert.match(read.error.message, /entry 4 of ledger 1 \(b: b is unreachable; c: absent; a: unknown\)/);
  });
});
