import assert from 'node:assert/strict';
import { BulkConsumer, BulkProducer, ownerOf } from '../broker/bulk-client.js';
import { Admin } from '../support/admin.js';
import { eventually } from '../support/eventually.js';
import { LocalCluster } from '../support/local-cluster.js';

const HOLES = 1_000_000;

describe('a subscription with a million ack holes', function () {
  this.timeout(240_000);
  const cluster = new LocalCluster();
  before(() => cluster.up({ regions: ['east'], brokers: 2 }));
  after(() => cluster.down());

  it("survives a broker's SIGKILL with nothing skipped, and nothing redelivered whose ack had a receipt", async () => {
    const admin = new Admin(cluster.region('east').adminUrl);
    await admin.write('POST', 'namespaces/public/default/maxUnackedMessagesPerConsumer', 0);
    await admin.write('POST', 'namespaces/public/default/maxUnackedMessagesPerSubscription', 0);
    const owner = await ownerOf(cluster, 'east', 'holes');
    // Every tenth hole is followed by two acks, so that no shifted pattern passes for the right one.
    const isHole = (offset: number) => (offset % 21) % 2 === 0 && offset % 21 < 20;
    const count = (HOLES / 10) * 21;
    const consumer = await BulkConsumer.open(owner.serviceUrl, 'holes', 's', (offset) => !isHole(offset));
    const producer = await BulkProducer.open(owner.serviceUrl, 'holes');
    await producer.send(count);
    await consumer.until(() => consumer.received >= count);
    await consumer.settle();
    await cluster.kill('east', owner.name);

    const heir = await eventually(() => ownerOf(cluster, 'east', 'holes'));
    const times = new Uint8Array(count + 1);
    const again = await BulkConsumer.open(heir.serviceUrl, 'holes', 's', (offset) => {
      times[offset] = (times[offset] ?? 0) + 1;
      return true;
    });
    const marker = await BulkProducer.open(heir.serviceUrl, 'holes');
    await marker.send(1);
    await again.until(() => times[count] === 1);
    assert.equal(
      times.findIndex((seen, offset) => seen !== Number(isHole(offset))),
      -1,
    );
    assert.equal(again.received, HOLES + 1);
    await again.settle();
    assert.equal((await new Admin(heir.adminUrl).stats('public/default/holes')).subscriptions.s?.msgBacklog, 0);
    await Promise.all([again.close(), marker.close()]);
  });
});
