import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import { ANYWHERE, chooseSites, type Placement, type Site } from '../../lib/ledger/placement.js';

const site = (id: string, facts: Partial<Site> = {}): Site => ({
  ...{ id, zone: '', rack: '', group: 'default', freeBytes: 1e9, isDraining: false },
  ...facts,
});

describe('placement', () => {
  let draws = 0;
  function choose(all: Site[], policy: Partial<Placement> = {}, candidates = all) {
    const placement = { ...ANYWHERE, writeQuorum: 3, ackQuorum: 2, ...policy };
    const draw = () => hash('sha1', String(draws++), 'buffer').readUInt32LE() / 2 ** 32;
    const choice = { placement, all, candidates, kept: [], count: placement.writeQuorum, handicap: () => 0, draw };
    return chooseSites(choice)
      .map(({ id }) => id)
      .sort();
  }
  const many = (pick: () => string[]) => Array.from({ length: 2000 }, pick);
  const shareOf = (id: string, ensembles: string[][]) => ensembles.filter((ids) => ids.includes(id)).length / 2000;

  it('spreads each ensemble over zones, and ensembles evenly over bookies', () => {
    const all = ['a1', 'a2', 'b1', 'b2', 'c1', 'c2'].map((id) => site(id, { zone: id.charAt(0) }));
    const ensembles = many(() => choose(all));
    for (const ids of ensembles) assert.equal(ids.map((id) => id.charAt(0)).join(''), 'abc');
    for (const { id } of all) assert.ok(Math.abs(shareOf(id, ensembles) - 0.5) < 0.05);
  });

  it('spreads over racks where the zones are too few', () => {
    const all = ['ax1', 'ax2', 'ax3', 'ay1', 'bx1'].map((id) => site(id, { zone: id.charAt(0), rack: id.charAt(1) }));
    for (const ids of many(() => choose(all))) assert.match(ids.join(), /^ax\d,ay1,bx1$/);
  });

  it('weighs bookies by their free space, but does not swamp an empty one', () => {
    const sized = (...sizes: number[]) => sizes.map((freeBytes, index) => site(`b${index}`, { freeBytes }));
    const pick = (all: Site[]) => many(() => choose(all, { writeQuorum: 1, ackQuorum: 1 }));
    assert.ok(Math.abs(shareOf('b2', pick(sized(1e9, 1e9, 2e9))) - 2 / 4) < 0.05);
    assert.ok(Math.abs(shareOf('b2', pick(sized(1e9, 1e9, 1e12))) - 3 / 5) < 0.05);
  });

  describe('with groups', () => {
    const inGroup = (group: string, count: number) =>
      Array.from({ length: count }, (_, index) => site(`${group}${index}`, { group }));
    const all = [...inGroup('default', 3), ...inGroup('gold', 2), ...inGroup('silver', 1)];

    it('keeps a pinned ledger to its group, and then to the fallback', () => {
      assert.deepEqual(choose(all, { groups: ['gold'] }), ['gold0', 'gold1']);
      assert.deepEqual(choose(all, { groups: ['gold'], fallbackGroups: ['silver'] }), ['gold0', 'gold1', 'silver0']);
      assert.deepEqual(choose(all, { groups: ['bronze'] }), []);
    });

    it("keeps other topics off a group's bookies even when theirs are down, but not cursors", () => {
      assert.deepEqual(choose(all), ['default0', 'default1', 'default2']);
      assert.deepEqual(choose(all, {}, all.slice(2, 5)), ['default2']);
      assert.deepEqual(choose(all, { mayUseReserve: true }, all.slice(2, 5)), ['default2', 'gold0', 'gold1']);
    });

    it('uses any group in a region that has no default one', () => {
      assert.deepEqual(choose(all.slice(3)), ['gold0', 'gold1', 'silver0']);
    });
  });

  it('puts nothing on a bookie that is draining', () => {
    assert.deepEqual(choose([site('a'), site('b'), site('c', { isDraining: true })]), ['a', 'b']);
  });
});
