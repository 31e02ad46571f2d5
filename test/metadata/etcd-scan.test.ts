import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import type { IKeyValue } from 'etcd3';
import fc from 'fast-check';
import { pino } from 'pino';
import { scanRanges, type ReadRange } from '../../lib/metadata/etcd-scan.js';
import { EtcdStore } from '../../lib/metadata/etcd-store.js';
import { PAGE_KEYS, scanPages, type Page } from '../../lib/metadata/store.js';
import { startEtcd } from '../support/etcd.js';
import { numbered } from '../support/messages.js';

/** etcd's index, with a count of its work. A key is a string of one character to a byte. */
class Index {
  reads = 0;
  walked = 0;
  readonly keys: string[];

  constructor(keys: string[]) {
    this.keys = [...new Set(keys)].sort();
  }

  placeOf(key: string) {
    let [low, high] = [0, this.keys.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.keys[middle] ?? '') < key) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  toggle(key: string) {
    const place = this.placeOf(key);
    if (this.keys[place] === key) this.keys.splice(place, 1);
    else this.keys.splice(place, 0, key);
  }

  readonly read: ReadRange = ({ key, range_end, limit }) => {
    const [from, end] = [key.toString('latin1'), range_end.toString('latin1')];
    assert(end === '\0' || from < end, 'the range is backwards');
    const start = this.placeOf(from);
    const count = (end === '\0' ? this.keys.length : this.placeOf(end)) - start;
    this.walked += count;
    const found = this.keys.slice(start, start + Math.min(count, limit));
    const pairs = found.map((one) => ({ key: Buffer.from(one, 'latin1') }) as IKeyValue);
    return Promise.resolve({ pairs, count, revision: ++this.reads });
  };
}

async function scan(read: ReadRange, prefix: string, from: string, limit: number) {
  const keys: string[] = [];
  for await (const { pairs } of scanRanges(read, prefix, from, limit)) {
    keys.push(...pairs.map(({ key }) => key.toString('latin1')));
  }
  return keys;
}

describe('a scan of etcd', () => {
  const textOf = (...bytes: string[]) => fc.string({ unit: fc.constantFrom(...bytes), maxLength: 5 });
  const key = fc
    .tuple(fc.constantFrom('p/', 'p/', 'p/long-stem-', 'p', 'p0', 'o'), textOf('\0', 'a', 'b', 'c', '\xfe', '\xff'))
    .map((parts) => parts.join(''));

  it('gives each key that stays exactly once, in order, and none from outside, while others come and go', async () => {
    let narrowReads = 0;
    await fc.assert(
      fc.asyncProperty(
        fc.array(key, { maxLength: 300, size: 'max' }),
        fc.array(key, { maxLength: 60, size: 'max' }),
        fc.constantFrom('p/', ''),
        fc.oneof(fc.constant(''), textOf('\0', 'a', 'b', 'p', '/')),
        fc.integer({ min: 1, max: 6 }),
        async (keys, changes, prefix, start, limit) => {
          const index = new Index(keys);
          const from = prefix + start;
          const isWanted = (one: string) => one.startsWith(prefix) && one >= from;
          const stays = (one: string) => !changes.includes(one);
          const expected = index.keys.filter(isWanted).filter(stays);
          const read: ReadRange = (range) => {
            const change = changes[index.reads];
            if (change) index.toggle(change);
            if (range.range_end.length > 2) narrowReads++;
            return index.read(range);
          };
          const found = await scan(read, prefix, from, limit);
          assert.deepEqual(found.filter(stays), expected);
          assert.deepEqual(found, [...new Set(found)].filter(isWanted).sort());
        },
      ),
      { seed: 1, numRuns: 300 },
    );
    assert(narrowReads > 1000);
  });

  const hashOf = (index: number) => createHash('md5').update(String(index)).digest('hex');
  for (const [shape, nameOf] of Object.entries<(index: number) => string>({
    counted: (index) => `public/default/topic-${index}`,
    padded: (index) => String(1e15 + index * 4099).padStart(20, '0'),
    random: hashOf,
    clustered: (index) => `${hashOf(index % 400).slice(0, 6)}/shop/orders-${index}`,
  })) {
    it(`walks far less than pages that run to the end would, over ${shape} names`, async () => {
      const [keyCount, limit] = [50_000, 50];
      const pages = keyCount / limit;
      const index = new Index(Array.from({ length: keyCount }, (_, at) => `p/${nameOf(at)}`));
      assert.deepEqual(await scan(index.read, 'p/', 'p/', limit), index.keys);
      assert(index.walked < (keyCount * pages) / 2 / 10, `it walked ${index.walked} keys`);
      assert(index.reads < 12 * pages, `it took ${index.reads} reads`);
    });
  }

  it('holds etcd up only with its first read, over numbers that carry', async () => {
    const index = new Index(Array.from({ length: 50_000 }, (_, at) => `p/${String(at).padStart(7, '0')}`));
    const counts: number[] = [];
    await scan(
      async (range) => {
        const page = await index.read(range);
        counts.push(page.count);
        return page;
      },
      'p/',
      'p/',
      50,
    );
    assert.deepEqual(
      counts.filter((count) => count > 10_000),
      [50_000],
    );
  });

  it('takes one read a page at an ordinary size', async () => {
    const index = new Index(numbered(1050, 'p/'));
    await scan(index.read, 'p/', 'p/', 100);
    assert.equal(index.reads, 11);
  });

  it('lists and dumps a long prefix of a real etcd, and goes on from any key', async () => {
    const etcd = await startEtcd();
    const store = await EtcdStore.connect([etcd.endpoint], pino({ level: 'silent' }));
    const put = (keys: string[]) => store.transact({ puts: keys.map((one) => ({ key: one, value: Buffer.alloc(1) })) });
    try {
      const keys = [...numbered(14 * PAGE_KEYS, 'p/topic-').sort(), 'p/漢', 'p/😀'];
      for (let at = 0; at < keys.length; at += 100) await put(keys.slice(at, at + 100));
      await put(['p', 'p0']);
      const keysIn = async (pages: AsyncIterable<Page>, afterPage?: () => Promise<unknown>) => {
        const found: string[] = [];
        for await (const { items } of pages) {
          found.push(...items.map((item) => item.key));
          await afterPage?.();
        }
        return found;
      };
      assert.deepEqual(await keysIn(scanPages(store, 'p/')), keys);
      assert.deepEqual(await keysIn(scanPages(store, 'p/', `${keys[12_345] ?? ''}\0`)), keys.slice(12_346));
      assert.deepEqual(await keysIn(scanPages(store, 'p/', 'p/漢\0')), ['p/😀']);
      assert.deepEqual(await keysIn(store.dump('p/'), () => put(['p/too-late', 'p/zzz'])), keys);
    } finally {
      await store.close();
      await etcd.stop();
    }
  });
});
