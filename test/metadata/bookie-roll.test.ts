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

  it('with no backup, needs one bookie and a quiet spell, which is longer while they are fewer than the copies', () => {
    const running: string[] = [];
    const rows = () => running.map((name) => ({ name, value: { address: `${name}:1` } }));
    const roll = new BookieRoll({ nodes: { rows }, entries: () => [] } as unknown as Roster, [], 2, 3);
    const at = (seconds: number, ...started: string[]) => {
      running.push(...started);
      return roll.call([], seconds * 1000).awaited ?? 'nothing';
    };
    assert.equal(at(100), 'a bookie to start');
    assert.match(at(100, 'a'), /beyond the 1 .* 30 s/);
    assert.match(at(129), /beyond the 1/);
    assert.match(at(129, 'b', 'c'), /beyond the 3 .* 10 s/);
    assert.match(at(138, 'd'), /beyond the 4/);
    assert.match(at(147), /beyond the 4/);
    assert.equal(at(148), 'nothing');
  });

  it('goes on for a bookie that may have the last copy, since another was given up or wiped', () => {
    assert.match(awaited({ a: 'a:1' }, ['c']) ?? '', /^bookie b .* only copies/);
    assert.match(awaited({ a: 'a:1', new: 'c:1' }) ?? '', /^bookie b .* only copies/);
  });
});
