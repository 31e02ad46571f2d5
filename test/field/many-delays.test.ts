import assert from 'node:assert/strict';
import { BulkConsumer, BulkProducer, ownerOf } from '../broker/bulk-client.js';
import { Admin } from '../support/admin.js';
import { eventually } from '../support/eventually.js';
import { LocalCluster } from '../support/local-cluster.js';
import { peakMegabytesDuring, residentMegabytes } from '../support/memory.js';

const TOPIC = 'delays';
const PENDING = 300_000;
const SOON = 2000;
const YEAR_MS = 365 * 24 * 3_600_000;

describe('300,000 delayed messages with five subscriptions', function () {
  this.timeout(240_000);
  const cluster = new LocalCluster();
  before(() => cluster.up({ regions: ['east'], brokers: 2 }));
  after(() => cluster.down());

  it('take little memory, and none comes early, twice or not at all, through a SIGKILL', async () => {
    const owner = await ownerOf(cluster, 'east', TOPIC);
    const early: number[] = [];
    const follow = (serviceUrl: string, received: Set<number>, place: number) =>
      BulkConsumer.open(serviceUrl, TOPIC, `s${place}`, (offset, dueMs) => {
        if (dueMs > Date.now()) early.push(offset);
        received.add(offset);
        return true;
      });
    const before = await Promise.all([0, 1, 2, 3, 4].map((place) => follow(owner.serviceUrl, new Set(), place)));
    const producer = await BulkProducer.open(owner.serviceUrl, TOPIC);
    // Every fourth is not delayed, which leaves the others as holes in each cursor.
    const count = (PENDING / 3) * 4;
    await producer.send(count, (index) =>
      index % 4 === 0 ? 0 : Date.now() + YEAR_MS / 2 + ((index * 7919) % count) * 1000,
    );
    for (const consumer of before) {
      await consumer.until(() => consumer.received >= count - PENDING);
      await consumer.settle();
      await consumer.close();
    }
    // Some of these fall due while the topic has no owner, and the rest after that.
    await producer.send(SOON, (index) => Date.now() + 100 + ((index * 7919) % SOON) * 2);
    const heirPid = cluster.processes('east', 'broker').find(({ pid }) => pid !== owner.pid)?.pid ?? assert.fail();
    const idleMegabytes = await residentMegabytes(heirPid);
    await cluster.kill('east', owner.name);

    const peakMegabytes = await peakMegabytesDuring(heirPid, async () => {
      const heir = await eventually(() => ownerOf(cluster, 'east', TOPIC));
      const marker = await BulkProducer.open(heir.serviceUrl, TOPIC);
      await marker.send(1);
      const expected = new Set(Array.from({ length: SOON + 1 }, (_, index) => count + index));
      // The last is a new one, and is also owed all that was not delayed.
      const subscriptions = [0, 1, 2, 3, 4, 5].map(async (place) => {
        const received = new Set<number>();
        const consumer = await follow(heir.serviceUrl, received, place);
        const owed = expected.size + (place === 5 ? count - PENDING : 0);
        await consumer.until(() => consumer.received >= owed);
        await consumer.settle();
        assert.deepEqual(new Set([...received].filter((offset) => place < 5 || offset >= count)), expected);
        assert.deepEqual([consumer.received, received.size], [owed, owed]);
        return consumer;
      });
      const consumers = await Promise.all(subscriptions);
      type Stats = { subscriptions: Record<string, { msgBacklog: number; msgDelayed: number }> };
      const stats = await new Admin(heir.adminUrl).get<Stats>(`persistent/public/default/${TOPIC}/stats`);
      for (const { msgBacklog, msgDelayed } of Object.values(stats.subscriptions)) {
        assert.deepEqual([msgBacklog, msgDelayed], [PENDING, PENDING]);
      }
      await Promise.all([marker, ...consumers].map((client) => client.close()));
    });
    assert.deepEqual(early, []);
    assert(peakMegabytes - idleMegabytes < 150, `from ${idleMegabytes} to ${peakMegabytes} MB`);
  });
});
