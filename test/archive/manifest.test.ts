import assert from 'node:assert/strict';
import fc from 'fast-check';
import { segmentFolder, segmentObjectName } from '../../lib/archive/keys.js';
import {
  appendSegment,
  decodePage,
  encodePage,
  findSegment,
  newestSegments,
  PAGE_ENTRIES,
  type Page,
} from '../../lib/archive/manifest.js';
import { isPast, positionFromRecord, type Target } from '../../lib/log/position.js';
import type { ManifestEntry } from '../../proto/generated/geminga/ManifestEntry.js';

/** Keeps only the latest head, as the bucket does. */
function build(entryCounts: number[], pageEntries?: number) {
  const pages = new Map<string, Page>();
  const segments: ManifestEntry[] = [];
  let head = { name: '', entries: [] as Page };
  let writtenEntriesMax = 0;
  let offset = 0;
  for (const count of entryCounts) {
    const startOffset = offset;
    offset += count;
    const end = { offset, messages: offset, time: offset >> 2, vector: [{ origin: 1, sequence: offset }] };
    const name = segmentObjectName(`${segmentFolder(startOffset)}attempt`);
    const segment = {
      name,
      height: 0,
      startOffset,
      end,
      ledgerId: offset,
      headerBytes: 1,
      blocksBytes: 2,
      footerBytes: 3,
      writtenAtMs: 4,
    };
    segments.push(segment);
    const next = appendSegment(head.entries, segment, pageEntries);
    pages.delete(head.name);
    const written = [...next.filled, next.head];
    for (const page of written) {
      assert(!pages.has(page.name));
      pages.set(page.name, page.entries);
    }
    writtenEntriesMax = Math.max(
      writtenEntriesMax,
      written.reduce((sum, page) => sum + page.entries.length, 0),
    );
    head = next.head;
  }
  const loaded: string[] = [];
  const load = (name: string) => {
    loaded.push(name);
    return Promise.resolve(decodePage(name, encodePage(pages.get(name) ?? assert.fail(`no page ${name}`))));
  };
  return { segments, head: head.name, load, loaded, writtenEntriesMax };
}

describe('the manifest', () => {
  const counts = fc.array(fc.integer({ min: 1, max: 5 }), { minLength: 1, maxLength: 100, size: 'max' });
  const pageEntries = fc.integer({ min: 2, max: 5 });
  const seeded = { seed: 11, numRuns: 200 };

  it('finds by offset, time and vector the segment that a scan finds', () =>
    fc.assert(
      fc.asyncProperty(counts, pageEntries, fc.nat(300), async (entryCounts, fanOut, value) => {
        const { segments, head, load } = build(entryCounts, fanOut);
        const targets: Target[] = [
          { kind: 'offset', value },
          { kind: 'time', value: value >> 2 },
          { kind: 'vector', covered: new Map([[1, value]]) },
        ];
        for (const target of targets) {
          const scanned = segments.find(({ end }) => isPast(positionFromRecord(end), target));
          assert.deepEqual(await findSegment(load, head, target), scanned);
        }
      }),
      seeded,
    ));

  it('lists the newest segments, oldest first', () =>
    fc.assert(
      fc.asyncProperty(counts, pageEntries, fc.nat(120), async (entryCounts, fanOut, countMax) => {
        const { segments, head, load } = build(entryCounts, fanOut);
        const newest = segments.slice(Math.max(0, segments.length - countMax));
        assert.deepEqual(await newestSegments(load, head, countMax), newest);
      }),
      seeded,
    ));

  it('with 100,000 segments, takes two pages to search and at most two pagefuls to append to', async () => {
    const { head, load, loaded, writtenEntriesMax } = build(Array<number>(100_000).fill(1));
    assert(writtenEntriesMax <= 2 * PAGE_ENTRIES);
    for (const value of [0, 511, 512, 54_321, 99_999]) {
      assert.equal((await findSegment(load, head, { kind: 'offset', value }))?.startOffset, value);
      assert(loaded.splice(0).length <= 2);
    }
  });

  it('reports a page with any byte changed as damaged', async () => {
    const { head, load } = build([1, 2, 3]);
    const page = encodePage(await load(head));
    for (let at = 0; at < page.length; at++) {
      const damaged = Buffer.from(page).fill(page.readUInt8(at) ^ 0x10, at, at + 1);
      assert.throws(() => decodePage('key', damaged), { code: 'damaged', key: 'key' });
    }
  });
});
