import assert from 'node:assert/strict';
import type { Consumer, Message } from '../../client/index.js';
import type { ProducerInput } from '../../proto/generated/pulsar/Producer.js';
import { payloadOf, RawClient } from '../broker/raw-client.js';
import { batchOf } from '../compaction/batches.js';
import { eventually } from '../support/eventually.js';
import { numbered, readAll, receiveMany, sendAll, texts } from '../support/messages.js';
import { Regions, type Side } from '../support/peering.js';
import { LiveConsumer } from './live-consumer.js';

const payloadsOf = (bodies: string[]) => bodies.map((body, sequenceId) => payloadOf(sequenceId, body));

async function connect({ broker }: Side, topic: string, fields: ProducerInput = {}) {
  const raw = await RawClient.open(broker.serviceUrl);
  const producer = { topic, producerId: 1, requestId: 1, producerName: 'p', ...fields };
  return { raw, ...(await raw.ask({ producer }, 'producerSuccess')) };
}

/** On one connection. Resolves to the offsets in the receipts. */
async function send(side: Side, topic: string, payloads: readonly Buffer[], fields: ProducerInput = {}) {
  const { raw } = await connect(side, topic, fields);
  for (const [sequenceId, payload] of payloads.entries()) raw.send(sequenceId, payload);
  const offsets = await raw.receipts(payloads.length);
  await raw.ask({ closeProducer: { producerId: 1, requestId: 2 } }, 'success');
  raw.socket.destroy();
  return offsets;
}

/** What comes before a last message, which is sent now and acknowledged. */
async function receiveRest(side: Side, topic: string, consumer: Consumer) {
  const end = `the end in ${side.name}`;
  await sendAll(side.client, topic, [end]);
  const messages: Message[] = [];
  for (;;) {
    const message = await consumer.receive({ timeoutMs: 30_000 });
    const text = message.data.toString();
    if (text.startsWith('the end')) await consumer.ack(message);
    else messages.push(message);
    if (text === end) return messages;
  }
}

const backlogIs = (side: Side, topic: string, count: number, name = 's') =>
  eventually(async () => {
    assert.equal((await side.admin.stats(topic)).subscriptions[name]?.msgBacklog, count, side.name);
  });

describe('a producer that fails over', () => {
  let regions: Regions;
  let east: Side;
  let west: Side;
  let north: Side;

  before(async () => {
    regions = await Regions.start(['east', 'west', 'north']);
    [east, west, north] = [regions.get('east'), regions.get('west'), regions.get('north')];
  });
  afterEach(() => {
    regions.heal();
  });
  after(() => regions.stop());

  const subscribe = (side: Side, topic: string, type: 'Shared' | 'Exclusive' = 'Shared') =>
    side.client.subscribe({ topic, subscription: 's', type, initialPosition: 'earliest' });

  async function rejoin(topic: string, entryCount: number) {
    regions.heal();
    for (const { admin } of regions.all) {
      await eventually(async () => {
        assert.equal((await admin.internalStats(topic)).numberOfEntries, entryCount);
      });
    }
  }

  async function unloadAll(topic: string) {
    for (const { admin } of regions.all) await admin.write('PUT', `persistent/${topic}/unload`);
  }

  it('has each message delivered once in every region, to every kind of consumer, whenever that comes', async () => {
    const topic = 'acme/geo/once';
    const bodies = numbered(6);
    const payloads = payloadsOf(bodies);
    regions.isolate(east);
    await send(east, topic, payloads.slice(0, 4));
    await send(west, topic, payloads.slice(2));
    await west.admin.write('PUT', `persistent/${topic}/unload`);
    await rejoin(topic, 8);
    for (const side of regions.all) assert.deepEqual((await readAll(side.client, topic)).sort(), bodies);
    await unloadAll(topic);
    for (const side of regions.all) {
      for (const type of ['Exclusive', 'Failover', 'Shared', 'Key_Shared'] as const) {
        const subscription = `${side.name} ${type}`;
        const consumer = await side.client.subscribe({ topic, subscription, type, initialPosition: 'earliest' });
        assert.deepEqual(texts(await receiveRest(side, topic, consumer)).sort(), bodies);
        await consumer.close();
      }
    }
  });

  it('leaves a backlog that counts each message once, and a last id that a reader reaches', async () => {
    const topic = 'acme/geo/counted';
    const payloads = payloadsOf(['a', 'b']);
    regions.isolate(east);
    for (const side of [east, west]) await send(side, topic, payloads);
    await rejoin(topic, 4);
    const consumer = await subscribe(west, topic);
    for (const side of regions.all) await backlogIs(side, topic, 2);
    assert.deepEqual(await readAll(west.client, topic), ['a', 'b']);
    for (const message of await receiveMany(consumer, 2)) await consumer.ack(message);
    for (const side of regions.all) await backlogIs(side, topic, 0);
    await consumer.close();
    await east.admin.write('POST', `persistent/${topic}/subscription/s/resetcursor/1`);
    for (const side of regions.all) await backlogIs(side, topic, 2);
    assert.deepEqual(texts(await receiveRest(west, topic, await subscribe(west, topic))), ['a', 'b']);
  });

  it('costs a consumer that moves neither a repeat nor a message that it had only been sent', async () => {
    const topic = 'acme/geo/moved';
    const payloads = payloadsOf(['acked before', 'acked after', 'never acked']);
    regions.isolate(east);
    for (const side of [east, west]) await send(side, topic, payloads);
    const consumer = await subscribe(west, topic);
    const [first, second] = await receiveMany(consumer, 3);
    await consumer.ack(first ?? assert.fail());
    await rejoin(topic, 6);
    await unloadAll(topic);
    await consumer.ack(second ?? assert.fail());
    await receiveRest(west, topic, consumer);
    await consumer.close();
    await regions.caughtUp(topic);
    await backlogIs(east, topic, 1);
    assert.deepEqual(texts(await receiveRest(east, topic, await subscribe(east, topic))), ['never acked']);
  });

  it('costs a reader that moves no repeat, though its last message is the hidden twin there', async () => {
    const topic = 'acme/geo/reader';
    const payloads = payloadsOf(['a', 'b', 'c']);
    regions.isolate(east);
    for (const side of [east, west]) await send(side, topic, payloads);
    await rejoin(topic, 6);
    const reader = await new LiveConsumer({ topic, durable: false, subscription: 'r' }).moveTo(west);
    assert.deepEqual(texts(await reader.take(2)), ['a', 'b']);
    await reader.moveTo(east);
    assert.deepEqual(texts(await reader.take(1)), ['c']);
    assert.equal(await reader.hasMessageAvailable(), false);
    await reader.leave();
  });

  it('loses no message to a cumulative ack that passes a twin of what the consumer was never sent', async () => {
    const topic = 'acme/geo/passed';
    const resent = payloadOf(0, 'resent');
    regions.isolate(east);
    for (const side of [east, west]) await send(side, topic, [resent]);
    const consumer = await west.client.subscribe({ topic, subscription: 's', initialPosition: 'latest' });
    regions.heal();
    for (const side of [west, north]) regions.cut(side, east);
    await eventually(async () => {
      assert.equal((await west.admin.internalStats(topic)).numberOfEntries, 2);
    });
    await sendAll(west.client, topic, ['later']);
    const messages = await receiveMany(consumer, 1);
    assert.deepEqual(texts(messages), ['later']);
    await consumer.ackCumulative(messages[0] ?? assert.fail());
    await consumer.close();
    await (await subscribe(east, topic)).close();
    await backlogIs(west, topic, 1);
    assert.deepEqual(texts(await receiveRest(west, topic, await subscribe(west, topic))), ['resent']);
  });

  it('has the acks inside a batch count for its twin', async () => {
    const topic = 'acme/geo/batch';
    const pairs = numbered(4).map((value) => ['key', value] as const);
    const batch = batchOf(pairs, { publishTime: Date.now() });
    regions.isolate(east);
    for (const side of [east, west]) await send(side, topic, [batch]);
    const consumer = await subscribe(west, topic);
    const messages = await receiveMany(consumer, 4);
    await consumer.ack(messages[0] ?? assert.fail());
    await rejoin(topic, 2);
    await consumer.ack(messages[2] ?? assert.fail());
    await consumer.close();
    // Acks travel ahead of entries.
    await sendAll(west.client, topic, ['the end of the acks']);
    await rejoin(topic, 3);
    assert.deepEqual(texts(await receiveRest(east, topic, await subscribe(east, topic))), ['m1', 'm3']);
  });

  it('has a chunked message put together once, from the chunks of two regions', async () => {
    const topic = 'acme/geo/chunks';
    const publishTime = Date.now();
    const chunks = ['one ', 'two ', 'three'].map((part, chunkIndex) =>
      payloadOf(0, part, { publishTime, chunkUuid: 'p-0', chunkIndex, chunkCount: 3, chunkedSize: 13 }),
    );
    regions.isolate(east);
    await send(east, topic, chunks.slice(0, 2));
    await send(west, topic, chunks);
    await rejoin(topic, 5);
    const consumer = await subscribe(east, topic);
    const messages = await receiveRest(east, topic, consumer);
    assert.deepEqual(texts(messages), ['one two three']);
    await consumer.ack(messages[0] ?? assert.fail());
    for (const side of regions.all) await backlogIs(side, topic, 0);
    assert.deepEqual(await readAll(west.client, topic), ['one two three', 'the end in east']);
  });

  it('has a delayed message come due once', async () => {
    const topic = 'acme/geo/delayed';
    const deliverAtTime = Date.now() + 1500;
    const due = payloadOf(0, 'due', { deliverAtTime });
    regions.isolate(east);
    for (const side of [east, west]) await send(side, topic, [due]);
    await rejoin(topic, 2);
    await send(west, topic, [payloadOf(1, 'due later', { deliverAtTime: deliverAtTime + 1 })]);
    assert.deepEqual(texts(await receiveMany(await subscribe(west, topic), 2)), ['due', 'due later']);
  });

  it('leaves the same versions of a key in the compaction of every region', async () => {
    const topic = 'acme/geo/compacted';
    const version = (id: number, partitionKey: string, body: string) => payloadOf(id, body, { partitionKey });
    const resent = [version(0, 'shared', 'first'), version(1, 'own', 'only')];
    regions.isolate(east);
    await send(east, topic, resent);
    const storedByMs = Date.now();
    await eventually(() => {
      assert(Date.now() > storedByMs);
    });
    await send(west, topic, [version(0, 'shared', 'second')], { producerName: 'other' });
    await send(west, topic, resent);
    await rejoin(topic, 5);
    for (const { admin, client } of regions.all) {
      await admin.write('PUT', `persistent/${topic}/compaction`);
      await eventually(async () => {
        assert.equal((await admin.get<{ status: string }>(`persistent/${topic}/compaction`)).status, 'SUCCESS');
      });
      const values: string[] = [];
      const reader = await client.createReader({ topic, start: 'earliest', readCompacted: true });
      for await (const { data } of reader.backlog()) values.push(data.toString());
      assert.deepEqual(values.sort(), ['only', 'second']);
    }
  });

  it('keeps its order in a third region, though the original has reached the second ahead of it', async () => {
    const topic = 'acme/geo/ahead';
    const payloads = payloadsOf(['a', 'b', 'c']);
    regions.isolate(north);
    await send(east, topic, payloads.slice(0, 2));
    await regions.caughtUp(topic, [east, west]);
    assert.deepEqual(await send(west, topic, payloads), [2, 3, 4]);
    assert.deepEqual(await send(west, topic, payloads), [2, 3, 4]);
    regions.heal();
    regions.cut(east, north);
    await regions.caughtUp(topic, [west, north]);
    await rejoin(topic, 5);
    for (const side of regions.all) assert.deepEqual(await readAll(side.client, topic), ['a', 'b', 'c']);
  });

  it('may do so twice and then fail back, with all three regions apart', async () => {
    const topic = 'acme/geo/thrice';
    const bodies = numbered(5);
    const payloads = payloadsOf(bodies);
    for (const side of regions.all) regions.isolate(side);
    await send(east, topic, payloads.slice(0, 2));
    await send(west, topic, payloads.slice(0, 3));
    await send(north, topic, payloads.slice(1, 4));
    await send(east, topic, payloads.slice(1));
    await rejoin(topic, 11);
    for (const side of regions.all) assert.deepEqual((await readAll(side.client, topic)).sort(), bodies);
    const consumer = await subscribe(north, topic, 'Exclusive');
    await consumer.ackCumulative((await receiveMany(consumer, 5)).at(-1) ?? assert.fail());
    for (const side of regions.all) await backlogIs(side, topic, 0);
  });

  describe('under the deduplication policy', () => {
    before(async () => {
      await regions.createNamespace('acme/unique', ['east', 'west', 'north']);
      await east.admin.write('POST', 'namespaces/acme/unique/deduplication', true);
      for (const { admin } of regions.all) {
        await eventually(async () => {
          assert.equal(await admin.get('namespaces/acme/unique/deduplication'), true);
        });
      }
    });

    it('is not mistaken for another that also counts from 0, while the link comes and goes', async () => {
      const topic = 'acme/unique/flapping';
      const open = (side: Side, name: string) => side.client.createProducer({ topic, name, batching: false });
      const producers = await Promise.all([open(east, 'one'), open(east, 'two'), open(west, 'one')]);
      const sent: string[] = [];
      for (let round = 0; round < 4; round++) {
        if (round % 2 === 0) regions.isolate(east);
        for (const [index, producer] of producers.entries()) {
          const bodies = numbered(20, `${index}-`, 20 * round);
          await Promise.all(bodies.map((data) => producer.send({ data })));
          sent.push(...bodies);
        }
        if (round % 2 === 0) await rejoin(topic, sent.length);
      }
      await rejoin(topic, sent.length);
      for (const side of regions.all) assert.deepEqual((await readAll(side.client, topic)).sort(), sent.sort());
    });

    for (const accessMode of ['Shared', 'Exclusive'] as const) {
      it(`loses nothing to the ids of its earlier run, if it is ${accessMode} and was restarted elsewhere`, async () => {
        const topic = `acme/unique/restarted-${accessMode}`;
        regions.isolate(east);
        await send(east, topic, [payloadOf(100, 'first run')], { accessMode });
        const { raw, topicEpoch, lastSequenceId } = await connect(west, topic, { accessMode });
        assert.equal(lastSequenceId, '-1');
        raw.socket.destroy();
        const moved = await connect(east, topic, { accessMode, topicEpoch });
        await east.admin.write('PUT', `persistent/${topic}/unload`);
        const back = { accessMode, topicEpoch: moved.topicEpoch };
        await send(east, topic, [payloadOf(0, 'second run')], back);
        assert.deepEqual(await send(east, topic, [payloadOf(0, 'a repeat')], back), [-1]);
        assert.deepEqual(await readAll(east.client, topic), ['first run', 'second run']);
      });
    }
  });

  describe('with the topic to itself', () => {
    const exclusive = { accessMode: 'Exclusive' } as const;

    async function refusal({ broker }: Side, topic: string, topicEpoch: string) {
      const raw = await RawClient.open(broker.serviceUrl);
      const producer = { topic, producerId: 1, requestId: 1, producerName: 'old', topicEpoch, ...exclusive };
      return (await raw.ask({ producer }, 'error')).error;
    }

    it('keeps it, however many have had it in the new region before', async () => {
      const topic = 'acme/geo/kept';
      let lastEpoch = 0;
      for (let count = 0; count < 3; count++)
        lastEpoch = Number((await connect(west, topic, { accessMode: 'ExclusiveWithFencing' })).topicEpoch);
      await eventually(() => {
        assert(Date.now() > lastEpoch);
      });
      const { topicEpoch } = await connect(east, topic, exclusive);
      assert.equal((await connect(west, topic, { ...exclusive, topicEpoch })).topicEpoch, topicEpoch);
    });

    it('does not get it back from the one that fenced it, by reaching the new region first', async () => {
      const topic = 'acme/geo/fenced';
      const old = await connect(east, topic, { ...exclusive, producerName: 'old' });
      const { topicEpoch } = await connect(east, topic, { accessMode: 'ExclusiveWithFencing' });
      const { raw } = await connect(west, topic, { ...exclusive, producerName: 'old', topicEpoch: old.topicEpoch });
      await connect(west, topic, { ...exclusive, topicEpoch });
      await raw.next('closeProducer');
      assert.equal(await refusal(west, topic, old.topicEpoch), 'ProducerFenced');
    });
  });
});
