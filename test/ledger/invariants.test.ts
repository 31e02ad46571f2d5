import assert from 'node:assert/strict';
import fc from 'fast-check';
import { blockFirstEntry, blockLastEntry, blockLedgerBytes } from '../../lib/ledger/block.js';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import { World, type Client, type Message, type Pending, type Writing } from './simulation.js';

const BOOKIES = ['a', 'b', 'c', 'd', 'e'];
const STEPS = 400;

const scenarios = fc.record({
  quorums: fc.constantFrom([3, 2], [3, 2], [3, 2], [2, 2], [3, 3], [3, 1], [4, 2], [5, 3]),
  spareCount: fc.nat(2),
  startsShort: fc.boolean(),
  firstRecoveryAt: fc.integer({ min: 0, max: STEPS }),
  dice: fc.infiniteStream(fc.noBias(fc.nat(9999))),
});

/** Order and one content for each entry are checked as they happen, by the listener and by the bookies. */
function checkInvariants(world: World, ledger: Writing, recoveries: readonly Pending<LedgerRecord>[]): void {
  const record = world.record(ledger);
  let kept = ledger.confirmed;
  if (record.state === 'closed') {
    kept = ledger.appended.filter((block) => blockFirstEntry(block) <= record.lastEntry);
    const last = kept.at(-1);
    assert(kept.length >= ledger.confirmed.length, 'the closed end covers every confirmed block');
    assert.deepEqual(
      [record.lastEntry, record.sizeBytes],
      last ? [blockLastEntry(last), blockLedgerBytes(last)] : [-1, 0],
    );
  }
  for (const block of kept) {
    const entry = blockFirstEntry(block);
    const ensemble = record.fragments.findLast(({ firstEntry }) => firstEntry <= entry)?.ensemble ?? [];
    const copies = new Set(
      ensemble.filter((name) => world.bookie(name).blockAt(ledger.ledgerId, entry)?.equals(block)),
    );
    assert(copies.size >= record.ackQuorum, `entry ${entry} is on an ack quorum of its fragment`);
  }
  for (const value of [...recoveries.map((recovery) => recovery.value), ledger.closed?.value]) {
    if (value) assert.deepEqual(value, record, 'everyone reports the one closed record');
  }
}

describe('a writer and rival recoverers, under lost and reordered messages and crashes', () => {
  it('keep every confirmed block on an ack quorum, and agree on an end that covers them all', () => {
    const seen = { confirmed: 0, changed: 0, fenced: 0, keptUnconfirmed: 0, droppedUnconfirmed: 0, closedByWriter: 0 };
    const property = fc.property(scenarios, ({ quorums, spareCount, startsShort, firstRecoveryAt, dice }) => {
      const [writeQuorum, ackQuorum] = quorums;
      const roll = (sides: number) => (dice.next().value as number) % sides;
      const pick = <Item>(items: readonly Item[]) => items[roll(Math.max(1, items.length))];
      const names = BOOKIES.slice(0, writeQuorum + spareCount);
      const world = new World(names);
      const ensemble = names.slice(0, startsShort ? ackQuorum : writeQuorum);
      const owner = world.client(ensemble);
      const rivals = [world.client(), world.client()];
      const ledger = owner.create(ensemble, writeQuorum, ackQuorum);
      const recoveries: Pending<LedgerRecord>[] = [];
      let isClosing = false;
      // Long delays on a few paths reach orderings that uniform choice seldom does.
      let delayed: { client: Client | undefined; server: string | undefined }[] = [];
      const flows = (message: Message) =>
        !delayed.some(({ client, server }) => message.client === client && message.server === server);

      const act = (chance: number, step: number) => {
        if (chance < 12) {
          if (!isClosing && !ledger.failure) ledger.append('xyz'.slice(roll(3)));
        } else if (chance < 15) {
          const message = pick(world.deliverable());
          // A request that has timed out may still arrive.
          if (message) (roll(2) === 0 ? world.take(message) : message).fail();
        } else if (chance < 19) {
          world.tick();
        } else if (chance < 21) {
          const bookie = world.bookie(pick(names) ?? '');
          bookie.isUp = roll(3) > 0;
          bookie.blocksPerRead = 1 + roll(3);
        } else if (chance < 22) {
          world.isEtcdUp = roll(4) > 0;
        } else if (chance < 24) {
          owner.list(pick(names) ?? '');
        } else if (chance < 27) {
          const path = { client: pick([owner, owner, ...rivals]), server: pick([...names, 'etcd']) };
          delayed = [path, ...delayed].slice(0, 3);
        } else if (chance < 30 && step >= firstRecoveryAt && recoveries.length < 3) {
          recoveries.push((pick(rivals) ?? owner).recover(ledger));
        } else if (chance === 30 && roll(8) === 0) {
          isClosing = true;
          void ledger.writer.close();
        } else {
          const message = pick(world.deliverable().filter(flows));
          if (message) world.take(message).deliver();
        }
      };
      for (let step = 0; step < STEPS; step++) {
        act(roll(100), step);
        checkInvariants(world, ledger, recoveries);
      }

      world.isEtcdUp = true;
      for (const name of names) world.bookie(name).isUp = true;
      recoveries.push(world.client().recover(ledger));
      world.pass(4000);
      checkInvariants(world, ledger, recoveries);
      for (const { value } of recoveries) assert.equal(value?.state, 'closed', 'every recovery ends once faults cease');

      const { lastEntry, fragments } = world.record(ledger);
      const lastConfirmed = ledger.confirmed.at(-1);
      seen.confirmed += Number(lastConfirmed !== undefined);
      seen.changed += Number(fragments.length > 1);
      seen.fenced += Number(ledger.failure?.code === 'fenced');
      seen.keptUnconfirmed += Number(lastEntry > (lastConfirmed ? blockLastEntry(lastConfirmed) : -1));
      seen.droppedUnconfirmed += Number(lastEntry < ledger.writer.nextEntry - 1);
      seen.closedByWriter += Number(ledger.closed !== undefined);
    });
    fc.assert(property, { seed: 1, numRuns: 400, endOnFailure: true });
    for (const [outcome, runs] of Object.entries(seen)) assert(runs >= 20, `only ${runs} runs reached "${outcome}"`);
  });
});
