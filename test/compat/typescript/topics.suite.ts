import assert from 'node:assert/strict';
import type { Consumer, Position, Reader } from '../../../client/index.js';
import { eventually } from '../../support/eventually.js';
import { numbered, readAll, receiveMany, sendAll, texts } from '../../support/messages.js';
import { admin, awaitBacklog, sendWords, SERVICE_URL, take, takeOne, useCluster } from './cluster.js';
import { Relay } from './relay.js';

async function readToEnd(reader: Reader) {
  let text = '';
  while (await reader.hasMessageAvailable()) text += await take(reader, 1);
  return text;
}

async function loopToEnd(source: Consumer | Reader) {
  let text = '';
  for await (const message of source) {
    text += message.data.toString();
    if ('ack' in source) await source.ack(message);
  }
  return text;
}

async function compact(topic: string) {
  await admin('PUT', topic, '/compaction');
  await eventually(async () => {
    assert.equal(((await admin('GET', topic, '/compaction')) as { status: string }).status, 'SUCCESS');
  });
}

describe("the TypeScript client's readers and topics", () => {
  const setUp = useCluster();
  const subscription = 's';

  it('read to the end from any position, whether they start or seek there', async () => {
    const { client, topic } = setUp();
    const seeker = await client.createReader({ topic, start: 'earliest' });
    assert.equal(await seeker.hasMessageAvailable(), false);
    const [a, , c] = await sendWords(client, topic, 'a bcd');
    const time = new Date(Date.now() + 1);
    await eventually(() => {
      assert(Date.now() >= time.getTime());
    });
    const [e, , g] = await sendWords(client, topic, 'e fg');
    const cases = [
      ['earliest', 'abcdefg'],
      ['latest', ''],
      [a, 'abcdefg'],
      [c, 'cdefg'],
      [e, 'efg'],
      [g, 'g'],
      [time, 'efg'],
    ] as [Position, string][];
    for (const [start, expected] of cases) {
      assert.equal(await readToEnd(await client.createReader({ topic, start })), expected, `at ${String(start)}`);
      await seeker.seek(start);
      assert.equal(await readToEnd(seeker), expected, `seek to ${String(start)}`);
    }
  });

  it('read each message once, in order, while the topic is unloaded', async () => {
    const { client, topic } = setUp();
    const reader = await client.createReader({ topic, start: 'latest', receiveQueueSize: 10 });
    const values = numbered(300);
    await sendAll(client, topic, values);
    const messages = [];
    for (let round = 0; round < 3; round++) {
      await admin('PUT', topic, '/unload');
      messages.push(...(await receiveMany(reader, 100)));
    }
    assert.deepEqual([texts(messages), await reader.hasMessageAvailable()], [values, false]);
  });

  it('resume in the next cluster by time, with nothing skipped or repeated', async () => {
    const relay = await Relay.to(SERVICE_URL);
    const { client, topic } = setUp({ serviceUrl: [relay.url, SERVICE_URL], failover: { backAfterMs: 200 } });
    const reader = await client.createReader({ topic, start: 'earliest', receiveQueueSize: 1 });
    await sendWords(client, topic, 'a bc d e f');
    assert.equal(await take(reader, 2), 'ab');
    relay.isOpen = true;
    await eventually(() => {
      assert.equal(client.serviceUrl, relay.url);
    });
    assert.equal(await readToEnd(reader), 'cdef');
  });

  it('consume several topics, and acknowledge each message in its own', async () => {
    const { client, topic } = setUp();
    const topics = [`${topic}-a`, `${topic}-b`];
    const consumer = await client.subscribe({ topic: topics, subscription });
    for (const each of topics) await sendWords(client, each, each.slice(-1));
    const messages = await receiveMany(consumer, 2);
    assert.deepEqual(texts(messages).sort(), ['a', 'b']);
    for (const { id } of messages) await consumer.ack(id);
    for (const each of topics) await awaitBacklog(each, 0);
  });

  it('follow a pattern to new topics from their start, and let go of deleted ones', async () => {
    const { client, topic, name } = setUp({ discoveryIntervalMs: 100 });
    await sendWords(client, `${topic}-old`, 'x');
    await sendWords(client, `${topic}.other`, 'x');
    const consumer = await client.subscribe({ topic: new RegExp(`^${name}-[a-z]+$`), subscription });
    await admin('PUT', `${topic}-new`, '/partitions', 2);
    await sendWords(client, `${topic}-new`, 'n n');
    assert.equal(await take(consumer, 2), 'nn');
    await sendWords(client, `${topic}-old`, 'o');
    assert.equal(await take(consumer, 1), 'o');
    await admin('DELETE', `${topic}-old`, '?force=true');
    await eventually(() => {
      assert.deepEqual(consumer.topics.sort(), [`${topic}-new-partition-0`, `${topic}-new-partition-1`]);
    });
  });

  it('end their loops at the end of a terminated topic', async () => {
    const { client, topic } = setUp();
    const consumer = await client.subscribe({ topic, subscription });
    const early = await client.createReader({ topic, start: 'earliest' });
    await sendWords(client, topic, 'a bc');
    const producer = await client.createProducer({ topic });
    await admin('POST', topic, '/terminate');
    const late = await client.createReader({ topic, start: 'earliest' });
    assert.deepEqual(await Promise.all([consumer, early, late].map(loopToEnd)), ['abc', 'abc', 'abc']);
    await assert.rejects(consumer.receive(), { code: 'ended' });
    await assert.rejects(producer.send({ data: 'd' }), { serverError: 'TopicTerminatedError' });
  });

  it('pass messages over a non-persistent topic, to those who are there', async () => {
    const { client, name } = setUp();
    const topic = `non-persistent://public/default/${name}`;
    await sendWords(client, topic, 'x');
    const consumer = await client.subscribe({ topic, subscription, initialPosition: 'earliest' });
    await sendWords(client, topic, 'a bc');
    await consumer.ack(await takeOne(consumer));
    assert.equal(await take(consumer, 2), 'bc');
    await assert.rejects(client.createReader({ topic, start: 'latest' }), { code: 'notSupported' });
  });

  it('read a compacted topic, and keep a table of it', async () => {
    const { client, topic } = setUp();
    const producer = await client.createProducer({ topic, batching: 'mixed' });
    await Promise.all(['a1', 'b1', 'a2', 'c1'].map((data) => producer.send({ data, key: data[0] })));
    await producer.send({ data: null, key: 'b' });
    await producer.send({ data: 'd1', key: 'd' });
    await compact(topic);
    assert.equal((await readAll(client, topic)).length, 6);
    assert.equal(
      await readToEnd(await client.createReader({ topic, start: 'earliest', readCompacted: true })),
      'a2c1d1',
    );
    const consumer = await client.subscribe({ topic, subscription, initialPosition: 'earliest', readCompacted: true });
    assert.equal(await take(consumer, 3), 'a2c1d1');

    const view = await client.createTableView({ topic });
    const shown = () => Array.from(view, ([key, value]) => `${key}=${value.toString()}`).join();
    assert.equal(shown(), 'a=a2,c=c1,d=d1');
    await Promise.all([producer.send({ data: null, key: 'a' }), producer.send({ data: 'c2', key: 'c' })]);
    await eventually(() => {
      assert.equal(shown(), 'c=c2,d=d1');
    });
  });
});
