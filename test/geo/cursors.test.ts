import assert from 'node:assert/strict';
import { mock } from 'node:test';
import type { Message } from '../../client/index.js';
import { eventually } from '../support/eventually.js';
import { numbered, owed, readAll, receiveMany, sendAll, texts } from '../support/messages.js';
import { Regions, type Side } from '../support/peering.js';

const DAY_MS = 24 * 60 * 60_000;

describe('cursors between two regions, while a third is down', () => {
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
  beforeEach(async () => {
    topic = `acme/geo/topic-${topics++}`;
    regions.isolate(north);
    await east.admin.write('PUT', `persistent/${topic}`);
    await east.admin.write('PUT', `persistent/${topic}/subscription/s`);
  });
  afterEach(() => {
    mock.restoreAll();
  });
  after(() => regions.stop());

  const caughtUp = () => regions.caughtUp(topic, [east, west]);
  const post = ({ admin }: Side, path: string, body?: unknown) =>
    admin.write('POST', `persistent/${topic}/${path}`, body);
  const backlogIn = async ({ admin }: Side) => (await admin.stats(topic)).subscriptions.s?.msgBacklog;
  const unloadAll = () =>
    Promise.all(regions.all.map(({ admin }) => admin.request('PUT', `persistent/${topic}/unload`)));

  async function ackWhere({ client }: Side, count: number, isAcked: (message: Message, index: number) => boolean) {
    const consumer = await client.subscribe({ topic, subscription: 's', type: 'Shared' });
    await Promise.all((await receiveMany(consumer, count)).filter(isAcked).map((one) => consumer.ack(one)));
    await consumer.close();
  }

  for (const type of ['Exclusive', 'Failover', 'Shared', 'Key_Shared'] as const) {
    it(`resume ${type} consumers at their holes, inside batches too`, async () => {
      await sendAll(east.client, topic, numbered(200), true);
      await sendAll(east.client, topic, numbered(50, 'm', 200));
      const isLeft = (_: unknown, index: number) => index % 11 === 4;
      const before = await east.client.subscribe({ topic, subscription: 's', type });
      const messages = await receiveMany(before, 250);
      await Promise.all(messages.filter((one, index) => !isLeft(one, index)).map((one) => before.ack(one)));
      await before.close();
      await caughtUp();

      const expected = [...texts(messages.filter(isLeft)), 'the end'];
      const after = await west.client.subscribe({ topic, subscription: 's', type });
      await sendAll(west.client, topic, ['the end']);
      assert.deepEqual(texts(await receiveMany(after, expected.length)), expected);
      await after.close();
    });
  }

  it('resume halfway behind a message that is delayed for a day, which stays pending', async () => {
    const producer = await east.client.createProducer({ topic });
    await producer.send({ data: 'tomorrow', deliverAfterMs: DAY_MS });
    await producer.close();
    await sendAll(east.client, topic, numbered(2000));
    await ackWhere(east, 1000, () => true);
    await caughtUp();
    await unloadAll();
    assert.deepEqual(await owed(west.client, topic, 's'), numbered(1000, 'm', 1000));
    assert.equal(await backlogIn(west), 1001);
  });

  it('bring the acks of an idle topic to the third when it returns, and add nothing to any log', async () => {
    await sendAll(east.client, topic, numbered(5));
    await ackWhere(east, 5, (_, index) => index !== 2);
    await caughtUp();
    await unloadAll();
    regions.heal();
    await eventually(async () => {
      assert.equal(await backlogIn(north), 1);
    });
    for (let round = 0; round < 3; round++) {
      await unloadAll();
      await regions.caughtUp(topic);
    }
    for (const side of regions.all) {
      assert.deepEqual([(await side.admin.internalStats(topic)).numberOfEntries, await backlogIn(side)], [5, 1]);
    }
  });

  it('follow the later of two seeks, and a cleared backlog that leaves what its region had not seen', async () => {
    await sendAll(east.client, topic, numbered(3));
    await ackWhere(east, 3, () => true);
    await caughtUp();
    regions.isolate(east);
    await post(east, `subscription/s/resetcursor/${Date.now() + DAY_MS}`);
    await sendAll(east.client, topic, ['unseen']);
    await post(west, 'subscription/s/resetcursor/0');
    assert.equal(await backlogIn(west), 3);
    await post(west, 'subscription/s/skip_all');
    regions.heal();
    await regions.caughtUp(topic);
    assert.deepEqual(await owed(north.client, topic, 's'), ['unseen']);
  });

  it('expire by a TTL in each region, and take no expiry for an ack', async () => {
    await sendAll(east.client, topic, numbered(3));
    await caughtUp();
    const later = Date.now() + 120_000;
    mock.method(Date, 'now', () => later);
    await post(east, 'subscription/s/expireMessages/60');
    await caughtUp();
    assert.deepEqual([await backlogIn(east), await backlogIn(west)], [0, 3]);
    await post(east, 'messageTTL?messageTTL=60');
    await eventually(async () => {
      assert.equal(await backlogIn(west), 0);
    });
  });

  it('resume a compacted read where the other region left it, though only that one has compacted', async () => {
    const producer = await east.client.createProducer({ topic, batching: false });
    for (const data of ['a1', 'b1', 'a2', 'c1', 'b2']) await producer.send({ data, key: data.slice(0, 1) });
    await producer.close();
    await east.admin.write('PUT', `persistent/${topic}/compaction`);
    await eventually(async () => {
      assert.equal((await east.admin.get<{ status: string }>(`persistent/${topic}/compaction`)).status, 'SUCCESS');
    });
    const consumer = await east.client.subscribe({ topic, subscription: 's', readCompacted: true });
    const messages = await receiveMany(consumer, 2);
    assert.deepEqual(texts(messages), ['a2', 'c1']);
    await consumer.ackCumulative(messages[1] ?? assert.fail());
    await consumer.close();
    await caughtUp();
    assert.deepEqual(await owed(west.client, topic, 's'), ['b2']);
  });

  it('forget a deleted subscription after a while, and take a new one of its name', async () => {
    await caughtUp();
    await east.admin.write('DELETE', `persistent/${topic}/subscription/s`);
    await caughtUp();
    assert.deepEqual(await west.admin.get(`persistent/${topic}/subscriptions`), []);
    const { now } = Date;
    mock.method(Date, 'now', () => now() + 9 * DAY_MS);
    await eventually(async () => {
      assert.equal((await east.admin.stats(topic)).replication.north?.replicationBacklog, 0);
    });
    await east.admin.write('PUT', `persistent/${topic}/subscription/s`);
    await sendAll(east.client, topic, ['new']);
    await caughtUp();
    assert.equal(await backlogIn(west), 1);
  });

  it('stay apart under the regional policy, after it too, and merge on request', async () => {
    const statusIn = async ({ admin }: Side) =>
      Object.values(
        await admin.get<Record<string, boolean>>(`persistent/${topic}/subscription/s/replicatedSubscriptionStatus`),
      );
    await caughtUp();
    await post(east, 'regionalSubscriptions', true);
    await eventually(async () => {
      assert.deepEqual(await statusIn(west), [false]);
    });
    await sendAll(east.client, topic, numbered(4));
    await ackWhere(east, 4, (_, index) => index === 0);
    await ackWhere(west, 4, (_, index) => index === 1);
    await east.admin.refuses(
      409,
      /regionalSubscriptions/,
      'POST',
      `persistent/${topic}/subscription/s/replicatedSubscriptionStatus`,
      true,
    );
    await post(east, 'regionalSubscriptions', false);
    await eventually(async () => {
      assert.equal(await west.admin.get(`persistent/${topic}/regionalSubscriptions`), false);
    });
    await unloadAll();
    await caughtUp();
    assert.deepEqual([await backlogIn(east), await backlogIn(west)], [3, 3]);

    for (const side of [east, west]) await post(side, 'subscription/s/replicatedSubscriptionStatus', true);
    await eventually(async () => {
      assert.deepEqual([await backlogIn(east), await backlogIn(west)], [2, 2]);
    });
    assert.deepEqual(await statusIn(east), [true]);
  });

  it('merge on request, though the request for the whole cursor is lost', async () => {
    await sendAll(east.client, topic, numbered(3));
    await caughtUp();
    await post(east, 'subscription/s/replicatedSubscriptionStatus', false);
    await ackWhere(west, 3, (_, index) => index === 1);
    await caughtUp();
    const gate = regions.gate(east, west);
    gate.blackHole();
    await post(east, 'subscription/s/replicatedSubscriptionStatus', true);
    gate.shut();
    gate.heal();
    await eventually(async () => {
      assert.equal(await backlogIn(east), 2);
    });
  });

  it('stay regional in a partition that is added', async () => {
    topic += '-parts';
    await east.admin.write('PUT', `persistent/${topic}/partitions`, 1);
    for (const name of ['s', 'shared']) await east.admin.write('PUT', `persistent/${topic}/subscription/${name}`);
    await post(east, 'subscription/s/replicatedSubscriptionStatus', false);
    await post(east, 'partitions', 2);
    const statusOf = async (name: string) =>
      Object.values(
        await east.admin.get<Record<string, boolean>>(
          `persistent/${topic}/subscription/${name}/replicatedSubscriptionStatus`,
        ),
      );
    assert.deepEqual(await statusOf('s'), [false, false]);
    assert.deepEqual(await statusOf('shared'), [true, true]);
  });

  it('leave the shared subscription alone when a regional one of its name is deleted', async () => {
    await sendAll(east.client, topic, numbered(3));
    await caughtUp();
    await post(east, 'subscription/s/replicatedSubscriptionStatus', false);
    await post(east, 'subscription/s/skip_all');
    await ackWhere(west, 3, (_, index) => index === 1);
    await caughtUp();
    await east.admin.write('DELETE', `persistent/${topic}/subscription/s`);
    await eventually(async () => {
      assert.deepEqual([await backlogIn(east), await backlogIn(west)], [2, 2]);
    });
    assert.deepEqual(await readAll(west.client, topic), numbered(3));
  });
});
