import assert from 'node:assert/strict';
import type { Consumer, ConsumerOptions, Reader } from '../../client/index.js';
import { encodePayload } from '../../lib/wire/payload.js';
import { eventually } from '../support/eventually.js';
import {
  confirmAck as confirm,
  confirmSend,
  deliver,
  useScriptedBrokers,
  type ScriptedBroker,
} from './scripted-broker.js';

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

  it('grants few permits for large messages, and many once they are small', async () => {
    const { broker, client } = await start();
    const consumer = await client.subscribe({ topic: 't', subscription: 's', receiveQueueBytes: 4 << 20 });
    let granted = (await broker.nth('flow', 0)).body.permits;
    const flow = await broker.nth('flow', 0);
    const mostAhead = async (count: number, sizeBytes: number) => {
      let most = 0;
      for (let index = 0; index < count; index++) {
        const flows = broker.all('flow').length;
        deliver(flow, index, [Buffer.alloc(sizeBytes)]);
        await consumer.ack(await consumer.receive());
        for (const { body } of broker.all('flow').slice(flows)) granted += body.permits;
        most = Math.max(most, --granted);
      }
      return most;
    };
    broker.on.ack = confirm;
    assert.equal(await mostAhead(10, 1 << 20), 4);
    assert((await mostAhead(150, 10)) >= 500);
  });

  it('takes its permits back when messages turn out far larger than those before, and loses none', async () => {
    const { broker, client } = await start();
    const reader = await client.createReader({ topic: 't', start: 'earliest', receiveQueueBytes: 10_000 });
    const flow = await broker.nth('flow', 0);
    deliver(flow, 0, 'x'.repeat(1000));
    await take(reader, 1000);
    for (let entryId = 1; entryId <= 50; entryId++) deliver(flow, entryId, [Buffer.alloc(15_000)]);
    await broker.nth('closeConsumer', 0);
    const { body } = await broker.nth('subscribe', 1);
    assert.equal(body.startMessageId?.entryId, '4');
    assert.equal((await take(reader, 4)).length, 60_000);
  });

  it('hears a Failover notice that comes ahead of the answer, and stands down when its connection ends', async () => {
    const { broker, client } = await start();
    broker.on.subscribe = ({ body: { consumerId, requestId }, reply }) => {
      reply({ activeConsumerChange: { consumerId, isActive: true } });
      reply({ success: { requestId } });
    };
    const notices: boolean[] = [];
    await client.subscribe({
      topic: 't',
      subscription: 's',
      type: 'Failover',
      onActiveChange: (is) => notices.push(is),
    });
    (await broker.nth('flow', 0)).socket.destroy();
    await broker.nth('flow', 1);
    assert.deepEqual(notices, [true, false, true]);
    assert.equal(new Set(broker.all('subscribe').map(({ body }) => body.consumerName)).size, 1);
  });

  it('asks once for a batch with several negative acks, and not for one that was acknowledged since', async () => {
    const { broker, client } = await start();
    broker.on.ack = confirm;
    const consumer = await client.subscribe({ topic: 't', subscription: 's', type: 'Shared', nackDelayMs: 0 });
    const flow = await broker.nth('flow', 0);
    ['ab', 'c', 'd'].forEach((letters, entryId) => {
      deliver(flow, entryId, letters);
    });
    const [a, b, c, d] = [
      await consumer.receive(),
      await consumer.receive(),
      await consumer.receive(),
      await consumer.receive(),
    ];
    consumer.nack(a);
    consumer.nack(b, 100);
    consumer.nack(c);
    consumer.nack(d, 300);
    await consumer.ack(c);
    await eventually(() => {
      assert.equal(
        broker
          .all('redeliver')
          .flatMap(({ body }) => body.messageIds.map((id) => id.entryId))
          .join(),
        '0,2',
      );
    });
  });

  it('acknowledges a dead letter only once it is stored, and tries again if that fails', async () => {
    const errors: Error[] = [];
    const { broker, client } = await start({ onError: (error) => errors.push(error) });
    const deadLetter = { maxRedeliveries: 1, topic: 'dead' };
    await client.subscribe({ topic: 't', subscription: 's', type: 'Shared', deadLetter, nackDelayMs: 0 });
    const flow = await broker.nth('flow', 0);
    deliver(flow, 0, 'a', { redeliveryCount: 2 });
    const refused = await broker.nth('send', 0);
    refused.reply({ sendError: { ...refused.body, error: 'NotAllowedError', message: 'not now' } });
    await broker.nth('redeliver', 0);
    deliver(flow, 0, 'a', { redeliveryCount: 3 });
    const second = await broker.nth('send', 1);
    assert.deepEqual([broker.all('ack'), errors.map(({ message }) => message)], [[], ['not now (NotAllowedError)']]);
    confirmSend(second);
    confirm(await broker.nth('ack', 0));
  });

  it('passes over its own dead-letter topics and those of Pulsar itself when it goes by a pattern', async () => {
    const { broker, client } = await start();
    const named = (local: string) => `persistent://public/default/${local}`;
    broker.on.getTopics = ({ body: { requestId }, reply }) => {
      reply({
        getTopicsResponse: { requestId, topics: ['a', 'a-s-DLQ', '__change_events', 'x'.repeat(300), 'b'].map(named) },
      });
    };
    const deadLetter = { maxRedeliveries: 1 };
    const consumer = await client.subscribe({ topic: /./g, subscription: 's', type: 'Shared', deadLetter });
    assert.deepEqual(consumer.topics, ['a', 'b'].map(named));
  });

  it('fails to open a table view over a message that it cannot read, and leaves nothing open', async () => {
    const { broker, client } = await start();
    broker.on.getLastMessageId = ({ body: { requestId }, reply }) => {
      const [lastMessageId, markDeletePosition] = [0, -1].map((entryId) => ({ ledgerId: 7, entryId }));
      reply({ getLastMessageIdResponse: { requestId, lastMessageId, markDeletePosition } });
    };
    broker.on.flow = ({ body: { consumerId }, reply }) => {
      reply({ delivery: { consumerId, messageId: { ledgerId: 7, entryId: 0 } } }, Buffer.from('damaged'));
      delete broker.on.flow;
    };
    await assert.rejects(client.createTableView({ topic: 't' }), { code: 'corruptMessage' });
    assert.equal(broker.all('closeConsumer').length, 1);
  });

  it('makes no plain topic of a partitioned one that is missing for a while, and still sees it grow', async () => {
    const { broker, client } = await start({ discoveryIntervalMs: 1 });
    const counts = [1, 0];
    broker.on.partitions = ({ body: { requestId }, reply }) => {
      reply({ partitionsResponse: { requestId, partitions: counts.shift() ?? 2 } });
    };
    await client.subscribe({ topic: 't', subscription: 's' });
    assert.equal((await broker.nth('subscribe', 1)).body.topic, 'persistent://public/default/t-partition-1');
  });

  it('names what is wrong with a topic, a pattern or a number', async () => {
    const { client } = await start();
    const cases: [object, RegExp][] = [
      [{ topic: undefined }, /a topic must be a name, not undefined/],
      [{ topic: /persistent:\/\/public\/default\/.*/ }, /last part of each name/],
      [{ receiveQueueSize: '5' }, /whole number .* not '5'/],
    ];
    for (const [options, message] of cases) {
      const subscribing = client.subscribe({ topic: 't', subscription: 's', ...options });
      await assert.rejects(subscribing, { code: 'invalidArgument', message });
    }
  });

  it('refuses options that do not fit together, before it connects', async () => {
    const { broker, client } = await start();
    const cases: [Partial<ConsumerOptions>, RegExp][] = [
      [{ deadLetter: { maxRedeliveries: 1 } }, /deadLetter is for Shared and Key_Shared/],
      [{ type: 'Shared', readCompacted: true }, /readCompacted is for/],
      [{ type: 'Key_Shared', hashRanges: [] }, /hashRanges/],
      [{ type: 'Key_Shared', hashRanges: [[0, 65_536]] }, /hashRanges/],
      [
        {
          type: 'Key_Shared',
          hashRanges: [
            [5, 9],
            [0, 5],
          ],
        },
        /hashRanges/,
      ],
      [{ topic: [] }, /empty/],
      [{ namespace: 'a/b' }, /only with a pattern/],
      [{ ackTimeoutMs: 0 }, /ackTimeoutMs/],
    ];
    for (const [options, message] of cases) {
      await assert.rejects(client.subscribe({ topic: 't', subscription: 's', ...options }), {
        code: 'invalidArgument',
        message,
      });
    }
    assert.deepEqual(broker.all('connect'), []);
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
