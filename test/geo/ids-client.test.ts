import assert from 'node:assert/strict';
import { Client, type Consumer, type Message } from '../../client/index.js';
import { payloadOf, RawClient } from '../broker/raw-client.js';
import { eventually } from '../support/eventually.js';
import { Gate } from '../support/gate.js';
import { numbered, receiveMany, sendAll, texts } from '../support/messages.js';
import { Regions, type Side } from '../support/peering.js';

describe('our client, as it switches between regions', () => {
  let regions: Regions;
  let east: Side, west: Side;
  let client: Client;
  let door: Gate;
  let isInEast: boolean;

  before(async () => {
    regions = await Regions.start(['east', 'west']);
    [east, west] = [regions.get('east'), regions.get('west')];
  });
  afterEach(async () => {
    await client.close();
    door.close();
    regions.heal();
  });
  after(() => regions.stop());

  const hostOf = ({ broker }: Side) => new URL(broker.serviceUrl).host;

  /** The client's address leads to one region or the other. */
  async function connect() {
    isInEast = true;
    door = await Gate.open(() => hostOf(isInEast ? east : west));
    client = new Client({ serviceUrl: `pulsar://${door.address}` });
  }

  /** Resolves once the region that it leaves has sent it away. */
  async function move(topic: string) {
    const left = isInEast ? east : west;
    isInEast = !isInEast;
    door.shut();
    door.heal();
    await left.admin.write('PUT', `persistent/${topic}/unload`);
  }

  const arrived = (side: Side, topic: string) =>
    eventually(async () => {
      const { subscriptions } = await side.admin.get<{ subscriptions: Record<string, { consumers: unknown[] }> }>(
        `persistent/${topic}/stats`,
      );
      assert(Object.values(subscriptions).some(({ consumers }) => consumers.length > 0));
    });

  it('takes consumers of every type, a reader, a table view and a producer over and back, with each message once', async () => {
    const topic = 'acme/geo/all';
    door = await Gate.open(() => hostOf(east));
    client = new Client({
      serviceUrl: [`pulsar://${door.address}`, west.broker.serviceUrl],
      failover: { afterMs: 200, backAfterMs: 200 },
    });
    const types = ['Exclusive', 'Failover', 'Shared', 'Key_Shared'] as const;
    const consumers = await Promise.all(types.map((type) => client.subscribe({ topic, subscription: type, type })));
    const reader = await client.createReader({ topic, start: 'latest' });
    const changes: string[] = [];
    await client.createTableView({ topic, onChange: (_key, value) => changes.push(String(value)) });
    const producer = await client.createProducer({ topic });
    const ack = (consumer: Consumer, index: number, messages: Message[]) =>
      Promise.all(messages.map((one) => (index < 2 ? consumer.ackCumulative(one) : consumer.ack(one))));
    async function round(name: string, side: Side) {
      const values = numbered(6, name);
      await Promise.all(values.map((data) => producer.send({ data, key: 'k' })));
      assert.equal((await side.admin.stats(topic)).publishers.length, 1);
      assert.deepEqual(texts(await receiveMany(reader, 6)), values);
      for (const [index, consumer] of consumers.entries()) {
        const messages = await receiveMany(consumer, 6);
        assert.deepEqual(texts(messages), values);
        await ack(consumer, index, messages);
      }
    }
    await round('a', east);
    await regions.caughtUp(topic);
    door.shut();
    await east.broker.stop();
    await round('b', west);
    await regions.restartBroker(east);
    await regions.caughtUp(topic);
    door.heal();
    await eventually(() => {
      assert.equal(client.serviceUrl, `pulsar://${door.address}`);
    });
    await round('c', east);
    await eventually(() => {
      assert.deepEqual(
        changes,
        ['a', 'b', 'c'].flatMap((name) => numbered(6, name)),
      );
    });
  });

  for (const type of ['Exclusive', 'Shared'] as const) {
    it(`has a ${type} consumer's late acks count in the next region`, async () => {
      const topic = `acme/geo/${type}`;
      await connect();
      const consumer = await client.subscribe({ topic, subscription: 's', type });
      await sendAll(east.client, topic, ['a', 'b', 'c'], true);
      const [, b] = await receiveMany(consumer, 3);
      assert(b);
      await regions.caughtUp(topic);
      await move(topic);
      await arrived(west, topic);
      assert(await (type === 'Shared' ? consumer.ack(b) : consumer.ackCumulative(b)));
      await consumer.close();
      const next = await west.client.subscribe({ topic, subscription: 's', type });
      const left = type === 'Shared' ? ['a', 'c'] : ['c'];
      assert.deepEqual(texts(await receiveMany(next, left.length)), left);
    });
  }

  it('says so if the next region cannot tell what an ack names', async () => {
    const topic = 'acme/geo/stranded';
    await connect();
    const consumer = await client.subscribe({ topic, subscription: 's', type: 'Shared' });
    await regions.caughtUp(topic);
    regions.isolate(east);
    await sendAll(east.client, topic, ['a']);
    const message = await consumer.receive();
    await move(topic);
    await arrived(west, topic);
    assert.equal(await consumer.ack(message), false);
  });

  it('resumes a reader exactly with no memory of what it has read, and seeks by an id of the region that it left', async () => {
    const topic = 'acme/geo/reader';
    await connect();
    const reader = await client.createReader({ topic, start: 'earliest' });
    await regions.caughtUp(topic);
    await sendAll(east.client, topic, ['a', 'b', 'c'], true);
    const [, b] = await receiveMany(reader, 3);
    await regions.caughtUp(topic);
    await move(topic);
    await arrived(west, topic);
    assert.equal(await reader.hasMessageAvailable(), false);
    await sendAll(west.client, topic, ['d']);
    assert.deepEqual(texts(await receiveMany(reader, 1)), ['d']);
    await reader.seek(b?.id ?? assert.fail());
    assert.deepEqual(texts(await receiveMany(reader, 3)), ['b', 'c', 'd']);
  });

  it('takes a reader back by time where its id cannot be translated', async () => {
    const topic = 'public/default/unreplicated';
    await connect();
    const old = await RawClient.producer(west.broker.serviceUrl, topic);
    old.send(0, payloadOf(0, 'old', { publishTime: Date.now() - 3_600_000 }));
    await old.receipts(1);
    const reader = await client.createReader({ topic, start: 'latest' });
    await sendAll(east.client, topic, ['a']);
    await sendAll(west.client, topic, ['b']);
    await reader.receive();
    await move(topic);
    assert.deepEqual(texts(await receiveMany(reader, 1)), ['b']);
  });
});
