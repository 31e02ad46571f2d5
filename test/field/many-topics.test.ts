import assert from 'node:assert/strict';
import { Client } from '../../client/index.js';
import type { Region } from '../../lib/metadata/region.js';
import { commit } from '../../lib/metadata/store.js';
import { mapConcurrently } from '../../lib/runtime/async.js';
import { RawClient } from '../broker/raw-client.js';
import { Admin } from '../support/admin.js';
import { LocalCluster } from '../support/local-cluster.js';
import { peakMegabytesDuring, residentMegabytes } from '../support/memory.js';
import { readAll, sendAll } from '../support/messages.js';

const PUTS_PER_TRANSACTION = 100;

describe('a namespace with very many topics', function () {
  this.timeout(120_000);
  let cluster: LocalCluster;
  let region: Region;

  before(async () => {
    cluster = await LocalCluster.up({ regions: ['east'], brokers: 2, bookies: 1 });
    region = await cluster.openMetadata('east');
  });
  afterEach(() => cluster.up());
  after(async () => {
    await region.store.close();
    await cluster.down();
  });

  async function createTopics(namespace: string, count: number): Promise<string[]> {
    await new Admin(cluster.region('east').adminUrl).write('PUT', `namespaces/${namespace}`, {});
    return addTopics(namespace, count);
  }

  /** Their records are written directly. Each name takes about 280 bytes. */
  async function addTopics(namespace: string, count: number): Promise<string[]> {
    const paths = Array.from({ length: count }, (_, index) => `${namespace}/${String(index).padStart(250, '0')}`);
    const starts = Array.from({ length: count / PUTS_PER_TRANSACTION }, (_, index) => index * PUTS_PER_TRANSACTION);
    await mapConcurrently(starts, 4, async (start) => {
      const puts = [];
      for (const path of paths.slice(start, start + PUTS_PER_TRANSACTION)) {
        puts.push(region.topics.put(path, { origin: await region.stamps.mint() }));
      }
      await commit(region.store, { puts });
    });
    return paths.map((path) => `persistent://${path}`);
  }

  async function listAt(name: string, namespace: string) {
    const { serviceUrl = '', adminUrl = '' } = cluster.process('east', name);
    const raw = await RawClient.open(serviceUrl);
    raw.write({ getTopics: { requestId: 1, namespace } });
    return { raw, byAdmin: await new Admin(adminUrl).get<string[]>(`persistent/${namespace}`) };
  }

  it('is listed whole by both APIs, before and after an owner is killed', async () => {
    const topics = await createTopics('public/large', 15_000);
    const [used = ''] = topics;
    const client = new Client({ serviceUrl: cluster.region('east').serviceUrl });
    const checkListsAt = async (name: string) => {
      const { raw, byAdmin } = await listAt(name, 'public/large');
      assert.deepEqual(byAdmin, topics);
      assert.deepEqual((await raw.next('getTopicsResponse')).topics, topics);
    };
    try {
      await sendAll(client, used, ['before']);
      const [shard] = await region.shards.list();
      const owner = cluster.processAt(shard?.value.broker ?? '').name;
      await checkListsAt(owner);
      await cluster.kill('east', owner);
      await checkListsAt(owner === 'broker-1' ? 'broker-2' : 'broker-1');
      assert.deepEqual(await readAll(client, used), ['before']);
    } finally {
      await client.close();
    }
  });

  it('says so when the list is too large for a frame, and serves a pattern that few match', async () => {
    const topics = await createTopics('public/huge', 20_000);
    const { raw, byAdmin } = await listAt('broker-1', 'public/huge');
    assert.deepEqual(byAdmin, topics);
    assert.match((await raw.next('error')).message, /public\/huge do not fit in one frame.*admin API/);

    const asked = { requestId: 2, namespace: 'public/huge', pattern: 'persistent://public/huge/0*1234.' };
    const matches = topics.slice(12_340, 12_350);
    assert.deepEqual((await raw.ask({ getTopics: asked }, 'getTopicsResponse')).topics, matches);
    assert.deepEqual(
      (await raw.ask({ watchTopics: { ...asked, watcherId: 1 } }, 'watchTopicsSuccess')).topics,
      matches,
    );
    await cluster.kill('east', 'broker-2');
    const admin = new Admin(cluster.process('east', 'broker-1').adminUrl ?? '');
    await admin.write('PUT', 'persistent/public/huge/1234x');
    assert.deepEqual((await raw.next('watchTopicsUpdate')).newTopics, ['persistent://public/huge/1234x']);
  });

  it('tells a watcher of every topic of a burst, once', async () => {
    const namespace = 'public/burst';
    const { serviceUrl = '', adminUrl = '' } = cluster.process('east', 'broker-1');
    await new Admin(adminUrl).write('PUT', `namespaces/${namespace}`, {});
    const raw = await RawClient.open(serviceUrl);
    await raw.ask({ watchTopics: { requestId: 1, watcherId: 1, namespace, pattern: '.*7' } }, 'watchTopicsSuccess');
    const matches = (await addTopics(namespace, 5000)).filter((topic) => topic.endsWith('7'));
    const told: string[] = [];
    while (told.length < matches.length) told.push(...(await raw.next('watchTopicsUpdate')).newTopics);
    assert.deepEqual(told.sort(), matches);
  });

  it('takes little memory for a client that asks again and again, and does not read', async () => {
    const namespace = 'public/asked';
    const topics = await createTopics(namespace, 5000);
    const { serviceUrl = '' } = cluster.process('east', 'broker-1');
    const pid = cluster.pid('east', 'broker-1') ?? assert.fail();
    const [deaf, other] = [await RawClient.open(serviceUrl), await RawClient.open(serviceUrl)];
    const before = await residentMegabytes(pid);
    const peak = await peakMegabytesDuring(pid, async () => {
      deaf.socket.pause();
      // 700 MB of answers.
      for (let requestId = 0; requestId < 500; requestId++) deaf.write({ getTopics: { requestId, namespace } });
      for (let requestId = 0; requestId < 10; requestId++) {
        assert.deepEqual(
          (await other.ask({ getTopics: { requestId, namespace } }, 'getTopicsResponse')).topics,
          topics,
        );
      }
    });
    deaf.socket.destroy();
    assert(peak - before < 200, `the broker grew from ${before} to ${peak} MB`);
  });
});
