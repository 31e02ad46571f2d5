import assert from 'node:assert/strict';
import { payloadOf, RawClient } from '../broker/raw-client.js';
import { eventually } from '../support/eventually.js';
import { readAll } from '../support/messages.js';
import { Regions, type Side } from '../support/peering.js';

describe('the zero-data-loss policy', () => {
  let regions: Regions;
  let east: Side;
  let west: Side;
  let topic = '';
  let topics = 0;

  before(async () => {
    regions = await Regions.start(['east', 'west']);
    [east, west] = [regions.get('east'), regions.get('west')];
    await east.admin.write('POST', 'namespaces/acme/geo/zeroDataLoss', true);
  });
  beforeEach(() => (topic = `acme/geo/topic-${topics++}`));
  afterEach(() => {
    regions.heal();
  });
  after(() => regions.stop());

  const entriesIn = async ({ admin }: Side) => (await admin.internalStats(topic)).numberOfEntries;
  const request = () => ({ producer: { topic, producerId: 1, requestId: 1, producerName: 'p' } });
  const attach = () => eventually(() => RawClient.producer(east.broker.serviceUrl, topic));

  /** Leaves a producer's second send stored in the east, and lost on its way west. */
  async function strand() {
    await east.admin.write('PUT', `persistent/${topic}`);
    await regions.caughtUp(topic);
    const producer = await attach();
    producer.send(0, payloadOf(0, 'safe'));
    await producer.receipts(1);
    assert.equal(await entriesIn(west), 1);
    regions.gate(east, west).blackHole();
    const payload = payloadOf(1, 'stranded');
    producer.send(1, payload);
    await eventually(async () => {
      assert.equal(await entriesIn(east), 2);
    });
    return { producer, payload };
  }

  it('gives no receipt for what one region alone holds, names the cause, and gives it to the resend', async () => {
    const { producer, payload } = await strand();
    await producer.next('closeProducer');
    regions.isolate(east);
    const { error, message } = await producer.ask(request(), 'error');
    assert.equal(error, 'ProducerBlockedQuotaExceededException');
    assert.match(message, /zero-data-loss policy of .* no peer is reachable: west/);

    regions.heal();
    const again = await attach();
    again.send(1, payload);
    assert.deepEqual(await again.receipts(1), [1]);
    assert.deepEqual(await readAll(west.client, topic), ['safe', 'stranded']);
  });

  it("holds a resend's receipt too", async () => {
    const { producer, payload } = await strand();
    producer.socket.destroy();
    const again = await attach();
    again.send(1, payload);
    await again.next('closeProducer');
  });

  it('stores nothing while no peer is reachable', async () => {
    await east.admin.write('PUT', `persistent/${topic}`);
    await regions.caughtUp(topic);
    const producer = await attach();
    regions.isolate(east);
    await eventually(async () => {
      assert.equal((await east.admin.stats(topic)).replication.west?.connected, false);
    });
    producer.send(0, payloadOf(0, 'refused'));
    await producer.next('closeProducer');
    assert.equal(await entriesIn(east), 0);
  });

  it('sends the receipts that it holds when it is switched off', async () => {
    const { producer } = await strand();
    await east.admin.write('POST', `persistent/${topic}/zeroDataLoss`, false);
    assert.deepEqual(await producer.receipts(1), [1]);
  });

  it('is not needed for the receipt of a chunk to wait for a peer, the last chunk, or a pause', async () => {
    await east.admin.write('PUT', `persistent/${topic}`);
    await east.admin.write('POST', `persistent/${topic}/zeroDataLoss`, false);
    const producer = await attach();
    regions.isolate(east);
    const sendChunk = (sequenceId: number, chunkIndex: number) => {
      producer.send(
        sequenceId,
        payloadOf(sequenceId, 'part', { chunkUuid: `p-${sequenceId}`, chunkIndex, chunkCount: 2 }),
      );
    };
    const sentAtMs = performance.now();
    sendChunk(0, 0);
    assert.deepEqual(await producer.receipts(1), [0]);
    assert(performance.now() - sentAtMs >= 2000);
    sendChunk(0, 1);
    sendChunk(1, 0);
    sendChunk(1, 1);
    producer.send(2, payloadOf(2, 'whole'));
    assert.deepEqual(await producer.receipts(4), [1, 2, 3, 4]);
  });

  it('refuses a message that is to stay in its region, and a topic that has no peer', async () => {
    const producer = await attach();
    producer.send(0, payloadOf(0, 'home', { replicateTo: ['__local__'] }));
    assert.match((await producer.next('sendError')).message, /needs a second region, and the message names no peer/);
    await producer.next('closeProducer');

    await east.admin.write('PUT', 'namespaces/acme/alone');
    await east.admin.write('POST', 'namespaces/acme/alone/zeroDataLoss', true);
    topic = 'acme/alone/t';
    assert.match((await producer.ask(request(), 'error')).message, /its messages are replicated to no peer/);
  });
});
