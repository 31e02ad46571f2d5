import assert from 'node:assert/strict';
import fc from 'fast-check';
import { decodePayload, encodePayload, metadataEnd, METADATA_AT, withChecksum } from '../../lib/wire/payload.js';
import { batchOf, pairsOf, singleOf, type Pair } from './batches.js';
import { MemoryTopic, type Delivery } from './memory-topic.js';

const SEEDED = { seed: 20_261_231, numRuns: 150 };

const pairsIn = (deliveries: Delivery[]) =>
  deliveries.flatMap(({ payload }) => pairsOf(payload).filter((pair) => !!pair));
const offsetsIn = (deliveries: Delivery[]) => deliveries.map(({ offset }) => offset);

function applyTo(table: Map<string, string>, pairs: readonly Pair[]) {
  for (const [key, value] of pairs) {
    if (key !== undefined && value === '') table.delete(key);
    else if (key !== undefined) table.set(key, value);
  }
  return table;
}

/** The model: each key's last values since its last tombstone, in the order in which they were sent. */
function survivorsOf(sent: readonly Pair[], versions: number) {
  return sent.filter(([key, value], index) => {
    const later = sent.slice(index + 1).filter(([other]) => other === key);
    return key !== undefined && value !== '' && later.length < versions && later.every(([, next]) => next !== '');
  });
}

const change = fc.record({
  key: fc.constantFrom('a', 'b', 'c', 'd', 'é', undefined),
  isTombstone: fc.constantFrom(false, false, true),
});
const send = fc.record({
  changes: fc.array(change, { minLength: 1, maxLength: 4 }),
  form: fc.constantFrom('singles', 'none', 'zlib' as const),
  // Large values make views of several pages.
  valueBytes: fc.constantFrom(1, 1, 1, 200, 100_000),
});
type Send = typeof send extends fc.Arbitrary<infer Value> ? Value : never;

function encode({ changes, form, valueBytes }: Send, name: string | number) {
  const pairs = changes.map(({ key, isTombstone }, index): Pair => {
    return [key, isTombstone ? '' : `${name}.${index}`.padEnd(valueBytes)];
  });
  return {
    pairs,
    payloads: form === 'singles' ? pairs.map((pair) => singleOf(pair)) : [batchOf(pairs, { compression: form })],
  };
}

const tableBytesMax = fc.constantFrom(1, 400, Infinity);

describe('a compacted view', () => {
  it("holds each key's last values under their own ids, however the runs fall and however few keys fit in memory", async () => {
    const rounds = fc.array(fc.tuple(fc.array(send, { minLength: 1, maxLength: 6 }), tableBytesMax, fc.boolean()), {
      minLength: 1,
      maxLength: 4,
    });
    const property = fc.asyncProperty(rounds, fc.integer({ min: 1, max: 4 }), async (all, versions) => {
      const topic = new MemoryTopic();
      const sent: Pair[] = [];
      for (const [sends, tableBytesMax, lowersPolicy] of all) {
        for (const one of sends) {
          const { pairs, payloads } = encode(one, sent.length);
          sent.push(...pairs);
          topic.append(payloads);
        }
        if (lowersPolicy) versions = Math.max(1, versions - 1);
        await topic.compact({ versions, tableBytesMax });

        const { view, read } = topic.reader();
        const deliveries = await read();
        assert.deepEqual(pairsIn(deliveries), survivorsOf(sent, versions));
        for (const { stamp, offset, origin, sequence, payload } of deliveries) {
          const block = topic.blockAt(offset);
          assert.deepEqual([stamp, origin, sequence], [block.stamp, block.origin, block.sequenceAt(offset)]);
          assert(pairsOf(payload).some(Boolean));
        }
        const last = deliveries.at(-1);
        const isBatch = last && decodePayload(last.payload).metadata.batchSize > 0;
        const batchSize = isBatch ? pairsOf(last.payload).findLastIndex(Boolean) + 1 : 0;
        assert.deepEqual(await view.lastId(), last && { stamp: last.stamp, offset: last.offset, batchSize });
      }
    });
    await fc.assert(property, SEEDED);
  });

  it('leads a reader to the right table, and to the last id that it was told, wherever it is when views change', async () => {
    const event = fc.oneof(send, fc.constantFrom('compact', 'reconnect'), fc.nat(3));
    const property = fc.asyncProperty(
      fc.array(event, { maxLength: 30, size: 'max' }),
      fc.nat(10),
      async (events, startsAt) => {
        const topic = new MemoryTopic();
        const [expected, table] = [new Map<string, string>(), new Map<string, string>()];
        let reader: ReturnType<MemoryTopic['reader']> | undefined;
        let [lastOffset, toldOffset] = [-1, -1];
        const read = async (count: number) => {
          reader ??= topic.reader();
          if (topic.endOffset > reader.view.endOffset) toldOffset = topic.endOffset - 1;
          const deliveries = await reader.read(count);
          applyTo(table, pairsIn(deliveries));
          lastOffset = deliveries.at(-1)?.offset ?? lastOffset;
        };
        for (const [index, next] of events.entries()) {
          if (typeof next === 'object') {
            const { pairs, payloads } = encode(next, index);
            applyTo(expected, pairs);
            topic.append(payloads);
          } else if (next === 'compact') await topic.compact();
          else if (next === 'reconnect') reader &&= topic.reader(false, lastOffset + 1);
          else if (index >= startsAt) await read(next);
        }
        await read(Infinity);
        assert.deepEqual(table, expected);
        assert(lastOffset >= toldOffset);
      },
    );
    await fc.assert(property, SEEDED);
  });

  it("ends on the same winner in every region, in whatever order the regions' entries came and were compacted", async () => {
    const ofOrigin = fc.array(fc.tuple(send, fc.integer({ min: 1, max: 6 })), { maxLength: 5 });
    const order = fc.array(fc.tuple(fc.nat(2), fc.boolean()), { minLength: 15, maxLength: 15 });
    const property = fc.asyncProperty(
      fc.tuple(ofOrigin, ofOrigin, ofOrigin),
      order,
      fc.integer({ min: 1, max: 3 }),
      async (origins, turns, versions) => {
        // Clocks may step back.
        const queues = origins.map((sends, index) =>
          sends.map(([one, timeMs], at) => {
            const rankMs = Math.max(...sends.slice(0, at + 1).map(([, earlier]) => earlier));
            return { ...encode({ ...one, valueBytes: 1 }, `${index}/${at}`), origin: index + 1, timeMs, rankMs };
          }),
        );
        const ranked = queues.flat().sort((one, other) => one.rankMs - other.rankMs || one.origin - other.origin);
        const topic = new MemoryTopic();
        for (const [index, compacts] of turns) {
          const next = queues[index]?.shift() ?? queues.find(({ length }) => length > 0)?.shift();
          if (next) topic.append(next.payloads, next.origin, next.timeMs);
          if (next && compacts) await topic.compact({ versions });
        }
        await topic.compact({ versions });
        assert.deepEqual(
          applyTo(new Map(), pairsIn(await topic.reader().read())),
          applyTo(
            new Map(),
            ranked.flatMap(({ pairs }) => pairs),
          ),
        );
        // A reader that was told the log's last id gets a message under it, even if that write has lost.
        const deliveries = await topic.reader(false).read();
        const last = deliveries.at(-1);
        assert.equal(last?.offset ?? -1, topic.endOffset - 1);
        assert(!last || pairsOf(last.payload).at(-1));
        assert.deepEqual(
          applyTo(new Map(), pairsIn(deliveries)),
          applyTo(new Map(), pairsIn(await topic.reader().read())),
        );
      },
    );
    await fc.assert(property, SEEDED);
  });

  it('takes a step for each tableful of keys', async () => {
    const topic = new MemoryTopic();
    topic.append(Array.from({ length: 1000 }, (_, index) => singleOf([`key-${index}`, 'v'])));
    await topic.compact({ tableBytesMax: 20_000 });
    assert.equal(topic.steps, 9);
    assert.equal((await topic.reader().read()).length, 1000);
  });

  it('tells apart long keys that differ only at their ends', async () => {
    const topic = new MemoryTopic();
    topic.append([batchOf(['a', 'b', 'a'].map((end, index) => [end.padStart(20_000), String(index)]))]);
    await topic.compact();
    assert.deepEqual(
      pairsIn(await topic.reader().read()).map(([, value]) => value),
      ['1', '2'],
    );
  });

  it('has a reader unpack no more than one large batch for a page', async () => {
    const topic = new MemoryTopic();
    const large = ' '.repeat(1 << 20);
    topic.append(
      ['a', 'b', 'c'].map((key) =>
        batchOf(
          [
            [key, large],
            [`gone-${key}`, ''],
          ],
          { compression: 'zlib' },
        ),
      ),
    );
    await topic.compact();
    assert.equal((await topic.view?.page(1, false))?.blocks.length, 1);
  });

  it('charges the cache for all of a page that shows only a part of itself', async () => {
    const topic = new MemoryTopic();
    topic.append([
      singleOf(['a', '1']),
      ...Array.from({ length: 100 }, (_, index) => singleOf([`${index}`.padEnd(1000), ''])),
    ]);
    await topic.compact();
    assert.equal((await topic.reader().read()).length, 1);
    assert((topic.view?.cache.calculatedSize ?? 0) > 100_000);
  });

  it('serves a read that was under way when it was replaced', async () => {
    const topic = new MemoryTopic();
    topic.append([singleOf(['a', '1'])]);
    await topic.compact();
    const old = topic.view;
    topic.append([singleOf(['a', '2'])]);
    await topic.compact();
    const renewed = topic.view;
    renewed?.cache.clear();
    topic.view = old;
    const reading = topic.reader().read();
    topic.view = renewed;
    assert.deepEqual(pairsIn(await reading), [['a', '2']]);
  });

  it('forgets a tombstone when it may, unless an entry that it cannot open comes before', async () => {
    const topic = new MemoryTopic();
    const encrypted = batchOf([['b', 'secret']], { encryptionKeys: [Buffer.from('k')], partitionKey: 'b' });
    const garbled = encodePayload(
      { producerName: 'p', sequenceId: 0, publishTime: 1, batchSize: 3, compression: 'zstd', uncompressedSize: 9 },
      Buffer.from('nonsense'),
    );
    topic.append([
      singleOf(['a', '1']),
      singleOf(['a', '']),
      encrypted,
      garbled,
      singleOf(['b', '']),
      singleOf(['c', '1']),
    ]);
    await topic.compact({ mayForget: () => true });
    for (const isFresh of [true, false]) {
      const deliveries = await topic.reader(isFresh).read();
      assert.deepEqual(offsetsIn(deliveries), [2, 3, 4, 5]);
      assert.deepEqual([deliveries[0]?.payload, deliveries[1]?.payload], [encrypted, garbled]);
    }
  });

  it('takes an empty value for a tombstone when it is compressed or encrypted too', async () => {
    const topic = new MemoryTopic();
    const sealed = { encryptionKeys: [Buffer.from('k')] };
    topic.append([
      ...['a', 'b', 'c'].map((key) => singleOf([key, '1'])),
      singleOf(['a', 'frame'], { compression: 'zstd', uncompressedSize: 0 }),
      singleOf(['b', 'tag'], { ...sealed, uncompressedSize: 0 }),
      singleOf(['c', 'cipher'], sealed),
    ]);
    await topic.compact();
    assert.deepEqual(offsetsIn(await topic.reader().read()), [5]);
  });

  it('keeps the size of a batch, and metadata that it does not know', async () => {
    const topic = new MemoryTopic();
    const batch = batchOf(
      [
        ['a', 'old'],
        ['b', 'kept'],
        ['a', 'new'],
      ],
      { compression: 'zlib' },
    );
    const unknown = Buffer.from([0xfa, 0x07, 2, 4, 2]);
    const size = Buffer.alloc(4);
    size.writeUInt32BE(metadataEnd(batch) - METADATA_AT + unknown.length);
    topic.append([withChecksum(size, unknown, batch.subarray(METADATA_AT))]);
    await topic.compact();
    const [{ payload } = assert.fail()] = await topic.reader().read();
    assert.deepEqual(pairsOf(payload), [undefined, ['b', 'kept'], ['a', 'new']]);
    assert(payload.includes(unknown));
  });

  describe('with chunked messages', () => {
    const chunk = (key: string, chunkUuid: string, chunkIndex: number) =>
      singleOf([key, 'part'], { chunkUuid, chunkIndex, chunkCount: 2 });

    it('keeps or drops all the chunks of each, also where an id is used again or a run falls in between', async () => {
      const topic = new MemoryTopic();
      topic.append([
        chunk('a', 'x', 0),
        chunk('b', 'y', 0),
        chunk('a', 'x', 1),
        chunk('b', 'y', 1),
        chunk('a', 'x', 0),
      ]);
      await topic.compact();
      const { view, read } = topic.reader();
      assert.deepEqual(offsetsIn(await read()), [0, 1, 2, 3, 4]);
      assert.equal((await view.lastId())?.offset, 3);
      topic.append([chunk('a', 'x', 1), singleOf(['b', 'small'])]);
      await topic.compact();
      assert.deepEqual(offsetsIn(await topic.reader().read()), [4, 5, 6]);
    });

    it('leads a reader to the last id that it was told, when that message is removed or only a chunk follows', async () => {
      const topic = new MemoryTopic();
      topic.append([singleOf(['a', 'winner'])], 1, 2);
      topic.append([chunk('a', 'x', 0), chunk('a', 'x', 1), chunk('b', 'y', 0)], 2, 1);
      for (let run = 0; run < 2; run++) {
        await topic.compact();
        const deliveries = await topic.reader(false).read();
        assert.deepEqual(offsetsIn(deliveries), [0, 2, 3]);
        assert.deepEqual(pairsIn(deliveries.slice(0, 2)), [
          ['a', 'winner'],
          [undefined, ''],
        ]);
      }
    });

    it('lets no stray last chunk replace a whole message', async () => {
      const topic = new MemoryTopic();
      topic.append([chunk('a', 'x', 0), chunk('a', 'x', 1), chunk('a', 'x', 1), chunk('a', 'z', 1)]);
      await topic.compact();
      assert.deepEqual(offsetsIn(await topic.reader().read()), [0, 1]);
    });
  });
});
