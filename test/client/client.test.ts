import assert from 'node:assert/strict';
import type { Client, Consumer, Message, MessageId, Position, Reader } from '../../client/index.js';
import { eventually } from '../support/eventually.js';
import { useStandalone } from './use-standalone.js';

const textOf = (messages: Message[]) => messages.map(({ data }) => data.toString()).join('');

function take(source: Consumer | Reader, count: number) {
  return Promise.all(Array.from({ length: count }, () => source.receive({ timeoutMs: 20_000 })));
}

async function readAll(reader: Reader) {
  const messages = [];
  while (await reader.hasMessageAvailable()) messages.push(await reader.receive({ timeoutMs: 20_000 }));
  return messages;
}

/** Sends each word as one entry, and each of its letters as a message. */
async function send(client: Client, topic: string, words: string) {
  const producer = await client.createProducer({ topic });
  const ids = new Map<string, MessageId>();
  for (const word of words.split(' ')) {
    await Promise.all(Array.from(word, async (data) => ids.set(data, await producer.send({ data }))));
  }
  await producer.close();
  return (letter: string) => ids.get(letter) ?? assert.fail(`${letter} was not sent`);
}

/** A time after everything sent so far, and not after anything sent next. */
async function nextMillisecond() {
  const time = new Date(Date.now() + 1);
  await eventually(() => {
    assert(Date.now() >= time.getTime());
  });
  return time;
}

describe('the client with a broker', () => {
  const setUp = useStandalone();

  it('delivers each field, under the id that the send returned', async () => {
    const { client, topic } = setUp();
    const consumer = await client.subscribe({ topic, subscription: 's' });
    const producer = await client.createProducer({ topic, name: 'p', compression: 'zlib' });
    const sent = { data: Buffer.from([0, 255]), key: 'ключ', properties: { a: '=' }, eventTime: new Date(5) };
    const ids = [await producer.send(sent), ...(await Promise.all([producer.send(sent), producer.send(sent)]))];
    for (const [index, message] of (await take(consumer, 3)).entries()) {
      assert.deepEqual(message, { ...message, ...sent, id: ids[index], producerName: 'p', sequenceId: BigInt(index) });
    }
  });

  it('carries a message of the largest size', async () => {
    const { client, topic } = setUp();
    const data = Buffer.alloc(5 << 20, 'xyz');
    await (await client.createProducer({ topic })).send({ data });
    const reader = await client.createReader({ topic, start: 'earliest' });
    assert((await reader.receive()).data.equals(data));
  });

  it('gets back exactly what it left unacknowledged, inside batches too', async () => {
    const { client, topic } = setUp();
    await send(client, topic, 'abcd e fg h');
    const options = { topic, subscription: 's', type: 'Shared', initialPosition: 'earliest' } as const;
    const first = await client.subscribe(options);
    for (const message of await take(first, 8)) if ('acefg'.includes(textOf([message]))) await first.ack(message);
    await first.close();
    const second = await client.subscribe(options);
    const rest = await take(second, 3);
    assert.equal(textOf(rest), 'bdh');
    second.redeliver(rest.slice(2));
    assert.equal(textOf(await take(second, 1)), 'h');
  });

  it('rewinds an Exclusive subscription to just after a cumulative ack', async () => {
    const { client, topic } = setUp();
    const idOf = await send(client, topic, 'a bcd e');
    const consumer = await client.subscribe({ topic, subscription: 's', initialPosition: 'earliest' });
    await assert.rejects(client.subscribe({ topic, subscription: 's' }), { code: 'busy' });
    await take(consumer, 4);
    await consumer.ackCumulative(idOf('c'));
    consumer.redeliver();
    assert.equal(textOf(await take(consumer, 2)), 'de');
  });

  it('seeks a subscription to an id or a time, and deletes it', async () => {
    const { client, topic, admin } = setUp();
    const idOf = await send(client, topic, 'a bcd');
    const time = await nextMillisecond();
    await send(client, topic, 'e f');
    const consumer = await client.subscribe({ topic, subscription: 's' });
    await consumer.seek(idOf('c'));
    assert.equal(textOf(await take(consumer, 3)), 'cde');
    await consumer.seek(time);
    assert.equal(textOf(await take(consumer, 2)), 'ef');
    await consumer.unsubscribe();
    assert.deepEqual(await admin('GET', 'subscriptions'), []);
  });

  it('reads to the end from any position, whether it starts or seeks there', async () => {
    const { client, topic } = setUp();
    const seeker = await client.createReader({ topic, start: 'earliest' });
    assert.equal(await seeker.hasMessageAvailable(), false);
    const idOf = await send(client, topic, 'a bcd');
    const time = await nextMillisecond();
    const laterIdOf = await send(client, topic, 'e fg');
    const cases: [Position, string][] = [
      ['earliest', 'abcdefg'],
      ['latest', ''],
      [idOf('a'), 'abcdefg'],
      [idOf('c'), 'cdefg'],
      [laterIdOf('g'), 'g'],
      [time, 'efg'],
      [new Date(0), 'abcdefg'],
      [await nextMillisecond(), ''],
    ];
    for (const [start, expected] of cases) {
      const reader = await client.createReader({ topic, start, receiveQueueSize: 1 });
      assert.equal(textOf(await readAll(reader)), expected, `start at ${String(start)}`);
      await seeker.seek(start);
      assert.equal(textOf(await readAll(seeker)), expected, `seek to ${String(start)}`);
    }
  });

  it('routes by key, spreads the rest evenly, and consumes every partition', async () => {
    const { client, topic, admin } = setUp();
    await admin('PUT', 'partitions', 3);
    const consumer = await client.subscribe({ topic, subscription: 's' });
    const producer = await client.createProducer({ topic });
    const keyed = await Promise.all(Array.from('abca', (key) => producer.send({ data: key, key })));
    const plain = await Promise.all(Array.from('uvwxyz', (data) => producer.send({ data })));
    assert.equal(keyed.map((id) => id.partition).join(''), '1201');
    assert.equal(
      plain
        .map((id) => id.partition)
        .sort()
        .join(''),
      '001122',
    );
    const messages = await take(consumer, 10);
    assert.deepEqual(new Set(messages.map(({ id }) => id)), new Set([...keyed, ...plain]));
    await Promise.all(messages.map((message) => consumer.ack(message)));
    assert.equal((await readAll(await client.createReader({ topic, start: 'earliest' }))).length, 10);
    await assert.rejects(consumer.seek(await producer.send({ data: '' })), { code: 'invalidArgument' });
  });

  it('stores and reads each message once, in order, while the topic is unloaded under it', async () => {
    const { client, topic, admin } = setUp();
    const reader = await client.createReader({ topic, start: 'latest' });
    const producer = await client.createProducer({ topic, pendingBytesMax: 50_000 });
    const numbers = Array.from({ length: 4000 }, (_, number) => `${number} `);
    const sends = Promise.all(numbers.map((data) => producer.send({ data })));
    const messages = [];
    for (let round = 0; round < 4; round++) {
      await admin('PUT', 'unload');
      messages.push(...(await take(reader, 1000)));
    }
    await sends;
    assert.equal(textOf(messages), numbers.join(''));
    assert.equal(await reader.hasMessageAvailable(), false);
  });
});
