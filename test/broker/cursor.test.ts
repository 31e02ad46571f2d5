import assert from 'node:assert/strict';
import fc from 'fast-check';
import type { CursorRecord } from '../../proto/generated/geminga/CursorRecord.js';
import { records } from '../../proto/records.js';
import { Cursor, FIRST_EPOCH } from '../../services/broker/cursors/cursor.js';
import { TopicCursors } from '../../services/broker/cursors/topic-cursors.js';
import { TopicState } from '../../services/broker/cursors/topic-state.js';

const [EAST, WEST] = [2 ** 52 + 1, 2 ** 52 + 2];

const change = fc.record({
  epoch: fc.record({ counter: fc.nat(1), region: fc.constantFrom('east', 'west') }),
  start: fc.tuple(fc.nat(5), fc.nat(5)),
  acks: fc.array(fc.tuple(fc.constantFrom(EAST, WEST), fc.integer({ min: 1, max: 20 }), fc.nat(3)), { maxLength: 4 }),
  batches: fc.array(fc.tuple(fc.constantFrom(EAST, WEST), fc.integer({ min: 1, max: 20 }), fc.bigInt(1n, 7n)), {
    maxLength: 6,
  }),
});

function mergeAll(stored: CursorRecord[]): Cursor {
  const decoded = stored.map((record) => records.CursorRecord.deserialize(records.CursorRecord.serialize(record)));
  return (
    decoded.reduce<Cursor | undefined>((cursor, record) => Cursor.merge(cursor, record), undefined) ?? assert.fail()
  );
}

/** For each entry: the bits of a batch of three that are still owed. */
function owedBits(cursor: Cursor): bigint[] {
  return [EAST, WEST].flatMap((origin) =>
    Array.from({ length: 25 }, (_, index) =>
      cursor.isAcked(origin, index + 1) ? 0n : (cursor.pendingInBatch(origin, index + 1) ?? 7n),
    ),
  );
}

describe('a cursor', () => {
  it('takes packed ranges from another region only if they are well formed, and stores nothing of the others', () => {
    const log = { noteChange: () => undefined, save: () => Promise.resolve(), release: () => undefined };
    const cursors = new TopicCursors(new TopicState(EAST), log, 'east', () => undefined);
    const [blank = assert.fail()] = new Cursor('s', FIRST_EPOCH, new Map()).toRecords();
    const merge = (start: number, bytes: number[]) => {
      cursors.mergeFromPeer({ ...blank, packedAcks: [{ origin: WEST, start, packed: Buffer.from(bytes) }] });
    };
    const endless = [1, ...Array<number>(200).fill(254), 1];
    const long = [0, ...Array<number>(1 << 20).fill(2)];
    for (const bytes of [[0], [0, 0], [0, 1], [0, 2, 0], [1], [1, 0], [1, 3, 0, 2], endless, long]) {
      assert.throws(merge.bind(undefined, 9, bytes), /the acks of s are malformed/);
    }
    assert.deepEqual([cursors.all(), cursors.takeChanges()], [[], []]);
    merge(9, [0, 0b1010]);
    merge(20, [1, 5, 3, 2]);
    assert.deepEqual(
      cursors
        .get('s')
        ?.rangesAfterHoles(9)
        .listed.map(([, first, end]) => [first, end]),
      [
        [9, 10],
        [11, 12],
        [20, 22],
        [25, 26],
      ],
    );
  });

  it('is the same in every region, whatever the order or repetition of its changes', () => {
    const property = fc.property(fc.array(change, { minLength: 1, maxLength: 8 }), fc.nat(), (changes, turn) => {
      const stored = changes.flatMap(({ epoch, start, acks, batches }) => {
        const cursor = new Cursor('s', epoch, new Map([EAST, WEST].map((origin, at) => [origin, start[at] ?? 0])));
        for (const [origin, first, count] of acks) cursor.ack(origin, first, first + count);
        for (const [origin, sequence, bits] of batches) cursor.ackInBatch(origin, sequence, bits);
        return cursor.toRecords();
      });
      const rank = ({ epoch }: (typeof changes)[number]) => `${epoch.counter} ${epoch.region}`;
      const winners = changes.filter((one) => changes.every((other) => rank(one) >= rank(other)));
      const expected = [EAST, WEST].flatMap((origin, at) =>
        Array.from({ length: 25 }, (_, index) => {
          const sequence = index + 1;
          if (winners.every(({ start }) => sequence <= (start[at] ?? 0))) return 0n;
          const acks = winners.flatMap((one) => one.acks);
          if (acks.some(([of, first, count]) => of === origin && sequence >= first && sequence < first + count))
            return 0n;
          const parts = winners
            .flatMap((one) => one.batches)
            .filter(([of, which]) => of === origin && which === sequence);
          return parts.reduce((bits, [, , pending]) => bits & pending, 7n);
        }),
      );
      const cut = turn % stored.length;
      const shuffled = mergeAll([...stored.slice(cut).reverse(), ...stored.slice(0, cut), ...stored.slice(cut)]);
      assert.deepEqual(owedBits(mergeAll(stored)), expected);
      assert.deepEqual(owedBits(mergeAll(shuffled.toRecords())), expected);
      assert.equal(
        shuffled.backlog(new Map([EAST, WEST].map((origin) => [origin, 25]))),
        expected.filter(Boolean).length,
      );
    });
    fc.assert(property, { seed: 2, numRuns: 300 });
  });

  it('keeps every one of a million holes, in small records that each fit a block', () => {
    const cursor = new Cursor('s', FIRST_EPOCH, new Map());
    for (let sequence = 2; sequence <= 2_000_000; sequence += 2) cursor.ack(EAST, sequence, sequence + 1);
    const stored = cursor.toRecords();
    assert(stored.length > 1);
    assert(Buffer.concat(stored.map((record) => records.CursorRecord.serialize(record))).length < 400_000);
    for (const merged of [mergeAll(stored), mergeAll(stored.reverse())]) {
      let next = 2;
      for (const [, first, end] of merged.rangesAfterHoles(Infinity).listed)
        if (first === next && end === next + 1) next += 2;
      assert.equal(next, 2_000_002);
      assert.deepEqual(merged.rangesAfterHoles(1), { count: 1_000_000, listed: [[EAST, 2, 3]] });
      assert.equal(merged.backlog(new Map([[EAST, 2_000_000]])), 1_000_000);
    }
  });

  it('forgets the batch bits and the counts of entries whose acks arrive packed', () => {
    const [here, there] = [new Cursor('s', FIRST_EPOCH, new Map()), new Cursor('s', FIRST_EPOCH, new Map())];
    here.ackInBatch(EAST, 10, 5n);
    here.noteRedeliveries(EAST, 12, 3);
    for (let sequence = 2; sequence <= 400; sequence += 2) there.ack(EAST, sequence, sequence + 1);
    for (const record of there.toRecords()) here.absorb(record);
    assert.deepEqual(here.toRecords(), there.toRecords());
  });
});
