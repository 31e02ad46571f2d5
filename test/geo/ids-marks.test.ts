import assert from 'node:assert/strict';
import fc from 'fast-check';
import { covers, sequenceIn, type Vector } from '../../lib/log/vector.js';
import { EmbeddedStore } from '../../lib/metadata/embedded-store.js';
import { Region } from '../../lib/metadata/region.js';
import { floorAbove, isFloor, stampAt, stampLater, tagOf } from '../../lib/metadata/stamps.js';
import { Marks } from '../../services/broker/failover/marks.js';
import { temporaryFolder } from '../support/folders.js';

type Run = readonly [origin: number, length: number];

const runsArbitrary = fc.array(fc.tuple(fc.integer({ min: 1, max: 3 }), fc.integer({ min: 1, max: 6 })), {
  minLength: 1,
  maxLength: 80,
  size: 'max',
});

/** A log as the origin at each offset, the vector before each offset, and the offsets at which runs end. */
function logOf(runs: readonly Run[]) {
  const origins = runs.flatMap(([origin, length]) => Array<number>(length).fill(origin));
  const vectors: Vector[] = [new Map()];
  for (const origin of origins) {
    const last = vectors.at(-1) ?? assert.fail();
    vectors.push(new Map(last).set(origin, sequenceIn(last, origin) + 1));
  }
  let end = 0;
  const at = (offset: number) => vectors[Math.min(offset, origins.length)] ?? assert.fail();
  return { origins, at, ends: runs.map(([, length]) => (end += length)) };
}

const sizeOf = (vector: Vector) => [...vector.values()].reduce((sum, sequence) => sum + sequence, 0);

describe('marks', () => {
  it('translate every offset exactly once each run has been told, in whatever order', () => {
    const told = runsArbitrary.chain((runs) => {
      const { ends } = logOf(runs);
      return fc.tuple(fc.constant(runs), fc.shuffledSubarray(ends, { minLength: ends.length }));
    });
    fc.assert(
      fc.property(told, ([runs, ends]) => {
        const { origins, at } = logOf(runs);
        const marks = new Marks();
        for (const end of ends) marks.add(at(end));
        origins.forEach((origin, offset) => {
          assert.deepEqual(marks.vectorAt(offset), at(offset));
          assert.deepEqual(marks.entryAt(offset), { origin, sequence: sequenceIn(at(offset + 1), origin) });
        });
      }),
      { seed: 6, numRuns: 60 },
    );
  });

  it('never cover too much or name the wrong entry, whatever is lost, repeated, thinned or stored', () => {
    const offsets = fc.array(fc.nat(300), { maxLength: 100, size: 'max' });
    fc.assert(
      fc.property(runsArbitrary, offsets, fc.integer({ min: 4, max: 40 }), (runs, told, countMax) => {
        const { origins, at } = logOf(runs);
        const heard = new Marks(countMax);
        for (const offset of told) heard.add(at(offset));
        assert(heard.recordsAfter(0).length <= countMax);
        for (const marks of [heard, new Marks().addRecords(heard.thinnedRecords(5))]) {
          assert.equal(marks.endOffset, Math.min(origins.length, Math.max(0, ...told)));
          for (let offset = 0; offset < origins.length + 3; offset++) {
            assert(covers(at(offset), marks.vectorAt(offset)));
            const entry = marks.entryAt(offset);
            if (!entry) continue;
            assert.deepEqual(entry, { origin: origins[offset], sequence: sequenceIn(at(offset + 1), entry.origin) });
            assert.deepEqual(marks.vectorAt(offset), at(offset));
          }
        }
      }),
      { seed: 6, numRuns: 150 },
    );
  });

  it('keep a log with one writer at a time exact in one mark for each turn', () => {
    const marks = new Marks();
    for (let sequence = 1; sequence <= 5000; sequence++) marks.add(new Map([[1, sequence]]));
    for (let sequence = 1; sequence <= 5000; sequence++) marks.add(new Map([[1, 5000]]).set(2, sequence));
    assert.equal(marks.recordsAfter(0).length, 2);
    assert.deepEqual(
      [marks.entryAt(17), marks.entryAt(5017)],
      [
        { origin: 1, sequence: 18 },
        { origin: 2, sequence: 18 },
      ],
    );
  });

  it('repeat nothing near the end of a log with two busy writers, and under a tenth of the way to it elsewhere', () => {
    const { origins, at, ends } = logOf(
      Array.from({ length: 20_000 }, (_, index) => [1 + (index % 2), 1 + (index % 5)]),
    );
    const marks = new Marks();
    for (const end of ends) marks.add(at(end));
    for (let offset = 0; offset < origins.length; offset++) {
      const distance = origins.length - offset;
      assert(offset - sizeOf(marks.vectorAt(offset)) <= (distance < 100 ? 0 : distance / 10), `at ${offset}`);
    }
  });
});

describe('floors', () => {
  it("are the region's least above a stamp", () => {
    fc.assert(
      fc.property(fc.integer({ min: 0, max: 2 ** 52 }), fc.nat(1023), (stamp, tag) => {
        const floor = floorAbove(stamp, tag);
        assert(isFloor(floor) && tagOf(floor) === tag && floor > stamp && floor - stampLater(0, 1) <= stamp);
      }),
      { seed: 6 },
    );
  });

  it("are never a ledger's stamp, and those stay close to the clock though brokers take turns", async () => {
    const store = await EmbeddedStore.open(temporaryFolder());
    const brokers = await Promise.all(Array.from({ length: 8 }, () => Region.open(store, 'east')));
    for (const { stamps } of brokers) assert((await stamps.mint()) < stampAt(Date.now() + 200));
    const burst = await Promise.all(Array.from({ length: 1000 }, () => (brokers[0] ?? assert.fail()).stamps.mint()));
    assert.deepEqual(burst.filter(isFloor), []);
    await store.close();
  });
});
