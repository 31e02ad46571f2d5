import assert from 'node:assert/strict';
import { BlockCache, TopicCache } from '../../services/broker/log/block-cache.js';
import { LogReader } from '../../services/broker/log/log-reader.js';

const BLOCK_COUNT = 50;

/** A log of one entry a block, and one block a read. */
function readerOf(neededFrom: () => number) {
  const shared = new BlockCache(1 << 30);
  const log = { end: { offset: BLOCK_COUNT, vector: new Map([[1, BLOCK_COUNT]]) } };
  const read = ({ value }: { value: number }) =>
    Promise.resolve([{ firstOffset: value, endOffset: value + 1, bytes: Buffer.alloc(100) }]);
  const reader = new LogReader(log as never, { read } as never, new TopicCache(shared), neededFrom);
  const stream = async (from: number) => {
    for (let offset = from; offset < BLOCK_COUNT; offset++) {
      await reader.fetch(offset);
      reader.readAhead(offset, 'reader');
    }
  };
  return { reader, stream, shared, cached: () => [...shared.history.spans].map(({ firstOffset }) => firstOffset) };
}

describe("a broker's cache of history", () => {
  it('keeps nothing behind a lone reader but what a search has fetched', async () => {
    const { reader, stream, cached } = readerOf(() => Infinity);
    await reader.fetch(3);
    await stream(10);
    assert.deepEqual(cached(), [3, BLOCK_COUNT - 1]);
  });

  it('serves a slower reader from the reads of a faster one', async () => {
    const { stream, shared } = readerOf(() => 0);
    await stream(0);
    await stream(0);
    assert.equal(shared.misses, BLOCK_COUNT);
  });
});
