import assert from 'node:assert/strict';
import type { Client, Consumer } from '../../client/index.js';
import { segmentName } from '../../lib/metadata/region.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { eventually } from '../support/eventually.js';
import { numbered, receiveMany, sendAll, texts } from '../support/messages.js';
import { TestRegion } from '../support/test-region.js';

const MONTH_MS = 30 * 24 * 3_600_000;

async function startSide(name: string) {
  const region = await TestRegion.start(name);
  const broker = await region.startBroker();
  return { region, ...broker, client: region.client(broker) };
}

type Side = Awaited<ReturnType<typeof startSide>>;

/** Each says its own time. */
async function sendDelayed(client: Client, topic: string, count: number, delayMs: number): Promise<string[]> {
  const producer = await client.createProducer({ topic });
  const dueMs = Date.now() + delayMs;
  const sent = Array.from({ length: count }, (_, index) => dueMs + index);
  await Promise.all(sent.map((deliverAt) => producer.send({ data: String(deliverAt), deliverAt })));
  await producer.close();
  return sent.map(String);
}

async function receiveDue(consumer: Consumer, count: number): Promise<string[]> {
  const received: string[] = [];
  while (received.length < count) {
    const [message = assert.fail()] = await receiveMany(consumer, 1);
    assert(Number(message.data.toString()) <= Date.now(), 'a message has come early');
    received.push(message.data.toString());
    void consumer.ack(message);
  }
  return received.sort();
}

describe('delayed delivery', () => {
  let east: Side;
  let count = 0;
  let topic: string;

  before(async () => {
    east = await startSide('east');
    await east.region.startOffloader();
    await east.admin.write('PUT', 'namespaces/public/default/offloadDeletionLagMs', 0);
  });
  beforeEach(() => (topic = `public/default/delays-${++count}`));
  after(() => east.region.stop());

  const share = ({ client }: Side) =>
    client.subscribe({ topic, subscription: 's', type: 'Shared', initialPosition: 'earliest' });
  const unload = () => east.admin.write('PUT', `persistent/${topic}/unload`);
  const annexes = async () =>
    (await east.region.region.annexes.list(''))
      .map(({ value }) => value)
      .filter((annex) => annex.topic.endsWith(topic));

  async function receivesNothingMore(side: Side, consumer: Consumer) {
    await sendAll(side.client, topic, ['marker']);
    assert.deepEqual(texts(await receiveMany(consumer, 1)), ['marker']);
  }

  it('writes no annex for a handful, and deletes one whose messages have all been delivered', async () => {
    await sendDelayed(east.client, topic, 5, MONTH_MS);
    await unload();
    assert.deepEqual(await annexes(), []);
    topic += '-many';
    const sent = await sendDelayed(east.client, topic, 300, 3000);
    await unload();
    assert.equal((await annexes()).length, 1);
    assert.deepEqual(await receiveDue(await share(east), 300), sent);
    await eventually(async () => {
      assert.deepEqual(await annexes(), []);
    });
  });

  it('lets the ledgers of pending messages be offloaded, and reads them from the bucket when they are due', async () => {
    await sendDelayed(east.client, topic, 1, MONTH_MS);
    const sent = await sendDelayed(east.client, topic, 200, 3000);
    await unload();
    await sendAll(east.client, topic, numbered(10));
    await unload();
    await eventually(async () => {
      const { ledgers } = await east.admin.internalStats(topic);
      assert(ledgers.length >= 2 && ledgers.every(({ bookkeeperDeleted }) => bookkeeperDeleted));
    });
    const consumer = await share(east);
    const received = texts(await receiveMany(consumer, 210));
    assert.deepEqual(received.sort(), [...sent, ...numbered(10)]);
    await receivesNothingMore(east, consumer);
  });

  for (const lost of ['record', 'ledger']) {
    it(`rebuilds its index from the log when an annex's ${lost} is lost`, async () => {
      await sendDelayed(east.client, topic, 200, MONTH_MS);
      const sent = await sendDelayed(east.client, topic, 200, 2000);
      await unload();
      const [{ origin, ledgerId } = assert.fail()] = await annexes();
      const { region } = east.region;
      const key =
        lost === 'record' ? region.annexes.key(segmentName(origin, ledgerId)) : region.ledgers.key(stampName(ledgerId));
      assert(await region.store.transact({ deletes: [key] }));
      if (lost === 'ledger') {
        // This broker knows where the ledger was, and the bookie has yet to drop it.
        await east.stop();
        const broker = await east.region.startBroker();
        east = { ...east, ...broker, client: east.region.client(broker) };
      }
      east.region.logged.length = 0;
      const consumer = await share(east);
      assert.deepEqual(await receiveDue(consumer, 200), sent);
      await receivesNothingMore(east, consumer);
      assert.match(east.region.logged.join('\n'), /rebuilding the index of delayed messages from offset 0/);
    });
  }

  it('delivers again after a seek what was due, and still holds back the rest', async () => {
    const first = await share(east);
    await sendDelayed(east.client, topic, 2, MONTH_MS);
    const sent = await sendDelayed(east.client, topic, 2, 200);
    assert.deepEqual(await receiveDue(first, 2), sent);
    await first.close();
    await east.admin.write('POST', `persistent/${topic}/subscription/s/resetcursor/0`);
    const consumer = await share(east);
    assert.deepEqual(await receiveDue(consumer, 2), sent);
    await receivesNothingMore(east, consumer);
  });

  it('holds back what comes from another region, and leaves out what was acknowledged there', async () => {
    const west = await startSide('west');
    try {
      const [here, there] = await Promise.all([east.region.startReplicator(), west.region.startReplicator()]);
      await here.addPeer('west', there.address);
      await there.addPeer('east', here.address);
      await east.admin.write('PUT', 'tenants/acme', { allowedClusters: ['east', 'west'] });
      await east.admin.write('PUT', 'namespaces/acme/geo', { replication_clusters: ['east', 'west'] });
      topic = 'acme/geo/delays';
      const atHome = await share(east);
      await sendDelayed(east.client, topic, 1, MONTH_MS);
      await sendDelayed(east.client, topic, 3, 200);
      await receiveDue(atHome, 3);
      await atHome.close();
      await eventually(async () => {
        assert.equal((await east.admin.stats(topic)).replication.west?.replicationBacklog, 0);
        assert.equal((await west.admin.stats(topic)).subscriptions.s?.msgBacklog, 1);
      });
      const consumer = await share(west);
      const sent = [
        ...(await sendDelayed(east.client, topic, 3, 1000)),
        ...(await sendDelayed(west.client, topic, 3, 1200)),
      ];
      assert.deepEqual(await receiveDue(consumer, 6), sent);
      await receivesNothingMore(west, consumer);
    } finally {
      await west.region.stop();
    }
  });
});
