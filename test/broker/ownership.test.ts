import assert from 'node:assert/strict';
import { TopicName } from '../../lib/log/names.js';
import { ShardMap } from '../../lib/metadata/shard-map.js';
import { Client } from '../../client/index.js';
import { findPids, sendSignal } from '../../cli/local/processes.js';
import { eventually } from '../support/eventually.js';
import { LocalCluster } from '../support/local-cluster.js';
import { numbered, owed, readAll, receiveMany, sendAll, texts } from '../support/messages.js';
import { TestRegion } from '../support/test-region.js';
import { payloadOf, RawClient } from './raw-client.js';

describe('ownership', () => {
  it('passes to another broker when one stops, with connected clients following', async () => {
    const east = await TestRegion.start();
    try {
      const first = await east.startBroker();
      await sendAll(east.client(first), 't', ['before']);
      const second = await east.startBroker();
      const client = east.client(first, second);
      const consumer = await client.subscribe({ topic: 't', subscription: 's', initialPosition: 'earliest' });
      await consumer.ack(await consumer.receive());
      const producer = await client.createProducer({ topic: 't' });
      await first.stop();
      await producer.send({ data: 'after' });
      assert.deepEqual(texts(await receiveMany(consumer, 1)), ['after']);
      const shardMap = await ShardMap.open(east.region, east.region.store.closed);
      assert.equal(shardMap.liveOwner(shardMap.shardOf(TopicName.parse('t')))?.value.serviceUrl, second.serviceUrl);
    } finally {
      await east.stop();
    }
  });

  it('recognises a resend after a takeover, whatever else its metadata holds', async () => {
    const east = await TestRegion.start();
    try {
      const broker = await east.startBroker();
      // Another producer's name, and a property that has no value.
      const metadata = Buffer.from([0x0a, 1, 0x71, 0x10, 0, 0x18, 1, 0x22, 3, 0x0a, 1, 0x6b]);
      const payload = Buffer.concat([Buffer.from([0, 0, 0, metadata.length]), metadata]);
      for (let round = 0; round < 2; round++) {
        const raw = await RawClient.producer(broker.serviceUrl, 't');
        raw.send(0, payload);
        assert.deepEqual(await raw.receipts(1), [0]);
        const [shard] = await east.region.shards.list();
        await east.region.store.transact({ deletes: [shard?.key ?? ''] });
        await raw.next('closeProducer');
      }
    } finally {
      await east.stop();
    }
  });

  describe('with real processes', function () {
    this.timeout(120_000);
    let cluster: LocalCluster;
    let client: Client;

    before(async () => {
      cluster = await LocalCluster.up({ regions: ['east'], brokers: 2 });
      client = new Client({ serviceUrl: cluster.region('east').serviceUrl });
    });
    afterEach(() => cluster.up());
    after(async () => {
      await client.close();
      await cluster.down();
    });

    async function brokersOf(topic: string) {
      const { adminUrl, processes } = cluster.region('east');
      const found = await fetch(`${adminUrl}/lookup/v2/topic/persistent/public/default/${topic}`);
      const { brokerUrl } = (await found.json()) as { brokerUrl: string };
      const brokers = processes.filter(({ role }) => role === 'broker');
      const owner = brokers.find(({ serviceUrl }) => serviceUrl === brokerUrl) ?? assert.fail();
      return {
        owner,
        ownerUrl: brokerUrl,
        otherUrl: brokers.find((one) => one !== owner)?.serviceUrl ?? assert.fail(),
      };
    }

    it('keeps every receipted send and ack through the SIGKILL of the owner', async () => {
      const consumer = await client.subscribe({ topic: 'killed', subscription: 's', type: 'Shared' });
      await sendAll(client, 'killed', numbered(1000), true);
      const messages = await receiveMany(consumer, 1000);
      await Promise.all(messages.filter((_, index) => index % 3 > 0).map((message) => consumer.ack(message)));
      const { owner } = await brokersOf('killed');
      const producer = await client.createProducer({ topic: 'killed', batching: false });
      const sends = numbered(5000, 'n').map((data) => producer.send({ data }));
      await sends[100];
      await cluster.kill('east', owner.name);
      await Promise.all(sends);
      await consumer.close();
      const unacked = numbered(1000).filter((_, index) => index % 3 === 0);
      assert.deepEqual(await owed(client, 'killed', 's'), [...unacked, ...numbered(5000, 'n')]);
    });

    it('gives no receipt from a frozen owner that wakes up after a takeover', async () => {
      const { owner, ownerUrl, otherUrl } = await brokersOf('frozen');
      const stale = await RawClient.producer(ownerUrl, 'frozen');
      stale.send(0, payloadOf(0, 'before'));
      await stale.receipts(1);
      const pids = findPids([owner]);
      sendSignal(pids, 'SIGSTOP');
      try {
        stale.send(1, payloadOf(1, 'stale'));
        const fresh = await eventually(() => RawClient.producer(otherUrl, 'frozen', 'q'));
        fresh.send(0, payloadOf(0, 'after'));
        await fresh.receipts(1);
      } finally {
        sendSignal(pids, 'SIGCONT');
      }
      await stale.next('closeProducer');
      assert.deepEqual(await readAll(client, 'frozen'), ['before', 'after']);
    });

    it('keeps an open topic working while etcd is down', async () => {
      const consumer = await client.subscribe({ topic: 'outage', subscription: 's' });
      const producer = await client.createProducer({ topic: 'outage' });
      const roundTrip = async (data: string) => {
        await producer.send({ data });
        const message = await consumer.receive();
        assert.equal(message.data.toString(), data);
        await consumer.ack(message);
      };
      await roundTrip('before');
      await cluster.kill('east', cluster.region('east').processes.find(({ role }) => role === 'metadata')?.name ?? '');
      await roundTrip('during');
      await cluster.up();
      await roundTrip('after');
      await sendAll(client, 'created-after', ['x']);
    });
  });
});
