import assert from 'node:assert/strict';
import { draftOf, encodeEntry } from '../../client/entry-writer.js';
import type { Consumer, Reader } from '../../client/index.js';
import { encodePayload } from '../../lib/wire/payload.js';
import type { DeliveryInput } from '../../proto/generated/pulsar/Delivery.js';
import { useScriptedBrokers, type Received, type ScriptedBroker } from './scripted-broker.js';

type Flow = Received<{ consumerId: string }>;

/** Each letter is a message. */
function deliver({ body: { consumerId }, reply }: Flow, entryId: number, letters: string, fields: DeliveryInput = {}) {
  const header = { producerName: 'p', sequenceId: 0n, publishTimeMs: 1, compression: 'none' as const };
  const drafts = Array.from(letters, (data) => draftOf({ data }));
  reply({ delivery: { consumerId, messageId: { ledgerId: 7, entryId }, ...fields } }, encodeEntry(header, drafts));
}

function confirm({ body: { consumerId, requestId }, reply }: Received<{ consumerId: string; requestId: string }>) {
  reply({ ackResponse: { consumerId, requestId } });
}

async function take(source: Consumer | Reader, count: number) {
  const messages = await Promise.all(Array.from({ length: count }, () => source.receive()));
  return messages.map(({ data }) => data.toString()).join('');
}

const grants = (broker: ScriptedBroker) =>
  broker
    .all('flow')
    .map(({ body }) => body.permits)
    .join();

describe("the client's consumer", () => {
  const { start } = useScriptedBrokers();
  const subscribe = async (receiveQueueSize?: number) => {
    const { broker, client } = await start();
    const consumer = await client.subscribe({ topic: 't', subscription: 's', receiveQueueSize });
    return { broker, consumer, flow: await broker.nth('flow', 0) };
  };

  it('grants permits only for what the application took, and skips what an ack set leaves out', async () => {
    const { broker, consumer, flow } = await subscribe(4);
    deliver(flow, 0, 'abcdef', { ackSet: [0b111010] });
    assert.equal(await take(consumer, 3), 'bde');
    await consumer.close();
    assert.equal(grants(broker), '4,3');
  });

  it("sends a turn's acks as one command, with an ack set for a batch that is not complete", async () => {
    const { broker, consumer, flow } = await subscribe();
    broker.on.ack = confirm;
    deliver(flow, 0, 'ab');
    deliver(flow, 1, 'x'.repeat(66));
    const messages = await Promise.all(Array.from({ length: 68 }, () => consumer.receive()));
    await Promise.all(messages.filter((_, at) => at < 3 || at === 67).map((message) => consumer.ack(message)));
    assert.deepEqual(
      broker.all('ack').map(({ body }) => body.messageIds.map(({ entryId, ackSet }) => [entryId, ackSet])),
      [
        [
          ['0', []],
          ['1', ['-2', '1']],
        ],
      ],
    );
  });

  it('resolves an ack only on a receipt, sending it again after a reconnect', async () => {
    const { broker, consumer, flow } = await subscribe();
    deliver(flow, 0, 'a');
    let isConfirmed = false;
    const acked = consumer.ack(await consumer.receive()).then(() => (isConfirmed = true));
    const first = await broker.nth('ack', 0);
    first.reply({ closeConsumer: { consumerId: first.body.consumerId, requestId: -1 } });
    const second = await broker.nth('ack', 1);
    assert.deepEqual([second.body.messageIds, isConfirmed], [first.body.messageIds, false]);
    confirm(second);
    await acked;
  });

  it('rejects an ack that the broker refuses', async () => {
    const { broker, consumer, flow } = await subscribe();
    broker.on.ack = ({ body, reply }) => {
      reply({ ackResponse: { ...body, error: 'NotAllowedError', message: 'no' } });
    };
    deliver(flow, 0, 'a');
    await assert.rejects(consumer.ackCumulative(await consumer.receive()), { code: 'notAllowed' });
  });

  it('drops what was queued or on its way before a rewind, and returns its permits', async () => {
    const { broker, consumer, flow } = await subscribe(2);
    deliver(flow, 0, 'ab', { consumerEpoch: 0 });
    await consumer.receive();
    consumer.redeliver();
    const { consumerEpoch } = (await broker.nth('redeliver', 0)).body;
    deliver(flow, 1, 'c', { consumerEpoch: 0 });
    deliver(flow, 0, 'ab', { consumerEpoch });
    assert.equal(await take(consumer, 2), 'ab');
    await consumer.close();
    assert.equal(grants(broker), '2,1,1,1,2');
  });

  it('reports a message that it cannot read in its place, and goes on', async () => {
    const { consumer, flow } = await subscribe();
    const sealed = encodePayload(
      { producerName: 'p', sequenceId: 0, publishTime: 1, encryptionKeys: [Buffer.from('k')] },
      Buffer.alloc(1),
    );
    flow.reply({ delivery: { consumerId: flow.body.consumerId, messageId: { ledgerId: 7, entryId: 0 } } }, sealed);
    deliver(flow, 1, 'a');
    await assert.rejects(consumer.receive(), { code: 'notSupported', message: /7:0:-1 .* encryption/ });
    assert.equal(await take(consumer, 1), 'a');
  });

  it('loses no message to a receive that gave up, and ends a loop when closed', async () => {
    const { consumer, flow } = await subscribe();
    await assert.rejects(consumer.receive({ timeoutMs: 1 }), { code: 'timeout' });
    await assert.rejects(consumer.receive({ signal: AbortSignal.timeout(1) }), { name: 'TimeoutError' });
    deliver(flow, 0, 'ab');
    const seen = [];
    for await (const { data } of consumer) {
      seen.push(data.toString());
      await consumer.close();
    }
    assert.deepEqual(seen, ['a']);
  });

  it('resumes a reader after the last message taken, even inside a batch', async () => {
    const { broker, client } = await start();
    const reader = await client.createReader({ topic: 't', start: 'earliest' });
    const flow = await broker.nth('flow', 0);
    deliver(flow, 3, 'abcd');
    assert.equal(await take(reader, 2), 'ab');
    flow.socket.destroy();
    deliver(await broker.nth('flow', 1), 3, 'abcd');
    assert.equal((await broker.nth('subscribe', 1)).body.startMessageId?.entryId, '3');
    assert.equal(await take(reader, 2), 'cd');
  });

  it('resumes a reader from where "latest" was when it started', async () => {
    const { broker, client } = await start();
    const end = { ledgerId: 7, entryId: 3 };
    broker.on.getLastMessageId = ({ body: { requestId }, reply }) => {
      reply({ getLastMessageIdResponse: { requestId, lastMessageId: end, markDeletePosition: end } });
    };
    const reader = await client.createReader({ topic: 't', start: 'latest' });
    (await broker.nth('flow', 0)).socket.destroy();
    const flow = await broker.nth('flow', 1);
    assert.equal((await broker.nth('subscribe', 1)).body.startMessageId?.entryId, '3');
    deliver(flow, 3, 'ab');
    deliver(flow, 4, 'c');
    assert.equal(await take(reader, 1), 'c');
  });
});
