import assert from 'node:assert/strict';
import { findPids, sendSignal } from '../../cli/local/processes.js';
import { Client } from '../../client/index.js';
import { LEASE_SECONDS } from '../../lib/metadata/etcd-lease.js';
import { pause } from '../../lib/runtime/async.js';
import { Admin } from '../support/admin.js';
import { eventually } from '../support/eventually.js';
import { LocalCluster } from '../support/local-cluster.js';
import { numbered, readAll, receiveMany, sendAll, texts } from '../support/messages.js';

const MEMBERS = ['metadata-1', 'metadata-2', 'metadata-3'];
const BEYOND_A_LEASE_MS = LEASE_SECONDS * 1000 + 2000;

async function repeatBeyondALease(work: () => Promise<void>) {
  const endMs = performance.now() + BEYOND_A_LEASE_MS;
  while (performance.now() < endMs) await Promise.all([work(), pause(50)]);
}

describe('a region of real processes on three etcd members', function () {
  this.timeout(240_000);
  let cluster: LocalCluster;
  let client: Client;
  let admin: Admin;

  before(async () => {
    cluster = await LocalCluster.up({ regions: ['east'], brokers: 2, bookies: 4, etcdMembers: 3 });
    client = new Client({ serviceUrl: cluster.region('east').serviceUrl });
    admin = new Admin(cluster.region('east').adminUrl);
  });
  after(async () => {
    await client.close();
    await cluster.down();
  });

  const signal = (names: string[], what: NodeJS.Signals) => {
    sendSignal(findPids(names.map((name) => cluster.process('east', name))), what);
  };
  const owners = (topics: string[]) =>
    Promise.all(
      topics.map(async (topic) => {
        const response = await fetch(`${admin.url}/lookup/v2/topic/persistent/public/default/${topic}`);
        return ((await response.json()) as { brokerUrl?: string }).brokerUrl ?? assert.fail(`${topic} has no owner`);
      }),
    );

  it('creates topics and moves no shard while any one member is frozen or dead', async () => {
    const topics = numbered(16, 'steady');
    const before = await owners(topics);
    let created = 0;
    for (const [index, member] of MEMBERS.entries()) {
      signal([member], index === 1 ? 'SIGKILL' : 'SIGSTOP');
      await repeatBeyondALease(async () => {
        await admin.write('PUT', `persistent/public/default/new${created}`);
        await sendAll(client, `new${created++}`, ['one']);
      });
      await cluster.up();
      assert.deepEqual(await owners(topics), before);
    }
  });

  for (const fault of ['SIGSTOP', 'SIGKILL'] as const) {
    it(`serves open topics through ${fault} of all members and of a bookie, and moves no shard afterwards`, async () => {
      const topics = numbered(8, fault);
      const producers = await Promise.all(topics.map((topic) => client.createProducer({ topic })));
      const sendToAll = (data: string) => Promise.all(producers.map((producer) => producer.send({ data })));
      await sendToAll('before');
      for (const topic of topics) await (await client.subscribe({ topic, subscription: 'old' })).close();
      const before = await owners(topics);

      signal(MEMBERS, fault);
      await pause(BEYOND_A_LEASE_MS);
      await sendToAll('during');
      await cluster.kill('east', 'bookie-1');
      await sendToAll('with a bookie dead');
      const newcomer = new Client({ serviceUrl: cluster.region('east').serviceUrl });
      const consume = async (topic: string) => {
        const consumer = await newcomer.subscribe({ topic, subscription: 'new', initialPosition: 'earliest' });
        const messages = await receiveMany(consumer, 3);
        assert.deepEqual(texts(messages), ['before', 'during', 'with a bookie dead']);
        await Promise.all(messages.map((message) => consumer.ack(message)));
      };
      await Promise.all(topics.map(consume)).finally(() => newcomer.close());

      if (fault === 'SIGKILL')
        assert.equal((await admin.request('GET', 'persistent/public/default/none/partitions')).status, 503);

      const healing = cluster.up();
      await repeatBeyondALease(async () => {
        assert.deepEqual(await owners(topics), before);
      });
      await healing;
      await sendToAll('after');
      assert.deepEqual(await owners(topics), before);
      for (const topic of topics) {
        assert.equal((await readAll(client, topic)).length, 4);
        await eventually(async () => {
          assert.equal((await admin.stats(`public/default/${topic}`)).subscriptions.new?.msgBacklog, 1);
        });
      }
    });
  }
});
