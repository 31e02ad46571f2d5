import assert from 'node:assert/strict';
import { eventually } from '../support/eventually.js';
import { numbered, owed, readAll, receiveMany, sendAll } from '../support/messages.js';
import { Regions, type Side } from '../support/peering.js';

describe('replication through the faults that have stopped it elsewhere', () => {
  let regions: Regions;
  let east: Side;
  let west: Side;
  let topic = '';
  let topics = 0;

  before(async () => {
    regions = await Regions.start(['east', 'west']);
    [east, west] = [regions.get('east'), regions.get('west')];
  });
  beforeEach(async () => {
    topic = `acme/geo/topic-${topics++}`;
    await east.admin.write('PUT', `persistent/${topic}`);
    await east.admin.write('PUT', `persistent/${topic}/subscription/s`);
    await regions.caughtUp(topic);
  });
  after(() => regions.stop());

  const entriesIn = async ({ admin }: Side) => (await admin.internalStats(topic)).numberOfEntries;
  const post = ({ admin }: Side, path: string, body?: unknown) =>
    admin.write('POST', `persistent/${topic}/${path}`, body);

  /** The west takes no more entries until its backlog is under a few messages. */
  async function fillWest() {
    await post(west, 'subscription/s/replicatedSubscriptionStatus', false);
    await east.admin.write('DELETE', `persistent/${topic}/subscription/s`);
    await sendAll(west.client, topic, ['x'.repeat(100_000)]);
    await post(west, 'backlogQuota', { limitSize: 50_000, policy: 'producer_request_hold' });
    // It answers once the backlog has been measured against the quota.
    await post(west, 'trim');
    await regions.caughtUp(topic);
  }

  const refused = () =>
    eventually(async () => {
      assert.match(JSON.stringify((await east.admin.stats(topic)).replication), /over its quota/);
    });

  it('keeps apart two producers that both count from 0, with deduplication on and a link that flaps', async () => {
    await post(east, 'deduplicationEnabled', true);
    const producers = await Promise.all(
      ['a', 'b'].map((name) => east.client.createProducer({ topic, name, batching: false })),
    );
    for (let round = 0; round < 4; round++) {
      if (round % 2) regions.isolate(west);
      else regions.heal();
      await Promise.all(
        producers.flatMap((producer, at) => numbered(50, 'ab'[at], 50 * round).map((data) => producer.send({ data }))),
      );
    }
    regions.heal();
    await Promise.all(producers.map((producer) => producer.close()));
    await regions.caughtUp(topic);
    const all = await readAll(west.client, topic);
    for (const name of 'ab')
      assert.deepEqual(
        all.filter((text) => text.startsWith(name)),
        numbered(200, name),
      );
  });

  it("leaves nothing out when the peer's writes fail for a while under a pipelined load", async () => {
    await sendAll(east.client, topic, numbered(1000));
    const bookie = west.region.bookies.at(-1) ?? assert.fail();
    await Promise.all([sendAll(east.client, topic, numbered(3000, 'm', 1000)), bookie.stop()]);
    await sendAll(east.client, topic, numbered(1000, 'm', 4000));
    await west.region.startBookie({ dataDir: bookie.dataDir });
    await regions.caughtUp(topic);
    assert.deepEqual(await readAll(west.client, topic), numbered(5000));
  });

  it("stores nothing twice when the peer's replies are lost, and its broker is replaced", async () => {
    const gate = regions.gate(east, west);
    gate.roundTripMs = 2000;
    await sendAll(east.client, topic, numbered(100));
    await eventually(async () => {
      assert((await entriesIn(west)) > 0);
    });
    gate.shut();
    await regions.restartBroker(west);
    gate.roundTripMs = 0;
    gate.heal();
    await regions.caughtUp(topic);
    assert.deepEqual(await readAll(west.client, topic), numbered(100));
  });

  it("catches up unaided after a burst, restarts, and a peer's quota that fills and drains", async () => {
    await fillWest();
    await sendAll(east.client, topic, numbered(5000), true);
    await refused();
    await Promise.all([regions.restartBroker(east), regions.restartBroker(west)]);
    await refused();
    const consumer = await west.client.subscribe({ topic, subscription: 's', type: 'Shared' });
    for (let count = 0; count <= 5000; count++) void consumer.ack(await consumer.receive({ timeoutMs: 30_000 }));
    await consumer.close();
    await regions.caughtUp(topic);
    assert.deepEqual((await readAll(west.client, topic)).slice(1), numbered(5000));
  });

  it('sends what an idle topic took during a cut, though its retention keeps nothing', async () => {
    await post(east, 'retention', { retentionTimeInMinutes: 0, retentionSizeInMB: 0 });
    await eventually(() => west.admin.get(`persistent/${topic}/retention`));
    await post(west, 'subscription/s/replicatedSubscriptionStatus', false);
    regions.isolate(west);
    await sendAll(east.client, topic, numbered(10));
    await post(east, 'subscription/s/skip_all');
    await post(east, 'trim');
    await east.admin.write('PUT', `persistent/${topic}/unload`);
    regions.heal();
    await eventually(async () => {
      assert.equal(await entriesIn(west), 10);
    });
    assert.deepEqual(await readAll(west.client, topic), numbered(10));
  });

  it('skips nothing when acks outrun their entries', async () => {
    await fillWest();
    const consumer = await east.client.subscribe({ topic, subscription: 'work', type: 'Shared' });
    await sendAll(east.client, topic, numbered(20));
    const messages = await receiveMany(consumer, 20);
    await Promise.all(messages.filter((_, index) => index % 5 !== 0).map((one) => consumer.ack(one)));
    await consumer.close();
    await refused();
    await eventually(() => west.admin.get(`persistent/${topic}/subscription/work/replicatedSubscriptionStatus`));
    assert.equal(await entriesIn(west), 1);
    await post(west, 'subscription/s/skip_all');
    await regions.caughtUp(topic);
    assert.deepEqual(await owed(west.client, topic, 'work'), ['m0', 'm5', 'm10', 'm15']);
  });
});
