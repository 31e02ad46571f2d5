import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { MessageId } from '../../../client/index.js';
import { eventually } from '../../support/eventually.js';
import { readAll, receiveMany } from '../../support/messages.js';
import { admin, awaitBacklog, takeOne, useCluster } from './cluster.js';

describe("the TypeScript client's producers", () => {
  const setUp = useCluster();

  it('tell a null value from an empty one, alone and in a batch', async () => {
    const { client, topic } = setUp();
    const consumer = await client.subscribe({ topic, subscription: 's' });
    const producer = await client.createProducer({ topic, compression: 'snappy' });
    for (const data of [null, '']) await producer.send({ data });
    await Promise.all([null, ''].map((data) => producer.send({ data })));
    assert.deepEqual(
      (await receiveMany(consumer, 4)).map(({ isNull }) => isNull),
      [true, false, true, false],
    );
  });

  it('keep others out while one is Exclusive, and let a waiting one in afterwards', async () => {
    const { client, topic } = setUp();
    const first = await client.createProducer({ topic, accessMode: 'Exclusive' });
    await assert.rejects(client.createProducer({ topic, accessMode: 'Exclusive' }), { serverError: 'ProducerFenced' });
    await assert.rejects(client.createProducer({ topic }), { name: 'ClientError' });
    await admin('PUT', topic, '/unload');
    await first.send({ data: 'a' });
    const waited = client
      .createProducer({ topic, accessMode: 'WaitForExclusive' })
      .then((next) => next.send({ data: 'c' }));
    await first.send({ data: 'b' });
    await first.close();
    await waited;
    assert.deepEqual(await readAll(client, topic), ['a', 'b', 'c']);
  });

  it('stop for good once another has fenced them', async () => {
    const { client, topic } = setUp();
    const old = await client.createProducer({ topic, accessMode: 'Exclusive' });
    const next = await setUp().client.createProducer({ topic, accessMode: 'ExclusiveWithFencing' });
    await next.send({ data: 'next' });
    await assert.rejects(old.send({ data: 'old' }), { code: 'notAllowed', serverError: 'ProducerFenced' });
  });

  for (const type of ['Exclusive', 'Shared'] as const) {
    it(`send a large message in chunks, which ${type} redelivers and acknowledges as one`, async () => {
      const { client, topic } = setUp();
      const consumer = await client.subscribe({ topic, subscription: 's', type, receiveQueueSize: 1 });
      const data = randomBytes(11 << 20);
      const producer = await client.createProducer({ topic, chunking: true });
      const id = await producer.send({ data, key: 'k' });
      assert.equal(id.earlierChunks.length, 2);
      consumer.nack(await takeOne(consumer), 0);
      const message = await takeOne(consumer);
      assert(message.data.equals(data));
      assert.deepEqual([message.id, message.key], [id, 'k']);
      const reader = await client.createReader({ topic, start: MessageId.parse(String(id)) });
      assert((await takeOne(reader)).data.equals(data));
      await consumer.ack(message);
      await awaitBacklog(topic, 0);
    });
  }

  it('follow a topic to more partitions, and so do consumers and readers', async () => {
    const { client, topic } = setUp({ discoveryIntervalMs: 100 });
    await admin('PUT', topic, '/partitions', 1);
    const consumer = await client.subscribe({ topic, subscription: 's' });
    const reader = await client.createReader({ topic, start: 'latest' });
    const producer = await client.createProducer({ topic });
    await admin('POST', topic, '/partitions', 3);
    const ids: MessageId[] = [];
    await eventually(async () => {
      ids.push(await producer.send({ data: '' }));
      assert.equal(new Set(ids.map((id) => id.partition)).size, 3);
    });
    for (const source of [consumer, reader]) {
      assert.deepEqual(new Set((await receiveMany(source, ids.length)).map(({ id }) => id)), new Set(ids));
    }
  });
});
