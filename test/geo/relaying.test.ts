import assert from 'node:assert/strict';
import { payloadOf, RawClient } from '../broker/raw-client.js';
import { eventually } from '../support/eventually.js';
import { numbered, owed, readAll, receiveMany, sendAll } from '../support/messages.js';
import { Regions, type Side } from '../support/peering.js';

/** Each message is its text, or that and the regions that it names. */
async function sendNaming({ broker }: Side, topic: string, messages: [text: string, regions?: string[]][]) {
  const producer = await RawClient.producer(broker.serviceUrl, topic, '');
  messages.forEach(([text, replicateTo], index) => {
    producer.send(index, payloadOf(index, text, { replicateTo }));
  });
  await producer.receipts(messages.length);
  producer.socket.destroy();
}

const holds = (side: Side, topic: string, expected: string[]) =>
  eventually(async () => {
    assert.deepEqual(await readAll(side.client, topic), expected);
  });

describe('three regions', () => {
  let regions: Regions;
  let east: Side;
  let west: Side;
  let north: Side;
  let topic = '';
  let topics = 0;

  before(async () => {
    regions = await Regions.start(['east', 'west', 'north']);
    [east, west, north] = [regions.get('east'), regions.get('west'), regions.get('north')];
  });
  beforeEach(() => (topic = `acme/geo/topic-${topics++}`));
  afterEach(() => {
    regions.heal();
  });
  after(() => regions.stop());

  const unload = ({ admin }: Side) => admin.write('PUT', `persistent/${topic}/unload`);

  it('pass on the entries and acks that a lost region sent to only one of them', async () => {
    regions.cut(east, north);
    const consumer = await east.client.subscribe({ topic, subscription: 's', type: 'Shared' });
    await sendAll(east.client, topic, numbered(100));
    const messages = await receiveMany(consumer, 100);
    await Promise.all(messages.filter((_, index) => index % 10 !== 3).map((one) => consumer.ack(one)));
    await consumer.close();
    await regions.caughtUp(topic, [east, west]);
    regions.isolate(east);
    await regions.caughtUp(topic, [west, north]);
    assert.deepEqual(await readAll(north.client, topic), numbered(100));
    assert.deepEqual(
      await owed(north.client, topic, 's'),
      numbered(100).filter((_, index) => index % 10 === 3),
    );
  });

  it('keep a region supplied through a cut, and store nothing twice when that heals', async () => {
    regions.cut(east, north);
    await sendAll(east.client, topic, numbered(50));
    await holds(north, topic, numbered(50));
    const sending = sendAll(east.client, topic, numbered(2000, 'm', 50));
    regions.heal();
    await sending;
    await regions.caughtUp(topic);
    for (const { client } of regions.all) assert.deepEqual(await readAll(client, topic), numbered(2050));
  });

  it('send a message only to the regions that it names, in order with the rest', async () => {
    await sendNaming(east, topic, [['a'], ['home', ['__local__']], ['w', ['west']], ['b'], ['n', ['north', 'east']]]);
    await regions.caughtUp(topic);
    await unload(east);
    await unload(west);
    await sendNaming(east, topic, [['w2', ['east', 'west']], ['nowhere', ['south']], ['c']]);
    await regions.caughtUp(topic);
    assert.deepEqual(await readAll(east.client, topic), ['a', 'home', 'w', 'b', 'n', 'w2', 'nowhere', 'c']);
    assert.deepEqual(await readAll(west.client, topic), ['a', 'w', 'b', 'w2', 'c']);
    assert.deepEqual(await readAll(north.client, topic), ['a', 'b', 'n', 'c']);
  });

  it('let no ack in one region cover a message that was not sent there', async () => {
    await east.admin.write('PUT', `persistent/${topic}`);
    await east.admin.write('PUT', `persistent/${topic}/subscription/s`);
    await sendNaming(east, topic, [['a'], ['home', ['__local__']], ['b']]);
    await regions.caughtUp(topic);
    const consumer = await west.client.subscribe({ topic, subscription: 's' });
    await consumer.ackCumulative((await receiveMany(consumer, 2))[1] ?? assert.fail());
    await consumer.close();
    await regions.caughtUp(topic);
    assert.equal((await west.admin.stats(topic)).subscriptions.s?.msgBacklog, 0);
    assert.deepEqual(await owed(east.client, topic, 's'), ['home']);
  });

  it('relay a message to the regions that it names, and to no other', async () => {
    regions.cut(east, north);
    await sendNaming(east, topic, [['w', ['west']], ['both', ['west', 'north']], ['all']]);
    await regions.caughtUp(topic, [east, west]);
    await unload(west);
    await regions.caughtUp(topic, [west, north]);
    assert.deepEqual(await readAll(north.client, topic), ['both', 'all']);
  });

  it('refuse a message that names one set of regions too many', async () => {
    await sendNaming(
      east,
      topic,
      numbered(32).map((name) => [name, [name]]),
    );
    await unload(east);
    const producer = await RawClient.producer(east.broker.serviceUrl, topic);
    producer.send(0, payloadOf(0, 'known', { replicateTo: ['m7'] }));
    producer.send(1, payloadOf(1, 'new', { replicateTo: ['west'] }));
    await producer.receipts(1);
    assert.match((await producer.next('sendError')).message, /at most 32 different sets of regions/);
  });

  it('follow one-way routes, send acks back along them, and back-fill a route that opens', async () => {
    await regions.createNamespace('acme/edges', ['east', 'west', 'north']);
    topic = 'acme/edges/t';
    const routes = { east: ['north'], west: ['north'], north: [] };
    await east.admin.write('POST', 'namespaces/acme/edges/replicationRoutes', routes);
    for (const { admin } of regions.all) {
      await eventually(async () => {
        assert.deepEqual(await admin.get('namespaces/acme/edges/replicationRoutes'), routes);
      });
    }
    for (const { name, client } of regions.all) {
      await sendAll(client, topic, [name]);
      await regions.caughtUp(topic);
    }
    const hub = await north.client.subscribe({ topic, subscription: 's', initialPosition: 'earliest' });
    await hub.ackCumulative((await receiveMany(hub, 3))[2] ?? assert.fail());
    await hub.close();
    await regions.caughtUp(topic);
    assert.deepEqual(await readAll(east.client, topic), ['east']);
    assert.deepEqual(await readAll(west.client, topic), ['west']);
    assert.equal((await east.admin.stats(topic)).subscriptions.s?.msgBacklog, 0);

    await east.admin.write('POST', 'namespaces/acme/edges/replicationRoutes', { ...routes, north: ['west'] });
    await holds(west, topic, ['west', 'north']);
  });

  it('take no messages against a route that their sender has not heard of', async () => {
    await east.admin.write('PUT', `persistent/${topic}`);
    await regions.caughtUp(topic);
    for (const to of [east, north]) regions.cut(west, to);
    await west.admin.write('POST', `persistent/${topic}/replicationRoutes`, { east: ['north'] });
    await sendAll(east.client, topic, ['not for the west']);
    await eventually(async () => {
      assert.match(JSON.stringify((await east.admin.stats(topic)).replication.west), /no route brings/);
    });
    regions.heal();
    await regions.caughtUp(topic);
    assert.deepEqual(await readAll(west.client, topic), []);
  });

  it('give a region that is added the messages of one that has left', async () => {
    await regions.createNamespace('acme/moving', ['east', 'west']);
    topic = 'acme/moving/t';
    await sendAll(east.client, topic, ['first']);
    await regions.caughtUp(topic, [east, west]);
    await sendAll(west.client, topic, ['second']);
    await west.admin.write('POST', 'namespaces/acme/moving/replication', ['west', 'north']);
    await holds(north, topic, ['first', 'second']);
  });

  it('refill a region that is rebuilt empty, with its own old messages too, from the bucket', async () => {
    await east.admin.write('PUT', 'namespaces/acme/geo/offloadDeletionLagMs', 0);
    await sendAll(north.client, topic, numbered(300, 'n'));
    await regions.caughtUp(topic);
    await sendAll(east.client, topic, numbered(300, 'e'));
    const consumer = await north.client.subscribe({
      topic,
      subscription: 's',
      type: 'Shared',
      initialPosition: 'earliest',
    });
    const messages = await receiveMany(consumer, 600);
    await Promise.all(messages.filter((one) => one.data.toString() !== 'n7').map((one) => consumer.ack(one)));
    await consumer.close();
    await regions.caughtUp(topic);
    for (const side of [east, west]) {
      await unload(side);
      await eventually(async () => {
        assert(!(await side.region.region.segments.list()).some(({ value }) => value.topic.endsWith(topic)));
      });
    }

    await regions.rebuildEmpty(north);
    await regions.caughtUp(topic);
    assert.deepEqual(await readAll(north.client, topic), [...numbered(300, 'n'), ...numbered(300, 'e')]);
    assert.deepEqual(await owed(north.client, topic, 's'), ['n7']);
    await regions.caughtUp(topic);
    assert.equal((await readAll(east.client, topic)).length, 601);
  });
});
