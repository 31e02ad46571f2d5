import assert from 'node:assert/strict';
import type { Roster } from '../../lib/metadata/roster.js';
import { BookieRoll } from '../../services/broker/restore/bookie-roll.js';

const LONG_AFTER_MS = 60_000;

/** What it waits for in the end, where the backup has bookies a to c, and the ack quorum is two. */
function awaited(running: Record<string, string>, givenUp: string[] = []) {
  const entries = ['a', 'b', 'c'].map((id) => ({ id, address: `${id}:1`, isDraining: false }));
  const roster = {
    nodes: { rows: () => Object.entries(running).map(([name, address]) => ({ name, value: { address } })) },
    entries: () => entries,
    get: (id: string) => entries.find((entry) => entry.id === id),
  };
  const roll = new BookieRoll(roster as unknown as Roster, [], 2);
  roll.call(givenUp, 0);
  return roll.call(givenUp, LONG_AFTER_MS).awaited;
}

describe("a restore's wait for bookies", () => {
  it('ends without fewer than an ack quorum, or once all that are absent are given up', () => {
    assert.equal(awaited({ a: 'a:1', b: 'b:1' }), undefined);
    assert.equal(awaited({ a: 'a:1' }, ['b', 'c']), undefined);
  });

  it('goes on for a bookie that may have the last copy, since another was given up or wiped', () => {
    assert.match(awaited({ a: 'a:1' }, ['c']) ?? '', /^bookie b .* only copies/);
    assert.match(awaited({ a: 'a:1', new: 'c:1' }) ?? '', /^bookie b .* only copies/);
  });
});
