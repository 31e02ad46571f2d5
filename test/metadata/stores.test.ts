import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { TopicName } from '../../lib/log/names.js';
import { EmbeddedStore } from '../../lib/metadata/embedded-store.js';
import { EtcdStore } from '../../lib/metadata/etcd-store.js';
import { Mirror } from '../../lib/metadata/mirror.js';
import { Region } from '../../lib/metadata/region.js';
import { ShardMap } from '../../lib/metadata/shard-map.js';
import { tagOf } from '../../lib/metadata/stamps.js';
import { commit, MetadataUnavailableError, type Follower, type MetadataStore } from '../../lib/metadata/store.js';
import { startEtcd } from '../support/etcd.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { numbered } from '../support/messages.js';

async function openEtcd() {
  const etcd = await startEtcd();
  return { store: await EtcdStore.connect([etcd.endpoint], pino({ level: 'silent' })), stop: () => etcd.stop() };
}

async function openEmbedded() {
  return { store: await EmbeddedStore.open(temporaryFolder()), stop: () => Promise.resolve() };
}

for (const [kind, open] of [
  ['etcd', openEtcd],
  ['the embedded store', openEmbedded],
] as const) {
  describe(`metadata in ${kind}`, () => {
    let store: MetadataStore;
    let stop: () => Promise<void>;
    let region: Region;

    before(async () => ({ store, stop } = await open()));
    beforeEach(async () => (region = await Region.open(store, randomUUID())));
    after(async () => {
      await store.close();
      await stop();
    });

    const create = (name: string, origin: number) => ({
      guards: [region.topics.guard(name, undefined)],
      puts: [region.topics.put(name, { origin })],
    });

    it('tells a follower of changes alone, if it wants no listing', async () => {
      const stopper = new AbortController();
      await commit(store, create('old', 1));
      const told: string[] = [];
      const follower: Follower = {
        wantsChangesOnly: true,
        reset: (items) => told.push(`${items.length} listed`),
        change: (key) => told.push(key),
      };
      await store.follow(region.topics.prefix, follower, stopper.signal);
      await commit(store, create('new', 2));
      await eventually(() => {
        assert.deepEqual(told, ['0 listed', region.topics.key('new')]);
      }).finally(stopper.abort.bind(stopper));
    });

    it('counts the keys under a prefix, from any of them on', async () => {
      const { topics } = region;
      await commit(store, { puts: ['a', 'b', 'c'].map((name) => topics.put(name, { origin: 1 })) });
      assert.equal(await store.count(topics.prefix), 3);
      assert.equal(await store.count(topics.prefix, topics.key('b')), 2);
      assert.equal(await store.count(topics.prefix, topics.key('d')), 0);
    });

    it('lets one of many rivals win a compare-and-swap', async () => {
      const revisions = await Promise.all([1, 2, 3, 4].map((origin) => commit(store, create('t', origin))));
      const winner = revisions.findIndex(Boolean);
      assert.equal(revisions.filter(Boolean).length, 1);
      const row = await region.topics.get('t');
      assert.deepEqual([row?.value.origin, row?.revision], [winner + 1, revisions[winner]]);
    });

    it('finds out what became of a write whose reply was lost', async () => {
      const losingFirstReply = (instead: MetadataStore['transact']) => {
        let isFirst = true;
        const transact: MetadataStore['transact'] = async (transaction) => {
          if (!isFirst) return store.transact(transaction);
          isFirst = false;
          await instead(transaction);
          throw new MetadataUnavailableError('timed out');
        };
        return {
          closed: store.closed,
          get: store.get.bind(store),
          page: store.page.bind(store),
          transact,
        } as MetadataStore;
      };
      const applied = await commit(losingFirstReply(store.transact.bind(store)), create('ours', 1));
      assert.equal(applied, (await region.topics.get('ours'))?.revision ?? assert.fail());
      const beaten = losingFirstReply(() => store.transact(create('theirs', 2)));
      assert.equal(await commit(beaten, create('theirs', 1)), undefined);
    });

    it('lists a prefix in full over several pages, and nothing beside it', async () => {
      const names = [...numbered(1200, 'a/'), 'a/漢', 'a/😀'];
      for (let at = 0; at < names.length; at += 100) {
        await store.transact({ puts: names.slice(at, at + 100).map((name) => region.topics.put(name, {})) });
      }
      await store.transact({ puts: ['a', 'a0', 'ab/c'].map((name) => region.topics.put(name, {})) });
      assert.deepEqual((await region.topics.list('a/')).map(({ name }) => name).sort(), names.sort());
    });

    it('mirrors what was there and what changes', async () => {
      await store.transact(create('old', 1));
      const mirror = await Mirror.open(region.topics, store.closed);
      assert.equal(mirror.get('old')?.value.origin, 1);
      await store.transact({ ...create('new', 2), deletes: [region.topics.key('old')] });
      assert.equal((await mirror.refresh('new'))?.value.origin, 2);
      await eventually(() => {
        assert.deepEqual(
          mirror.rows().map(({ name }) => name),
          ['new'],
        );
      });
    });

    it('mints stamps that are unique across processes, rise on request, and name the region', async () => {
      const other = await Region.open(store, region.name);
      const stamps = await Promise.all(numbered(10_000).map((_, index) => (index % 2 ? region : other).stamps.mint()));
      assert.equal(new Set(stamps).size, stamps.length);
      assert(stamps.every((stamp) => Number.isSafeInteger(stamp) && tagOf(stamp) === region.tag));
      const far = Math.max(...stamps) + 2 ** 40;
      assert((await region.stamps.mint(far)) > far);
    });

    it('keeps a shard with its broker until that one is gone', async () => {
      const leave = await region.register('broker', 'one', {});
      const [map, rival] = [await ShardMap.open(region, store.closed), await ShardMap.open(region, store.closed)];
      const shards = [0, 1, 2, 3].map((index) => map.shardOf(TopicName.parse(`t-partition-${index}`)));
      assert.deepEqual(
        shards,
        shards.map((_, index) => ((shards[0] ?? 0) + index) % 256),
      );
      const owners = async (of: ShardMap) =>
        (await Promise.all(shards.map((shard) => of.ownerOf(shard)))).map(({ name }) => name);
      assert.deepEqual(await owners(map), ['one', 'one', 'one', 'one']);
      await region.register('broker', 'two', {});
      assert.deepEqual(await owners(rival), ['one', 'one', 'one', 'one']);
      await leave();
      await eventually(async () => {
        assert.deepEqual((await Promise.all([owners(map), owners(rival)])).flat(), Array(8).fill('two'));
      });
    });
  });
}
