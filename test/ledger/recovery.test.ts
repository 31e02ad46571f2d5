import assert from 'node:assert/strict';
import { RECOVERY_PATIENCE_MS } from '../../lib/ledger/recovery.js';
import { at, except, simulate, World, type Client, type Filter } from './simulation.js';

const of =
  (client: Client, filter: Filter = () => true): Filter =>
  (message) =>
    message.client === client && filter(message);

describe('ledger recovery', () => {
  it('closes an empty ledger at -1', () => {
    const { world, ledger } = simulate();
    const recovery = world.client().recover(ledger);
    world.run();
    assert.deepEqual([recovery.value?.state, recovery.value?.lastEntry, recovery.value?.sizeBytes], ['closed', -1, 0]);
  });

  it('never lets the writer confirm an add that it has ruled out', () => {
    const { world, ledger } = simulate();
    const recovery = world.client().recover(ledger);
    ledger.append('x');
    world.run(at('add', 'b'));
    world.run(at('metadata', 'etcd'));
    world.run(at('fence', 'a', 'b'));
    // Both say "absent", and c never saw the fence request.
    world.run(at('read', 'a', 'c'));
    world.run(at('add', 'c'));
    world.run(at('metadata', 'etcd'));
    assert.equal(recovery.value?.lastEntry, -1);
    assert.deepEqual([ledger.confirmed, ledger.failure?.code], [[], 'fenced']);
  });

  it('keeps a block of which it finds one copy, and writes it back', () => {
    const { world, ledger } = simulate();
    const rival = world.client();
    ledger.append('xyz');
    world.run(at('add', 'a'));
    const recovery = rival.recover(ledger);
    world.run(of(rival));
    assert.deepEqual([recovery.value?.lastEntry, recovery.value?.sizeBytes], [2, 43]);
    assert.equal(world.holders(ledger, 2), 'abc');
  });

  it('reads and writes back a long tail in one round trip each, without waiting for a frozen bookie', () => {
    const { world, ledger } = simulate();
    const rival = world.client();
    ledger.append(...Array.from({ length: 200 }, () => 'x'));
    world.run(at('add', 'a'));
    const recovery = rival.recover(ledger);
    world.run(of(rival, except('c')));
    assert.equal(recovery.value?.lastEntry, 199);
    assert.deepEqual(
      world.bookie('b').frames.map(({ blocks, recovery }) => [blocks.length, recovery]),
      [[200, true]],
    );
    assert.equal(world.messages.filter(at('read', 'c')).length, 2);
  });

  for (const [trouble, distort] of [
    ['does not know', () => ({ outcome: 'unknown' as const, blocks: Buffer.alloc(0) })],
    ['returns damaged bytes', () => ({ outcome: 'found' as const, blocks: Buffer.alloc(41, 7) })],
  ] as const) {
    it(`does not take a bookie that ${trouble} for one that says "absent"`, () => {
      const { world, ledger } = simulate();
      ledger.append('x');
      world.run(except('c'));
      world.lose(at('add', 'c'));
      world.bookie('a').distort = distort;
      world.bookie('b').isUp = false;
      const recovery = world.client().recover(ledger);
      world.pass(5000);
      assert.equal(world.record(ledger).state, 'inRecovery');
      world.bookie('b').isUp = true;
      world.pass(1000);
      assert.equal(recovery.value?.lastEntry, 0);
    });
  }

  it("takes a block from a bookie's later life, but never its word that one is absent", () => {
    const world = new World(['a', 'a.1', 'b', 'c']);
    const ledger = world.client(['a', 'b', 'c']).create(['a', 'b', 'c']);
    ledger.append('x');
    world.run(except('c'));
    world.lose(at('add', 'c'));
    world.bookie('a').isUp = world.bookie('b').isUp = false;
    const recovery = world.client(['a.1', 'b', 'c']).recover(ledger);
    world.pass(5000);
    assert.equal(world.record(ledger).state, 'inRecovery');
    world.bookie('a.1').add({ blocks: ledger.confirmed.map((bytes) => ({ bytes })), sizeBytes: 0, recovery: true });
    world.pass(1000);
    assert.deepEqual([world.holders(ledger, 0), recovery.value], ['aa.1bc', undefined]);
    world.bookie('b').isUp = true;
    world.pass(1000);
    assert.equal(recovery.value?.lastEntry, 0);
  });

  it('never closes when the write-back fails', () => {
    const { world, ledger } = simulate();
    const rival = world.client();
    ledger.append('x');
    world.run();
    const recovery = rival.recover(ledger);
    world.pass(RECOVERY_PATIENCE_MS, (message) => !at('add', 'b', 'c')(message));
    assert.equal(recovery.error?.code, 'unreadable');
    assert.match(recovery.error.message, /write entry 0 back to 2 bookies/);
    world.pass(5000);
    assert.equal(world.record(ledger).state, 'inRecovery');
  });

  it("publishes a write-back's new bookies only with the close, and reads on from the old ones", () => {
    const { world, ledger } = simulate('abcde');
    const rival = world.client();
    ledger.append('x', 'y');
    world.run(at('add', 'a'));
    world.bookie('a').blocksPerRead = 1;
    const recovery = rival.recover(ledger);
    world.run(of(rival, (message) => message.kind !== 'add'));
    world.lose(of(rival, at('add', 'b', 'c')));
    world.run(of(rival, (message) => message.kind === 'add'));
    assert.deepEqual([world.holders(ledger, 0), world.fragments(ledger)], ['ade', '0:abc']);
    assert.deepEqual(
      world.messages.filter(({ kind }) => kind === 'read').map(({ server }) => server),
      ['a', 'b', 'c'],
    );
    world.run(of(rival));
    assert.deepEqual([recovery.value?.lastEntry, world.fragments(ledger)], [1, '0:ade']);
  });

  it('starts no lower than the last fragment, and takes the size from the block before it', () => {
    const { world, ledger } = simulate('abcde');
    ledger.append('x', 'yz');
    world.run();
    ledger.append('lost');
    world.lose(at('add', 'b', 'c'));
    world.run(at('metadata', 'etcd'));
    assert.equal(world.fragments(ledger), '0:abc 3:ade');
    const rival = world.client();
    const recovery = rival.recover(ledger);
    world.run(of(rival, except('a')));
    assert.deepEqual([recovery.value?.lastEntry, recovery.value?.sizeBytes], [2, 83]);
  });

  it('needs one answer from an ensemble of two, and writes back to a bookie outside it', () => {
    const world = new World(['a', 'b', 'c']);
    const ledger = world.client(['a', 'b']).create(['a', 'b']);
    ledger.append('x');
    world.run();
    const recovery = world.client().recover(ledger);
    world.run(except('b'));
    assert.deepEqual([recovery.value?.lastEntry, world.fragments(ledger)], [0, '0:abc']);
  });

  it('adopts the end of a rival that closed first, though it found a later one', () => {
    const { world, ledger } = simulate();
    const [loser, winner] = [world.client(), world.client()];
    ledger.append('x');
    world.run(at('add', 'a'));
    const [lost, won] = [loser.recover(ledger), winner.recover(ledger)];
    world.run((message) => message.kind === 'metadata' || message.kind === 'fence');
    world.run(of(winner, at('read', 'b', 'c')));
    world.run(of(loser, except('etcd')));
    assert.equal(world.holders(ledger, 0), 'abc');
    world.run(of(winner));
    world.run();
    assert.deepEqual([won.value?.lastEntry, lost.value?.lastEntry], [-1, -1]);
  });

  it('stops waiting for bookies once a rival has closed the ledger', () => {
    const { world, ledger } = simulate();
    const cutOff = world.client(['a']).recover(ledger);
    world.pass(1000);
    world.client().recover(ledger);
    world.pass(1000);
    assert.equal(cutOff.value?.state, 'closed');
  });

  it('names the bookies that did not answer', () => {
    const { world, ledger } = simulate();
    world.bookie('b').isUp = false;
    const recovery = world.client(['a', 'b']).recover(ledger);
    world.pass(RECOVERY_PATIENCE_MS);
    assert.match(recovery.error?.message ?? '', /could not fence 2 bookies in 30 s \(c: not listed; b: b is unreach/);
  });
});
