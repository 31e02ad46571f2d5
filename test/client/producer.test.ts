import assert from 'node:assert/strict';
import { MessageId, type Batching } from '../../client/index.js';
import { partitionOfKey } from '../../client/routing.js';
import { decodePayload } from '../../lib/wire/payload.js';
import { eventually } from '../support/eventually.js';
import { confirmSend as confirm, useScriptedBrokers } from './scripted-broker.js';

describe("the client's producer", () => {
  const { start } = useScriptedBrokers();

  it("routes a key by Java's string hash, without its sign bit", () => {
    const hashOf = (key: string) => partitionOfKey(key, 2 ** 31);
    assert.equal(hashOf('hello'), 99_162_322);
    assert.equal(hashOf('Hello World'), -862_545_276 + 2 ** 31);
    assert.equal(hashOf('polygenelubricants'), 0);
    assert.equal(hashOf('😀'), 0xd83d * 31 + 0xde00);
  });

  it("batches a turn's sends, up to 1,000 messages or 128 KiB, unless told not to", async () => {
    const { broker, client } = await start();
    broker.on.send = confirm;
    const entriesOf = async (count: number, sizeBytes: number, batching = true) => {
      const producer = await client.createProducer({ topic: 't', batching });
      const before = broker.all('send').length;
      await Promise.all(Array.from({ length: count }, () => producer.send({ data: Buffer.alloc(sizeBytes) })));
      return broker
        .all('send')
        .slice(before)
        .map(({ body }) => body.messageCount);
    };
    assert.deepEqual(await entriesOf(2100, 1), [1000, 1000, 100]);
    assert.deepEqual(await entriesOf(5, 50_000), [2, 2, 1]);
    assert.deepEqual(await entriesOf(3, 1, false), [1, 1, 1]);
  });

  it('puts one key in a batch, unless told to mix them, and keeps the order of all sends by default', async () => {
    const { broker, client } = await start();
    broker.on.send = confirm;
    const entriesOf = async (batching?: Batching) => {
      const producer = await client.createProducer({ topic: 't', batching });
      const before = broker.all('send').length;
      await Promise.all(Array.from('aab--a', (key) => producer.send({ data: '', key: key === '-' ? undefined : key })));
      const sends = broker.all('send').slice(before);
      return sends
        .map(({ body, payload }) => `${decodePayload(payload).metadata.partitionKey}${body.messageCount}`)
        .join();
    };
    assert.deepEqual(
      [await entriesOf(), await entriesOf('byKey'), await entriesOf('mixed')],
      ['a2,b1,2,a1', 'a3,b1,2', 'a6'],
    );
  });

  it('resends only the chunks that have no receipt', async () => {
    const { broker, client } = await start();
    broker.on.connect = ({ reply }) => {
      reply({ connected: { serverVersion: 'scripted', maxMessageSize: 10_000 } });
    };
    const producer = await client.createProducer({ topic: 't', chunking: true });
    await assert.rejects(producer.send({ data: Buffer.alloc(25_000), key: 'k'.repeat(5001) }), { code: 'tooLarge' });
    const sent = producer.send({ data: Buffer.alloc(25_000) });
    const { socket } = await broker.nth('send', 2);
    confirm(await broker.nth('send', 0));
    broker.on.send = confirm;
    socket.end();
    assert.equal((await sent).earlierChunks.length, 2);
    assert.equal(
      broker
        .all('send')
        .map(({ payload }) => decodePayload(payload).metadata.chunkIndex)
        .join(),
      '0,1,2,1,2',
    );
  });

  it('waits for exclusive access beyond the operation time-out, and names its epoch on a reconnect', async () => {
    const { broker, client } = await start({ operationTimeoutMs: 1000, keepAliveMs: 1200 });
    broker.on.producer = ({ body: { requestId }, reply }) => {
      reply({ producerSuccess: { requestId, producerName: 'p', ready: false } });
    };
    const opening = client.createProducer({ topic: 't', accessMode: 'WaitForExclusive' });
    await broker.nth('ping', 0);
    const { body, reply, socket } = await broker.nth('producer', 0);
    reply({ producerSuccess: { requestId: body.requestId, producerName: 'p', topicEpoch: 4 } });
    await opening;
    socket.destroy();
    assert.equal((await broker.nth('producer', 1)).body.topicEpoch, '4');
  });

  it('keeps all 64 bits of ids and sequence ids', async () => {
    const { broker, client } = await start();
    broker.on.send = confirm;
    broker.on.producer = ({ body: { requestId }, reply }) => {
      reply({ producerSuccess: { requestId, producerName: 'p', lastSequenceId: String(2n ** 62n) } });
    };
    const producer = await client.createProducer({ topic: 't' });
    assert.deepEqual(await producer.send({ data: 'a' }), new MessageId(2n ** 53n + 1n, 2n ** 62n + 1n));
  });

  it('resends what is pending byte for byte, under the same name and a higher epoch', async () => {
    const { broker, client } = await start();
    const producer = await client.createProducer({ topic: 't', compression: 'zlib' });
    const sends = [producer.send({ data: 'a' }), producer.send({ data: 'b' })];
    const original = await broker.nth('send', 0);
    original.socket.destroy();
    const resent = await broker.nth('send', 1);
    assert.deepEqual([resent.body, resent.payload], [original.body, original.payload]);
    const { producerName, epoch, userProvidedName } = (await broker.nth('producer', 1)).body;
    assert.deepEqual([producerName, epoch, userProvidedName], ['generated', '1', false]);
    confirm(resent);
    assert.deepEqual((await Promise.all(sends)).map(String), [
      '9007199254740993:0:-1:0:2',
      '9007199254740993:0:-1:1:2',
    ]);
  });

  it('fails only the send that the broker does not allow', async () => {
    const { broker, client } = await start();
    broker.on.send = (send) => {
      if (send.body.sequenceId !== '1') confirm(send);
      else send.reply({ sendError: { ...send.body, error: 'NotAllowedError', message: 'not this one' } });
    };
    const producer = await client.createProducer({ topic: 't', batching: false });
    const outcomes = Promise.allSettled(['a', 'b', 'c'].map((data) => producer.send({ data })));
    await assert.rejects(producer.flush(), { code: 'notAllowed', message: /not this one/ });
    assert.deepEqual(
      (await outcomes).map(({ status }) => status),
      ['fulfilled', 'rejected', 'fulfilled'],
    );
    assert.equal(broker.all('producer').length, 1);
  });

  it('resends in order after a storage error, and after a receipt out of order', async () => {
    const { broker, client } = await start();
    const producer = await client.createProducer({ topic: 't', batching: false });
    const sends = Promise.all([producer.send({ data: 'a' }), producer.send({ data: 'b' })]);
    const { body, reply } = await broker.nth('send', 1);
    reply({ sendError: { ...body, sequenceId: 0, error: 'PersistenceError', message: 'disk' } });
    const second = await broker.nth('send', 3);
    broker.on.send = confirm;
    confirm(second);
    await sends;
    assert.equal(
      broker
        .all('send')
        .map((send) => send.body.sequenceId)
        .join(),
      '0,1,0,1,0,1',
    );
  });

  it('fails every send once a reconnect is refused for good', async () => {
    const { broker, client } = await start();
    const producer = await client.createProducer({ topic: 't', pendingBytesMax: 1 });
    broker.on.producer = ({ body: { requestId }, reply }) => {
      reply({ error: { requestId, error: 'TopicNotFound', message: 'deleted' } });
    };
    broker.on.send = ({ socket }) => socket.destroy();
    const sends = Array.from({ length: 20_000 }, () => producer.send({ data: 'a' }));
    await Promise.all(sends.map((send) => assert.rejects(send, { code: 'notFound' })));
  });

  it('fails its sends while the disks are full, and works again once they are not', async () => {
    const { broker, client } = await start();
    const producer = await client.createProducer({ topic: 't' });
    const accept = broker.on.producer;
    broker.on.producer = ({ body: { requestId }, reply }) => {
      reply({ error: { requestId, error: 'ProducerBlockedQuotaExceededException', message: 'no room' } });
    };
    broker.on.send = ({ socket }) => socket.destroy();
    for (const data of ['a', 'b']) await assert.rejects(producer.send({ data }), { code: 'full', message: /no room/ });
    await assert.rejects(client.createProducer({ topic: 't' }), { code: 'full' });
    Object.assign(broker.on, { producer: accept, send: confirm });
    await eventually(() => producer.send({ data: 'c' }));
  });

  it('holds sends back while too much awaits a receipt', async () => {
    const { broker, client } = await start();
    const producer = await client.createProducer({ topic: 't', pendingBytesMax: 20_000 });
    const sends = Array.from({ length: 3 }, () => producer.send({ data: Buffer.alloc(10_000) }));
    let isReady = false;
    const ready = producer.ready().then(() => (isReady = true));
    const first = await broker.nth('send', 0);
    assert.deepEqual([first.body.messageCount, isReady], [2, false]);
    broker.on.send = confirm;
    confirm(first);
    await Promise.all([...sends, ready]);
  });

  it('times out sends, those held back too, and takes no late receipt for a later send', async () => {
    const { broker, client } = await start();
    const producer = await client.createProducer({ topic: 't', sendTimeoutMs: 1500, pendingBytesMax: 1 });
    await Promise.all(['a', 'b'].map((data) => assert.rejects(producer.send({ data }), { code: 'timeout' })));
    await broker.nth('send', 1);
    broker.on.send = () => {
      broker.all('send').forEach(confirm);
    };
    assert.equal((await producer.send({ data: 'c' })).entryId, 2n);
  });

  it('refuses a message that is too large or malformed, and goes on', async () => {
    const { broker, client } = await start();
    broker.on.send = confirm;
    const producer = await client.createProducer({ topic: 't' });
    await assert.rejects(producer.send({ data: Buffer.alloc((5 << 20) + 1) }), { code: 'tooLarge' });
    for (const fields of [
      { data: 1 },
      { key: 1 },
      { properties: { a: 1 } },
      { eventTime: NaN },
      { orderingKey: 1 },
      { deliverAfterMs: NaN },
      { deliverAt: 1, deliverAfterMs: 1 },
    ]) {
      await assert.rejects(producer.send({ data: '', ...(fields as object) }), { code: 'invalidArgument' });
    }
    assert.equal((await producer.send({ data: 'a' })).entryId, 0n);
  });
});
