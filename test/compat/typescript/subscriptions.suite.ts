import assert from 'node:assert/strict';
import { eventually } from '../../support/eventually.js';
import { numbered, receiveMany, sendAll, texts } from '../../support/messages.js';
import { admin, awaitBacklog, collect, sendWords, take, takeOne, useCluster } from './cluster.js';

describe("the TypeScript client's subscriptions", () => {
  const setUp = useCluster();
  const subscription = 's';

  it('keep an Exclusive subscription to one consumer, and resume it after a cumulative ack inside a batch', async () => {
    const { client, topic } = setUp();
    const first = await client.subscribe({ topic, subscription });
    await assert.rejects(client.subscribe({ topic, subscription }), { code: 'busy' });
    await sendWords(client, topic, 'a bcd e');
    await take(first, 2);
    assert.equal(await first.ackCumulative(await takeOne(first)), true);
    await first.close();
    assert.equal(await take(await client.subscribe({ topic, subscription }), 2), 'de');
  });

  it('give back exactly the members of a batch that were not acknowledged', async () => {
    const { client, topic } = setUp();
    const first = await client.subscribe({ topic, subscription, type: 'Shared' });
    await sendWords(client, topic, 'abcd e fg');
    for (const message of await receiveMany(first, 7)) {
      if ('acef'.includes(message.data.toString())) await first.ack(message);
    }
    await first.close();
    assert.equal(await take(await client.subscribe({ topic, subscription, type: 'Shared' }), 3), 'bdg');
  });

  it('tell Failover consumers which is active, and hand over what is unacknowledged', async () => {
    const { client, topic } = setUp();
    const isActive: Record<string, boolean> = {};
    const join = (name: string) =>
      client.subscribe({ topic, subscription, type: 'Failover', name, onActiveChange: (is) => (isActive[name] = is) });
    const [a, b] = [await join('a'), await join('b')];
    await eventually(() => {
      assert.deepEqual(Object.values(isActive).sort(), [false, true]);
    });
    // Which of the two Pulsar picks varies with the topic.
    const [first, second, secondName] = isActive.a ? [a, b, 'b'] : [b, a, 'a'];
    await sendWords(client, topic, 'x y');
    await first.ack(await takeOne(first));
    await first.close();
    assert.equal(await take(second, 1), 'y');
    await eventually(() => {
      assert(isActive[secondName]);
    });
  });

  it('serve the Shared consumer with the better priority while it has room', async () => {
    const { client, topic } = setUp();
    const options = { topic, subscription, type: 'Shared' } as const;
    const spare = await client.subscribe({ ...options, priority: 1 });
    const preferred = await client.subscribe({ ...options, receiveQueueSize: 3 });
    await sendWords(client, topic, 'a b c d e');
    assert.deepEqual([await take(spare, 2), await take(preferred, 3)], ['de', 'abc']);
  });

  for (const batching of [true, 'byKey'] as const) {
    it(`give each key to one Key_Shared consumer, in order, with batching: ${batching}`, async () => {
      const { client, topic } = setUp();
      const join = async (name: string) =>
        collect(await client.subscribe({ topic, subscription, type: 'Key_Shared', name }));
      const shares = [await join('a'), await join('b'), await join('c')];
      const producer = await client.createProducer({ topic, batching });
      const keyOf = (number: number) => `key-${(number >> 1) % 40}`;
      const numbers = Array.from({ length: 800 }, (_, number) => number);
      const ids = await Promise.all(numbers.map((each) => producer.send({ data: String(each), key: keyOf(each) })));
      assert.deepEqual(new Set(ids.map((id) => id.batchSize)), new Set([batching === true ? 2 : 20]));
      await eventually(() => {
        assert.equal(shares.flat().length, numbers.length);
      });
      for (const share of shares) {
        assert.notEqual(share.length, 0);
        for (const key of new Set(share.map((message) => message.key))) {
          const expected = numbers.filter((number) => keyOf(number) === key).map(String);
          assert.deepEqual(texts(share.filter((message) => message.key === key)), expected);
        }
      }
    });
  }

  it('go by sticky ranges, and by the ordering key ahead of the key', async () => {
    const { client, topic } = setUp();
    const options = { topic, subscription, type: 'Key_Shared' } as const;
    const low = await client.subscribe({ ...options, hashRanges: [[0, 32_767]] });
    const high = await client.subscribe({ ...options, hashRanges: [[32_768, 65_535]] });
    await assert.rejects(client.subscribe({ ...options, hashRanges: [[5, 6]] }), {
      serverError: 'ConsumerAssignError',
    });
    const producer = await client.createProducer({ topic });
    // Their hashes are 27,058 and 64,071.
    const [lowKey, highKey] = ['a', 'hello'];
    await producer.send({ data: '1', key: lowKey });
    await producer.send({ data: '2', key: highKey });
    await Promise.all(['3', '4'].map((data) => producer.send({ data, key: highKey, orderingKey: lowKey })));
    assert.deepEqual([await take(low, 3), await take(high, 1)], ['134', '2']);
  });

  it('redeliver after a negative ack, and after an ack time-out, but not what was acknowledged', async () => {
    const { client, topic } = setUp();
    const consumer = await client.subscribe({
      topic,
      subscription,
      type: 'Shared',
      nackDelayMs: 0,
      ackTimeoutMs: 1000,
    });
    await sendWords(client, topic, 'a b c');
    void consumer.ack(await takeOne(consumer));
    await takeOne(consumer);
    consumer.nack(await takeOne(consumer));
    const again = await receiveMany(consumer, 2);
    assert.deepEqual(again.map(({ data, redeliveryCount }) => `${data.toString()}${redeliveryCount}`).sort(), [
      'b1',
      'c1',
    ]);
  });

  it('start an Exclusive subscription again at a negative ack', async () => {
    const { client, topic } = setUp();
    const consumer = await client.subscribe({ topic, subscription });
    await sendWords(client, topic, 'a b c');
    await consumer.ack(await takeOne(consumer));
    const failed = await takeOne(consumer);
    await takeOne(consumer);
    consumer.nack(failed, 10);
    assert.equal(await take(consumer, 2), 'bc');
  });

  for (const type of ['Shared', 'Key_Shared'] as const) {
    it(`move a message that keeps failing on ${type} to the dead-letter topic, and only that one of its batch`, async () => {
      const { client, topic } = setUp();
      const deadLetter = { maxRedeliveries: 2, initialSubscription: 'undertaker' };
      const consumer = await client.subscribe({ topic, subscription, type, deadLetter, nackDelayMs: 0 });
      const producer = await client.createProducer({ topic });
      const fields = { key: 'k', properties: { a: 'b' }, eventTime: new Date(7) };
      const [, id] = await Promise.all(['good', 'bad'].map((data) => producer.send({ data, ...fields })));
      await consumer.ack(await takeOne(consumer));
      for (const count of [0, 1, 2]) {
        const message = await takeOne(consumer);
        assert.deepEqual([message.data.toString(), message.redeliveryCount], ['bad', count]);
        consumer.nack(message);
      }
      await awaitBacklog(topic, 0);
      const letter = await takeOne(await client.subscribe({ topic: `${topic}-s-DLQ`, subscription: 'undertaker' }));
      const properties = { a: 'b', REAL_TOPIC: topic, ORIGIN_MESSAGE_ID: `${id?.ledgerId ?? ''}:0:-1:1` };
      assert.deepEqual(letter, { ...letter, ...fields, properties, data: Buffer.from('bad') });
    });
  }

  it('hold a delayed message until its time, and no other with it', async () => {
    const { client, topic } = setUp();
    const consumer = await client.subscribe({ topic, subscription, type: 'Shared' });
    const producer = await client.createProducer({ topic });
    const deliverAt = Date.now() + 2500;
    const messages = [{ data: 'a' }, { data: 'b', deliverAfterMs: 3_600_000 }, { data: 'c' }, { data: 'd', deliverAt }];
    await Promise.all(messages.map((message) => producer.send(message)));
    assert.equal(await take(consumer, 3), 'acd');
    // Pulsar may be early by one tick of its timer.
    assert(Date.now() >= deliverAt - 1100);
  });

  it('lose nothing while the topic is unloaded under a producer and a consumer', async () => {
    const { client, topic } = setUp();
    const received = collect(await client.subscribe({ topic, subscription, type: 'Shared' }));
    const values = numbered(3000);
    await Promise.all([sendAll(client, topic, values), admin('PUT', topic, '/unload')]);
    await awaitBacklog(topic, 0);
    assert.deepEqual(new Set(texts(received)), new Set(values));
  });
});
