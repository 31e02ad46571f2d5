import assert from 'node:assert/strict';
import type { Client } from '../../client/index.js';
import type { Admin } from '../support/admin.js';
import { numbered, receiveMany, sendAll } from '../support/messages.js';
import { TestRegion, type TestBroker } from '../support/test-region.js';
import { cleared, during, findingsOf, keepTaking, QUICK, reported, runAdvised, sender } from './rig.js';

const PATH = 'persistent/public/default/orders';
const FULL = 'persistent://public/default/orders';
const ORDERS = { topic: 'orders', subscription: 'work' };

describe('the doctor, about topics', () => {
  let region: TestRegion;
  let broker: TestBroker;
  let admin: Admin;
  let client: Client;

  beforeEach(async () => {
    region = await TestRegion.start();
    broker = await region.startBroker(QUICK);
    ({ admin } = broker);
    client = region.client(broker);
  });
  afterEach(() => region.stop());

  it('finds a backlog with no consumer, also once the topic is unloaded, and its command ends it', async () => {
    const subscription = `-it's $(all) "text"`;
    await (await client.subscribe({ topic: 'orders', subscription })).close();
    await sendAll(client, 'orders', numbered(3));
    await admin.write('PUT', `${PATH}/unload`);
    const finding = await reported(admin, 'no-consumer');
    assert.equal(finding.subject, `${FULL} ${subscription}`);
    assert.match(finding.evidence, /owed 3 entries/);
    await runAdvised(admin, finding);
    await cleared(admin, 'no-consumer');
    assert.deepEqual(await admin.get(`${PATH}/subscriptions`), []);
  });

  it("takes no job's journal for a backlog, loaded or not", async () => {
    const journals = [0, 1].map((index) => `__job-0123456789abcdef-${index}`);
    for (const topic of [...journals, 'orders']) {
      await (await client.subscribe({ topic, subscription: 'state' })).close();
      await sendAll(client, topic, ['one']);
      if (topic === journals[0]) await admin.write('PUT', `persistent/public/default/${topic}/unload`);
    }
    assert.match((await reported(admin, 'no-consumer')).evidence, /owed 1 entry,/);
    assert.deepEqual(
      (await findingsOf(admin)).map(({ subject }) => subject),
      [`${FULL} state`],
    );
  });

  it('finds consumers that an Exclusive subscription refuses', async () => {
    const holder = await client.subscribe({ ...ORDERS, name: 'first' });
    for (let tries = 0; tries < 3; tries++) await assert.rejects(client.subscribe(ORDERS), /Exclusive/);
    assert.match((await reported(admin, 'exclusive-refusals')).evidence, /"first" .* holds it. 3 tries were refused/);
    await holder.close();
    await cleared(admin, 'exclusive-refusals');
  });

  it('finds a consumer that is out of permits', async () => {
    const consumer = await client.subscribe({ ...ORDERS, name: 'stuck', receiveQueueSize: 2 });
    await sendAll(client, 'orders', numbered(10));
    assert.match((await reported(admin, 'out-of-permits')).evidence, /"stuck" .* after 2 messages, and 10 entries/);
    keepTaking(consumer);
    await cleared(admin, 'out-of-permits');
  });

  it('finds the one that is stuck behind a slow one, which is not', async () => {
    const options = { ...ORDERS, type: 'Shared' } as const;
    const slow = await client.subscribe({ ...options, name: 'slow', receiveQueueSize: 2000 });
    await client.subscribe({ ...options, name: 'stuck', receiveQueueSize: 2 });
    await sendAll(client, 'orders', numbered(4000));
    const finding = await during(async () => slow.ack(await slow.receive()), reported(admin, 'out-of-permits'));
    assert.match(finding.evidence, /"stuck"/);
  });

  it('finds a consumer at its limit of unacknowledged messages, and its command frees it', async () => {
    await admin.write('POST', 'namespaces/public/default/maxUnackedMessagesPerConsumer', 5);
    const consumer = await client.subscribe({ ...ORDERS, type: 'Shared' });
    await sendAll(client, 'orders', numbered(8));
    const finding = await reported(admin, 'unacked-limit');
    assert.match(finding.evidence, /has 5 messages unacknowledged/);
    await runAdvised(admin, finding);
    await receiveMany(consumer, 8);
    await cleared(admin, 'unacked-limit');
  });

  it('finds an old ack hole, and takes no delayed message for one', async () => {
    keepTaking(await client.subscribe({ topic: 'later', subscription: 'work', type: 'Shared' }));
    await (await client.createProducer({ topic: 'later' })).send({ data: 'x', deliverAfterMs: 3_600_000 });
    await sendAll(client, 'later', numbered(3));
    const consumer = await client.subscribe({ ...ORDERS, type: 'Shared' });
    await sendAll(client, 'orders', ['fine', 'poison', 'fine']);
    keepTaking(consumer, (message) => message.data.toString() === 'fine' && consumer.ack(message));
    assert.match(await runAdvised(admin, await reported(admin, 'ack-hole')), /poison/);
    assert.deepEqual(
      (await findingsOf(admin, 'ack-hole')).map(({ subject }) => subject),
      [`${FULL} work`],
    );
  });

  for (const type of ['Shared', 'Exclusive'] as const) {
    it(`finds a redelivery storm on ${type}`, async () => {
      const consumer = await client.subscribe({ ...ORDERS, type, nackDelayMs: 10 });
      keepTaking(consumer, (message) => {
        consumer.nack(message);
      });
      await sendAll(client, 'orders', numbered(50));
      assert.match(
        (await reported(admin, 'redelivery-storm')).evidence,
        /\d+ entries came back and 0 were acknowledged/,
      );
    });
  }

  it('finds keys on a Shared subscription, unless that is muted', async () => {
    for (let count = 0; count < 2; count++) keepTaking(await client.subscribe({ ...ORDERS, type: 'Shared' }));
    const send = await sender(client, 'orders', (number) => `customer-${number % 50}`);
    assert.match((await during(send, reported(admin, 'keys-on-shared'))).evidence, /^(\d+) of \1 sampled/);
    broker.reconfigure({ doctorMute: ['keys-on-shared'] });
    await during(send, cleared(admin, 'keys-on-shared'));
  });

  it('finds a hot key', async () => {
    for (let count = 0; count < 4; count++) keepTaking(await client.subscribe({ ...ORDERS, type: 'Key_Shared' }));
    const send = await sender(client, 'orders', (number) => (number % 5 === 0 ? `customer-${number}` : 'whale'));
    assert.match((await during(send, reported(admin, 'hot-key'))).evidence, /have the key "whale", among 4/);
  });

  it('finds throttled producers', async () => {
    const rate = { publishThrottlingRateInMsg: 10, publishThrottlingRateInByte: -1 };
    await admin.write('POST', 'namespaces/public/default/publishRate', rate);
    const finding = await during(await sender(client, 'orders'), reported(admin, 'throttled'));
    assert.match(finding.evidence, /the publishRate of persistent:\/\/public\/default\/orders/);
    await runAdvised(admin, finding);
  });

  it('finds storage that grows with no retention, and its command sets one', async () => {
    broker.reconfigure({ doctorTopicMegabytes: 1 });
    await sendAll(client, 'orders', Array<string>(4).fill('x'.repeat(1 << 19)));
    const finding = await reported(admin, 'no-retention');
    assert.match(finding.evidence, /holds 2 MiB/);
    await runAdvised(admin, finding);
    await cleared(admin, 'no-retention');
  });
});
