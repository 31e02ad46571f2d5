import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { LEASE_SECONDS } from '../../lib/metadata/etcd-lease.js';
import { EtcdStore } from '../../lib/metadata/etcd-store.js';
import { Mirror } from '../../lib/metadata/mirror.js';
import { Region } from '../../lib/metadata/region.js';
import { ShardMap } from '../../lib/metadata/shard-map.js';
import { commit } from '../../lib/metadata/store.js';
import { pause } from '../../lib/runtime/async.js';
import { EtcdCluster, type TestMember } from '../support/etcd-cluster.js';
import { eventually } from '../support/eventually.js';

/** Long enough for a lease that is not renewed to run out, an election's extension included. */
const BEYOND_A_LEASE_MS = LEASE_SECONDS * 1000 + 2000;

describe('an etcd of three members', () => {
  let etcd: EtcdCluster;
  let name = '';
  const stores: EtcdStore[] = [];

  before(async () => (etcd = await EtcdCluster.start()));
  beforeEach(() => (name = randomUUID()));
  afterEach(async () => {
    for (const store of stores.splice(0)) await store.close();
    await etcd.heal();
  });
  after(() => etcd.stop());

  /** Its calls go to the first of the members. */
  async function open(members: TestMember[]) {
    const store = await EtcdStore.connect(
      members.map(({ endpoint }) => endpoint),
      pino({ level: 'silent' }),
    );
    stores.push(store);
    return Region.open(store, name);
  }

  const faults: Record<'killed' | 'frozen' | 'cut off', (member: TestMember) => Promise<void> | void> = {
    killed: (member: TestMember) => member.kill(),
    frozen: (member: TestMember) => {
      member.signal('SIGSTOP');
    },
    'cut off': (member: TestMember) => {
      etcd.cutOff(member);
    },
  };

  for (const [fault, inflict] of Object.entries(faults)) {
    for (const [rank, role] of ['leader', 'follower'].entries()) {
      it(`fails no call, misses no change and loses no lease when its ${role} is ${fault}, and comes back`, async () => {
        const members = await etcd.byRank();
        const victim = members[rank] ?? assert.fail();
        const others = members.filter((member) => member !== victim);
        const regions = [await open([victim, ...others]), await open([...others, victim])];
        const idle = await open([victim, ...others]);
        const mirror = await Mirror.open(idle.topics, idle.store.closed);
        for (const [index, region] of regions.entries()) await region.register('broker', String(index), {});
        const witness = await open(others);
        const lapsed: string[] = [];
        await witness.store.follow(
          witness.nodes('broker').prefix,
          {
            reset: () => undefined,
            change: (key, value) => {
              if (!value) lapsed.push(key);
            },
          },
          witness.store.closed,
        );

        let written = 0;
        let slowestMs = 0;
        const workFor = async (durationMs: number) => {
          const endMs = performance.now() + durationMs;
          while (performance.now() < endMs) {
            await pause(20);
            const startMs = performance.now();
            const creations = regions.map(async ({ store, topics }) => {
              const topic = String(written++);
              assert(await commit(store, { guards: [topics.guard(topic, undefined)], puts: [topics.put(topic, {})] }));
              assert(await topics.get(topic));
            });
            await Promise.all(creations);
            slowestMs = Math.max(slowestMs, performance.now() - startMs);
          }
          await eventually(() => {
            assert.equal(mirror.rows().length, written);
          });
        };
        await inflict(victim);
        await workFor(BEYOND_A_LEASE_MS);
        await etcd.heal();
        await workFor(1000);
        if (process.env.GEMINGA_LOG_LEVEL) console.log(`the slowest write took ${Math.round(slowestMs)} ms`);
        assert.deepEqual(lapsed, []);
      });
    }
  }

  it('takes a new client whose first endpoint is dead or frozen', async () => {
    for (const inflict of [faults.killed, faults.frozen]) {
      const members = (await etcd.byRank()).reverse();
      await inflict(members[0] ?? assert.fail());
      const region = await open(members);
      await region.register('bookie', 'one', {});
      assert(await region.nodes('bookie').get('one'));
      await etcd.heal();
    }
  });

  it('keeps the shards of a broker that is slow to come back after an outage, but not those of a dead one', async () => {
    const [quick, slow, dead] = [await open(etcd.members), await open(etcd.members), await open(etcd.members)];
    const incarnation = randomUUID();
    await quick.register('broker', 'quick', {});
    await slow.register('broker', 'slow', { incarnation });
    await dead.register('broker', 'dead', { incarnation });
    const puts = ['slow', 'dead'].map((broker, shard) => quick.shards.put(String(shard), { broker, incarnation }));
    await quick.store.transact({ puts });
    const map = await ShardMap.open(quick, quick.store.closed);

    for (const member of etcd.members) member.signal('SIGSTOP');
    await Promise.all([slow.store.close(), dead.store.close()]);
    await pause(BEYOND_A_LEASE_MS);
    for (const member of etcd.members) member.signal('SIGCONT');
    // An election would extend the leases, so their end is brought about here.
    const brokers = quick.nodes('broker');
    await eventually(() => quick.store.transact({ deletes: [brokers.key('slow'), brokers.key('dead')] }));
    await map.brokers.refresh('slow');
    assert.equal((await map.ownerOf(0)).name, 'slow');
    await (await open(etcd.members)).register('broker', 'slow', { incarnation });
    await eventually(async () => {
      assert.notEqual((await map.ownerOf(1)).name, 'dead');
    });
    assert.equal((await map.ownerOf(0)).name, 'slow');
  });
});
