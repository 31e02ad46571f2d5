import assert from 'node:assert/strict';
import type { MessageMetadataInput } from '../../proto/generated/pulsar/MessageMetadata.js';
import type { ProducerInput } from '../../proto/generated/pulsar/Producer.js';
import type { Client } from '../../client/index.js';
import { commit } from '../../lib/metadata/store.js';
import { PRODUCERS_PER_TOPIC_MAX } from '../../services/broker/topic/topic-access.js';
import { eventually } from '../support/eventually.js';
import { numbered, readAll, sendAll } from '../support/messages.js';
import type { TestBroker, TestRegion } from '../support/test-region.js';
import { payloadOf, RawClient } from './raw-client.js';
import { useBroker } from './use-broker.js';

describe("a topic's producers", () => {
  let east: TestRegion;
  let broker: TestBroker;
  let client: Client;
  let topic = '';
  useBroker((setUp) => ({ east, broker, client, topic } = setUp));
  beforeEach(() => broker.admin.write('PUT', `persistent/${topic}`));

  const unload = () => broker.admin.write('PUT', `persistent/${topic}/unload`);
  const request = (more: ProducerInput = {}) => ({
    producer: { topic, producerId: 1, requestId: 1, producerName: 'p', ...more },
  });
  const attach = async (more: ProducerInput = {}) => {
    const raw = await RawClient.open(broker.serviceUrl);
    return { raw, ...(await raw.ask(request(more), 'producerSuccess')) };
  };
  const refusal = async (more: ProducerInput = {}) =>
    (await (await RawClient.open(broker.serviceUrl)).ask(request(more), 'error')).error;
  const close = (raw: RawClient) => raw.ask({ closeProducer: { producerId: 1, requestId: 2 } }, 'success');
  /** In one write, so that the broker reads them all before it has stored any. */
  const sendTogether = (raw: RawClient, sends: [number, string, MessageMetadataInput?][]) => {
    raw.socket.cork();
    for (const [sequenceId, text, metadata] of sends) raw.send(sequenceId, payloadOf(sequenceId, text, metadata));
    raw.socket.uncork();
  };
  /** The receipts that come before the broker closes the producer. */
  const receiptsUntilClosed = async (raw: RawClient) => {
    await eventually(() => {
      assert.equal(raw.received.at(-1)?.type, 'closeProducer');
    });
    return raw.received.length - 1;
  };

  describe('under the deduplication policy', () => {
    beforeEach(() => broker.admin.write('POST', `persistent/${topic}/deduplicationEnabled`, true));

    it('get receipts in send order, even for a duplicate whose original is still being written', async () => {
      const { raw } = await attach();
      sendTogether(raw, [
        [0, 'a'],
        [0, 'a again'],
        [1, 'b'],
        [0, 'a once more'],
        [2, 'c'],
      ]);
      assert.deepEqual(await raw.receipts(5), [0, -1, 1, -1, 2]);
      assert.deepEqual(await readAll(client, topic), ['a', 'b', 'c']);
    });

    it("use up a batch's ids through its highest", async () => {
      const { raw } = await attach();
      sendTogether(raw, [
        [0, 'batch', { batchSize: 5, highestSequenceId: 4 }],
        [4, 'inside'],
      ]);
      assert.deepEqual(await raw.receipts(2), [0, -1]);
      await close(raw);
      assert.equal((await attach()).lastSequenceId, '4');
    });

    it("use up a chunked message's id with its last chunk, and store no chunk of a duplicate", async () => {
      const chunk = (chunkIndex: number, chunkUuid: string) => ({ chunkIndex, chunkUuid, chunkCount: 2 });
      const first = await attach();
      sendTogether(first.raw, [[7, 'given up', chunk(0, 'x')]]);
      await first.raw.receipts(1);
      await unload();
      const { raw, lastSequenceId } = await attach();
      assert.equal(lastSequenceId, '-1');
      sendTogether(raw, [
        [7, 'a', chunk(0, 'y')],
        [7, 'b', chunk(1, 'y')],
        [7, 'c', chunk(0, 'z')],
        [7, 'd', chunk(1, 'z')],
      ]);
      assert.deepEqual(await raw.receipts(4), [1, 2, -1, -1]);
    });

    it("still get their originals' ids for resends", async () => {
      const payload = payloadOf(0, 'a');
      for (let round = 0; round < 2; round++) {
        const { raw } = await attach();
        raw.send(0, payload);
        assert.deepEqual(await raw.receipts(1), [0]);
        await unload();
      }
    });

    it('are remembered beyond the 200 whose marks are kept', async () => {
      const { raw } = await attach();
      raw.send(3, payloadOf(3, 'first'));
      await raw.receipts(1);
      await close(raw);
      await Promise.all(
        numbered(210).map(async (name) => {
          const producer = await client.createProducer({ topic, name });
          await producer.send({ data: name });
          await producer.close();
        }),
      );
      await unload();
      assert.equal((await attach()).lastSequenceId, '3');
    });
  });

  it('store each chunk once when a message is resent from its middle', async () => {
    const chunks = [0, 1, 2].map((chunkIndex) => payloadOf(0, 'same', { chunkIndex, chunkCount: 3, chunkUuid: 'x' }));
    const first = await attach();
    for (const chunk of chunks.slice(0, 2)) first.raw.send(0, chunk);
    await first.raw.receipts(2);
    await unload();
    const { raw } = await attach();
    for (const chunk of chunks.slice(1)) raw.send(0, chunk);
    assert.deepEqual(await raw.receipts(2), [1, 2]);
  });

  it('are refused a plain send where encryption is required, whatever they have claimed', async () => {
    await broker.admin.write('PUT', 'namespaces/public/private');
    await broker.admin.write('POST', 'namespaces/public/private/encryptionRequired', true);
    topic = 'public/private/topic';
    assert.equal(await refusal(), 'NotAllowedError');
    const { raw } = await attach({ encrypted: true });
    sendTogether(raw, [
      [0, 'sealed', { encryptionKeys: [Buffer.from('key')] }],
      [1, 'plain'],
    ]);
    await raw.receipts(1);
    assert.match((await raw.next('sendError')).message, /only encrypted messages/);
  });

  it('are refused properties beyond 16 KiB', async () => {
    assert.equal(await refusal({ metadata: [{ key: 'k', value: 'v'.repeat(16 << 10) }] }), 'NotAllowedError');
  });

  describe('that want it to themselves', () => {
    const waiter = { accessMode: 'WaitForExclusive' } as const;

    it('hear first that they wait, and then the epoch and the last sequence id under their name', async () => {
      await broker.admin.write('POST', `persistent/${topic}/deduplicationEnabled`, true);
      const leader = await attach(waiter);
      const follower = await attach(waiter);
      assert.deepEqual([leader.ready, leader.topicEpoch, follower.ready], [true, '0', false]);
      leader.raw.send(5, payloadOf(5, 'a'));
      leader.raw.socket.end();
      const { ready, topicEpoch, lastSequenceId } = await follower.raw.next('producerSuccess');
      assert.deepEqual([ready, topicEpoch, lastSequenceId], [true, '1', '5']);
    });

    it('lose their turn when they close, or their connection dies', async () => {
      const holder = await attach();
      const [closing, dying, staying] = [await attach(waiter), await attach(waiter), await attach(waiter)];
      assert.equal(await refusal({ producerName: 'shared' }), 'ProducerBusy');
      closing.raw.write({ closeProducer: { producerId: 1, requestId: 2 } });
      dying.raw.socket.destroy();
      await eventually(async () => {
        const { waitingPublishers } = await broker.admin.get<Record<string, unknown>>(`persistent/${topic}/stats`);
        assert.equal(waitingPublishers, 1);
      });
      await close(holder.raw);
      assert.equal((await staying.raw.next('producerSuccess')).topicEpoch, '0');
    });

    it('wait in a queue that counts towards the limit of producers', async () => {
      const { raw } = await attach();
      for (let producerId = 2; producerId <= PRODUCERS_PER_TOPIC_MAX; producerId++) {
        raw.write(request({ ...waiter, producerId, producerName: '' }));
      }
      await eventually(() => {
        assert.equal(raw.received.filter(({ producerSuccess }) => producerSuccess).length, PRODUCERS_PER_TOPIC_MAX - 1);
      });
      assert.equal(await refusal(waiter), 'ProducerBusy');
      raw.socket.destroy();
      assert.equal((await attach({ accessMode: 'ExclusiveWithFencing' })).topicEpoch, '0');
    });

    it('may not send while they wait', async () => {
      await attach();
      const { raw } = await attach(waiter);
      raw.send(0, payloadOf(0, 'early'));
      await raw.closed();
      assert.deepEqual(await readAll(client, topic), []);
    });

    it('are told to ask again when the topic is unloaded, and none is let in meanwhile', async () => {
      await attach(waiter);
      const { raw } = await attach(waiter);
      await unload();
      assert.equal((await raw.next('error')).error, 'ServiceNotReady');
      assert.equal((await attach({ ...waiter, topicEpoch: 0 })).topicEpoch, '0');
    });

    it('take the place of one whose client no longer answers', async () => {
      const silent = await attach({ accessMode: 'Exclusive' });
      silent.raw.answersPings = false;
      assert.equal((await attach({ accessMode: 'Exclusive', producerName: 'q' })).topicEpoch, '1');
    });

    it('are fenced by a later epoch in every mode, after an unload too, and disturb no one', async () => {
      await attach({ accessMode: 'Exclusive' });
      await attach({ accessMode: 'ExclusiveWithFencing' });
      await unload();
      const { raw } = await attach({ accessMode: 'Exclusive', topicEpoch: 1 });
      for (const accessMode of ['Exclusive', 'WaitForExclusive', 'ExclusiveWithFencing'] as const) {
        assert.equal(await refusal({ accessMode, topicEpoch: 0 }), 'ProducerFenced');
      }
      await close(raw);
      assert.equal((await attach({ topicEpoch: 0 })).ready, true);
    });

    it("store nothing of a fenced producer's after their own, and nothing without its receipt", async () => {
      const old = await attach({ accessMode: 'Exclusive' });
      let sent = 0;
      const sending = setInterval(() => {
        old.raw.send(sent, payloadOf(sent++, 'old'));
      }, 0);
      try {
        await old.raw.receipts(1);
        const { raw } = await attach({ accessMode: 'ExclusiveWithFencing' });
        raw.send(0, payloadOf(0, 'new'));
        await raw.receipts(1);
      } finally {
        clearInterval(sending);
      }
      const receipts = 1 + (await receiptsUntilClosed(old.raw));
      assert.deepEqual(await readAll(client, topic), [...Array<string>(receipts).fill('old'), 'new']);
    });
  });

  describe('when it is terminated', () => {
    const terminate = async () => {
      const { status, body } = await broker.admin.request('POST', `persistent/${topic}/terminate`);
      assert.equal(status, 200, JSON.stringify(body));
      return body as { entryId: number };
    };

    it('get a receipt for every send that is stored, and the last of them is the end', async () => {
      const { raw } = await attach();
      let sent = 0;
      const sending = setInterval(() => {
        raw.send(sent, payloadOf(sent++, 'a'));
      }, 0);
      const { entryId } = await raw.receipts(1).then(terminate).finally(clearInterval.bind(null, sending));
      assert.equal(await receiptsUntilClosed(raw), entryId);
      assert.equal((await readAll(client, topic)).length, entryId + 1);
      assert.equal(await refusal(), 'TopicTerminatedError');
    });

    it('leave consumers to hear of the end once they have acknowledged everything', async () => {
      const [id] = await sendAll(client, topic, ['a']);
      const raw = await RawClient.open(broker.serviceUrl);
      for (const [consumerId, initialPosition] of (['earliest', 'latest'] as const).entries()) {
        const subscribe = { topic, subscription: initialPosition, consumerId, requestId: 1, initialPosition };
        await raw.ask({ subscribe: { ...subscribe, type: 'Exclusive' } }, 'success');
      }
      await terminate();
      assert.equal((await raw.next('reachedEndOfTopic')).consumerId, '1');
      await raw.ask({ flow: { consumerId: 0, permits: 1 } }, 'delivery');
      const messageIds = [{ ledgerId: String(id?.ledgerId), entryId: 0 }];
      const end = await raw.ask({ ack: { consumerId: 0, type: 'individual', messageIds } }, 'reachedEndOfTopic');
      assert.equal(end.consumerId, '0');
    });

    it('stay out when a restore has brought back an older record of the topic', async () => {
      const { topics: table, store } = east.region;
      const before = (await table.get(topic))?.value ?? assert.fail();
      await terminate();
      await unload();
      await commit(store, { puts: [table.put(topic, before)] });
      assert.equal(await refusal(), 'TopicTerminatedError');
      assert.equal((await table.get(topic))?.value.isTerminated, true);
    });

    it('stay out when only the record says so, as after the loss of the cursor log', async () => {
      const { topics: table, store } = east.region;
      await unload();
      await commit(store, { puts: [table.put(topic, { ...(await table.get(topic))?.value, isTerminated: true })] });
      assert.equal(await refusal(), 'TopicTerminatedError');
    });

    it('may send again once it has been deleted and made anew', async () => {
      await terminate();
      await broker.admin.write('DELETE', `persistent/${topic}`);
      assert.equal((await sendAll(client, topic, ['a'])).length, 1);
    });
  });
});
