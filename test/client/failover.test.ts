import assert from 'node:assert/strict';
import type { FailoverOptions } from '../../client/index.js';
import { decodePayload } from '../../lib/wire/payload.js';
import { receiveMany, texts } from '../support/messages.js';
import { confirmAck, confirmSend, deliver, useScriptedBrokers } from './scripted-broker.js';

describe("the client's failover between clusters", () => {
  const { startBroker, connect } = useScriptedBrokers();
  const setUp = async (failover: FailoverOptions = {}, connectTimeoutMs?: number) => {
    const [east, west] = [await startBroker(), await startBroker()];
    const moves: string[] = [];
    const client = connect({
      serviceUrl: [east.url, { serviceUrl: west.url, token: 'for west' }],
      token: 'for east',
      connectTimeoutMs,
      failover: { afterMs: 100, backAfterMs: 100, onMove: (url) => moves.push(url), ...failover },
    });
    return { east, west, client, moves };
  };

  it('starts in the first cluster that answers, with its own token, and says when none does', async () => {
    const { east, west, client, moves } = await setUp({ afterMs: 600_000 });
    east.stop();
    west.stop();
    await assert.rejects(client.createProducer({ topic: 't' }), { code: 'unreachable', message: /no other cluster/ });
    await west.start();
    await client.createProducer({ topic: 't' });
    assert.deepEqual([client.serviceUrl, moves], [west.url, [west.url]]);
    assert.deepEqual(new Set(west.all('connect').map(({ body }) => body.authData.toString())), new Set(['for west']));
  });

  it('stays through an outage that is shorter than its patience', async () => {
    const { east, west, client } = await setUp({ afterMs: 600_000 });
    const producer = await client.createProducer({ topic: 't' });
    const accept = east.on.connect;
    east.on.connect = (received) => (east.all('connect').length < 6 ? received.socket.destroy() : accept?.(received));
    east.on.send = confirmSend;
    (await east.nth('producer', 0)).socket.destroy();
    await Promise.all([producer.send({ data: 'a' }), client.createProducer({ topic: 'u' })]);
    assert.deepEqual(west.all('connect'), []);
  });

  it('leaves a cluster that has gone silent, and resends there byte for byte', async () => {
    const { east, west, client } = await setUp({}, 1000);
    const producer = await client.createProducer({ topic: 't' });
    delete east.on.connect;
    delete east.on.ping;
    west.on.send = confirmSend;
    await producer.send({ data: 'a' });
    assert.deepEqual((await west.nth('send', 0)).payload, (await east.nth('send', 0)).payload);
  });

  it("numbers its sends anew where the next cluster's deduplication would drop them, and leaves its epoch behind", async () => {
    const { east, west, client } = await setUp();
    for (const [broker, lastSequenceId] of [
      [east, -1],
      [west, 41],
    ] as const) {
      broker.on.producer = ({ body: { requestId }, reply }) => {
        reply({ producerSuccess: { requestId, producerName: 'p', lastSequenceId, topicEpoch: 3 } });
      };
    }
    const producer = await client.createProducer({ topic: 't', name: 'p', accessMode: 'Exclusive', batching: false });
    const sends = Promise.all(['a', 'b'].map((data) => producer.send({ data })));
    west.on.send = confirmSend;
    east.stop();
    await sends;
    const stored = west.all('send').map(({ payload }) => decodePayload(payload));
    assert.deepEqual(
      stored.map(({ metadata, body }) => `${metadata.sequenceId}${body.toString()}`),
      ['42a', '43b'],
    );
    assert.equal((await west.nth('producer', 0)).body.topicEpoch, '-1');
  });

  it('waits for a topic that the next cluster does not have yet', async () => {
    const { east, west, client } = await setUp();
    const producer = await client.createProducer({ topic: 't' });
    const accept = west.on.producer;
    west.on.producer = ({ body: { requestId }, reply }) => {
      reply({ error: { requestId, error: 'TopicNotFound', message: 'not yet' } });
      Object.assign(west.on, { producer: accept, send: confirmSend });
    };
    east.stop();
    await producer.send({ data: 'a' });
    assert.equal(west.all('producer').length, 2);
  });

  it('goes back only once its sends are confirmed, so that each goes to one cluster', async () => {
    const { east, west, client, moves } = await setUp();
    east.stop();
    const producer = await client.createProducer({ topic: 't' });
    east.on.send = confirmSend;
    // One receipt is always owed, for as long as the client writes.
    west.on.send = (send) => setTimeout(confirmSend, 30, send);
    await east.start();
    const sends = [];
    while (east.all('send').length === 0) {
      sends.push(producer.send({ data: '' }));
      await new Promise(setImmediate);
    }
    await Promise.all(sends);
    const counts = [...west.all('send'), ...east.all('send')].map(({ body }) => body.messageCount);
    assert.deepEqual([counts.reduce((a, b) => a + b), moves], [sends.length, [west.url, east.url]]);
  });

  it("shows the next cluster none of the old one's ids, and drops what it had queued", async () => {
    const { east, west, client } = await setUp();
    const consumer = await client.subscribe({ topic: 't', subscription: 's', ackTimeoutMs: 60_000 });
    deliver(await east.nth('flow', 0), 5, 'abc');
    const [a, b] = [await consumer.receive(), await consumer.receive()];
    const pending = consumer.ack(a);
    await east.nth('ack', 0);
    east.stop();
    const flow = await west.nth('flow', 0);
    consumer.nack(b, 0);
    consumer.redeliver([b]);
    assert.deepEqual([await pending, await consumer.ack(b), await consumer.ackCumulative(b)], [false, false, false]);
    await assert.rejects(consumer.seek(b.id), { code: 'invalidArgument', message: /another cluster/ });
    west.on.ack = confirmAck;
    deliver(flow, 0, 'x');
    const x = await consumer.receive();
    assert.deepEqual([x.data.toString(), await consumer.ackCumulative(x)], ['x', true]);
    assert.deepEqual(
      west.all('ack').map(({ body }) => body.messageIds[0]?.entryId),
      ['0'],
    );
    assert.deepEqual(west.all('redeliver'), []);
    const { initialPosition, replicateState } = (await west.nth('subscribe', 0)).body;
    assert.deepEqual([initialPosition, replicateState], ['earliest', true]);
  });

  it('resumes a reader by time in a new cluster and by its own place in a known one, each message once', async () => {
    const { east, west, client } = await setUp({ readerRewindMs: 100_000 });
    const publishTimeMs = Date.now() - 500_000;
    const log = async (broker: typeof east, flowIndex: number, firstEntryId: number, letters: string) => {
      const flow = await broker.nth('flow', flowIndex);
      Array.from(letters).forEach((letter, at) => {
        deliver(flow, firstEntryId + at, letter, {}, { sequenceId: BigInt(letter.charCodeAt(0)), publishTimeMs });
      });
    };
    west.on.getLastMessageId = ({ body: { requestId }, reply }) => {
      const id = { ledgerId: 7, entryId: 49 };
      reply({ getLastMessageIdResponse: { requestId, lastMessageId: id, markDeletePosition: id } });
    };
    const reader = await client.createReader({ topic: 't', start: 'earliest', receiveQueueSize: 40 });
    await log(east, 0, 0, 'ab');
    assert.equal(texts(await receiveMany(reader, 2)).join(''), 'ab');
    east.stop();
    await log(west, 0, 50, 'xaby');
    const { startMessageId, startRollbackSeconds } = (await west.nth('subscribe', 0)).body;
    assert.deepEqual([startMessageId?.entryId, Math.floor(Number(startRollbackSeconds) / 100)], ['-1', 6]);
    assert.equal(texts(await receiveMany(reader, 2)).join(''), 'xy');
    await east.start();
    await log(east, 1, 1, 'bcxyd');
    assert.equal((await east.nth('subscribe', 1)).body.startMessageId?.entryId, '1');
    assert.equal(texts(await receiveMany(reader, 2)).join(''), 'cd');
  });

  for (const [name, rollbackMinutes] of [
    ['earliest', 0],
    ['latest', 61],
    ['yesterday', 1441],
  ] as const) {
    it(`takes a reader from ${name} back over all that it may be owed in a new cluster, whatever the lag`, async () => {
      const { east, west, client } = await setUp();
      for (const broker of [east, west]) {
        broker.on.getLastMessageId = ({ body: { requestId }, reply }) => {
          const id = { ledgerId: 7, entryId: 0 };
          reply({ getLastMessageIdResponse: { requestId, lastMessageId: id, markDeletePosition: id } });
        };
      }
      east.on.seek = ({ body: { requestId }, reply }) => {
        reply({ success: { requestId } });
      };
      const start = name === 'yesterday' ? new Date(Date.now() - 86_400_000) : name;
      const reader = await client.createReader({ topic: 't', start });
      const flow = await east.nth('flow', 0);
      deliver(flow, 1, 'a', {}, { producerName: 'lagging', publishTimeMs: Date.now() - 3_600_000 });
      deliver(flow, 2, 'b', {}, { producerName: 'local', publishTimeMs: Date.now() });
      await receiveMany(reader, 2);
      east.stop();
      const { startMessageId, startRollbackSeconds } = (await west.nth('subscribe', 0)).body;
      const minutes = Math.floor(Number(startRollbackSeconds) / 60);
      assert.deepEqual([startMessageId?.entryId, minutes], ['-1', rollbackMinutes]);
    });
  }

  it('drops no later entry as a copy once it has repeated an earlier one of a compacted topic', async () => {
    const { east, west, client } = await setUp({ afterMs: 1000 });
    const reader = await client.createReader({ topic: 't', start: 'earliest', readCompacted: true });
    const count = 100_010;
    const flow = await east.nth('flow', 0);
    for (let at = 0; at < count; at++) {
      deliver(flow, at, 'a', {}, { sequenceId: BigInt(at) });
      if (at % 1000 === 999 || at === count - 1) await receiveMany(reader, (at % 1000) + 1);
    }
    east.stop();
    const next = await west.nth('flow', 0);
    [0, count - 1, count].forEach((at, index) => {
      deliver(next, at, String(index), {}, { sequenceId: BigInt(at) });
    });
    assert.deepEqual(texts(await receiveMany(reader, 2)), ['0', '1']);
  });

  it('sends pending acks to another region of Geminga before it asks for messages, but to no cluster of the same name', async () => {
    for (const [next, isSent] of [
      ['west', true],
      ['east', false],
    ] as const) {
      const { east, west, client } = await setUp();
      for (const [broker, region] of [
        [east, 'east'],
        [west, next],
      ] as const) {
        broker.on.connect = ({ reply }) => {
          reply({ connected: { serverVersion: 'scripted', protocolVersion: 21, region } });
        };
      }
      west.on.ack = confirmAck;
      let acksBeforeFlow = -1;
      west.on.flow = () => (acksBeforeFlow = west.all('ack').length);
      const consumer = await client.subscribe({ topic: 't', subscription: 's' });
      deliver(await east.nth('flow', 0), 5, 'a');
      const pending = consumer.ack(await consumer.receive());
      await east.nth('ack', 0);
      east.stop();
      await west.nth('flow', 0);
      assert.deepEqual([await pending, acksBeforeFlow], [isSent, Number(isSent)]);
    }
  });

  it('follows a topic that has migrated, with its token, and leaves its other topics where they are', async () => {
    const [old, target] = [await startBroker(), await startBroker()];
    const client = connect({ serviceUrl: old.url, token: 'secret' });
    const producer = await client.createProducer({ topic: 't' });
    const consumer = await client.subscribe({ topic: 't', subscription: 's' });
    const flow = await old.nth('flow', 0);
    deliver(flow, 5, 'a');
    const message = await consumer.receive();
    const sent = producer.send({ data: 'b' });
    const { body, reply, payload } = await old.nth('send', 0);
    const [{ producerId }, { consumerId }] = [body, flow.body];
    target.on.send = confirmSend;
    reply({ topicMigrated: { resourceId: producerId, resourceKind: 'producer', brokerUrl: target.url } });
    reply({ closeProducer: { producerId, requestId: -1 } });
    reply({ topicMigrated: { resourceId: consumerId, resourceKind: 'consumer', brokerUrl: target.url } });
    reply({ closeConsumer: { consumerId, requestId: -1 } });
    await Promise.all([sent, target.nth('flow', 0)]);
    assert.deepEqual((await target.nth('send', 0)).payload, payload);
    assert.equal((await target.nth('connect', 0)).body.authData.toString(), 'secret');
    assert.equal(await consumer.ack(message), false);
    await client.createProducer({ topic: 'other' });
    assert.deepEqual([old.all('producer').length, target.all('producer').length], [2, 1]);
  });

  it('ends a producer whose topic has migrated to no address that it may use', async () => {
    const old = await startBroker();
    const producer = await connect({ serviceUrl: old.url }).createProducer({ topic: 't' });
    old.on.send = ({ body: { producerId }, reply }) => {
      reply({
        topicMigrated: { resourceId: producerId, resourceKind: 'producer', brokerUrlTls: 'pulsar+ssl://127.0.0.1:1' },
      });
    };
    await assert.rejects(producer.send({ data: 'a' }), { code: 'notSupported', message: /names no plain address/ });
  });
});
