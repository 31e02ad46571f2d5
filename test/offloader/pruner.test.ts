import assert from 'node:assert/strict';
import { newAttempt, segmentObjectName, topicFolder } from '../../lib/archive/keys.js';
import { listHistory } from '../../lib/archive/listing.js';
import { appendSegment, encodePage, type NamedPage } from '../../lib/archive/manifest.js';
import { countRemoved, gapsFromRecords, gapsToRecords, joinGaps } from '../../lib/log/gaps.js';
import { dropSegment, listSegments } from '../../lib/metadata/segments.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { deferred } from '../../lib/runtime/async.js';
import { collect } from '../archive/sample-log.js';
import { eventually } from '../support/eventually.js';
import { Cluster, type Interceptor, type TestTopic } from './cluster.js';

describe('the offloader, when retention removes segments', () => {
  let cluster: Cluster;
  beforeEach(async () => (cluster = await Cluster.start()));
  afterEach(() => cluster.stop());

  const at = (offset: number) => ({ offset, messages: offset, time: 0, vector: new Map([[1, offset]]) });

  /** As a broker does. */
  async function remove(topic: TestTopic, startOffset: number, endOffset: number) {
    const { archives, store } = cluster.region;
    const name = stampName(topic.origin);
    await eventually(async () => {
      const row = await archives.get(name);
      const added = { start: at(startOffset), end: at(endOffset), lastLedgerId: 1 };
      const gaps = gapsToRecords(joinGaps([...gapsFromRecords(row?.value.gaps), added]));
      const put = archives.put(name, { ...row?.value, topic: topic.name.full, gaps });
      assert(await store.transact({ guards: [archives.guard(name, row)], puts: [put] }));
    });
    for (const row of await listSegments(cluster.region, topic.origin)) {
      const offset = row.value.start?.offset ?? 0;
      if (offset >= startOffset && offset < endOffset) await dropSegment(cluster.region, row);
    }
  }

  async function isPruned(topic: TestTopic) {
    const root = await topic.root();
    assert.equal(root?.prunedEntries, countRemoved(gapsFromRecords(root?.gaps)));
  }

  function holdsOnly(topic: TestTopic, startOffsets: number[]) {
    return eventually(async () => {
      await isPruned(topic);
      assert.deepEqual(await topic.segments(), []);
      assert.equal((await topic.root())?.segmentCount, startOffsets.length);
      const kinds = (await topic.keys()).map((key) => key.split('.').at(-1)).filter((kind) => kind !== 'head');
      assert.deepEqual(kinds.sort(), ['gaps', ...startOffsets.map(() => 'segment')]);
      const history = listHistory(cluster.bucket, topicFolder(cluster.config.bucketPrefix, 'east', topic.name));
      assert.deepEqual(
        (await collect(history)).map(({ footer }) => footer.start?.offset),
        startOffsets,
      );
    });
  }

  it('takes them out of the bucket whichever step it stops at, and leaves a history that can be read alone', async () => {
    let stops = 0;
    for (let isFinished = false; !isFinished; stops++) {
      const topic = await (await cluster.topic(`stop-${stops}`)).addSegments(3);
      let stepsLeft = Infinity;
      const dying: Interceptor = (_method, _args, proceed) =>
        stepsLeft-- > 0 ? proceed() : Promise.reject(new Error('the process has gone'));
      const first = await cluster.startOffloader({ bucket: dying, metadata: dying });
      await topic.settles(3);
      stepsLeft = stops;
      await remove(topic, 6, 12);
      isFinished = await eventually(async () => {
        if (stepsLeft >= 0) await isPruned(topic);
        return stepsLeft >= 0;
      });
      await first.stop();
      const second = await cluster.startOffloader();
      await holdsOnly(topic, [0, 12]);
      assert.deepEqual(await second.read(topic, 12), topic.blocks.slice(6));
      await assert.rejects(second.read(topic, 6), /no longer holds it/);
      await second.stop();
    }
    assert(stops > 4);
  });

  for (const [what, removed, left] of [
    ['drops an upload of a segment that is removed meanwhile', 6, [0, 12]],
    ['keeps an upload when another segment is removed meanwhile', 0, [6, 12]],
  ] as const) {
    it(what, async () => {
      const topic = await (await cluster.topic()).addSegments(3);
      const [reached, released] = [deferred(), deferred()];
      let uploads = 0;
      const bucket: Interceptor = async (method, [key], proceed) => {
        if (method === 'put' && String(key).includes(`/${stampName(6)}/`) && String(key).endsWith('.head')) {
          uploads++;
          reached.resolve();
          await released.promise;
        }
        return proceed();
      };
      await cluster.startOffloader({ bucket });
      await reached.promise;
      await remove(topic, removed, removed + 6);
      await eventually(() => isPruned(topic));
      released.resolve();
      await holdsOnly(topic, [...left]);
      assert.equal(uploads, 1);
    });
  }

  it('removes a page of the manifest only once all that it lists has gone', async () => {
    const topic = await cluster.topic();
    const put = (name: string, bytes: Buffer) => cluster.bucket.put(topic.folder + name, [bytes]);
    let head: NamedPage = { name: '', entries: [] };
    for (let startOffset = 0; startOffset < 9; startOffset++) {
      const name = segmentObjectName(newAttempt(startOffset));
      const end = { offset: startOffset + 1, messages: 0, time: 0, vector: [] };
      const sizes = { headerBytes: 0, blocksBytes: 10, footerBytes: 0, writtenAtMs: 0 };
      const appended = appendSegment(head.entries, { name, height: 0, startOffset, end, ledgerId: 1, ...sizes }, 2);
      for (const page of appended.filled) await put(page.name, encodePage(page.entries));
      await put(name, Buffer.alloc(10));
      head = appended.head;
    }
    await put(head.name, encodePage(head.entries));
    const { archives, store } = cluster.region;
    await store.transact({ puts: [archives.put(stampName(topic.origin), { page: head.name })] });
    const offloader = await cluster.startOffloader();
    await remove(topic, 1, 9);
    await eventually(() => isPruned(topic));
    const left = (await topic.keys()).map((key) => key.slice(topic.folder.length).replace(/^0*(\w+)\/.*\./, '$1 '));
    assert.deepEqual(left, ['0 segment', '1 page1', '3 page2', '7 page3', '8 head', 'gaps gaps']);
    assert.deepEqual(
      (await offloader.list(topic, 9)).map(({ startOffset }) => startOffset),
      [0],
    );
    assert.equal((await topic.root())?.sizeBytes, 10);
  });
});
