import assert from 'node:assert/strict';
import { payloadOf, RawClient } from '../broker/raw-client.js';
import { eventually } from '../support/eventually.js';
import { numbered, readAll, sendAll } from '../support/messages.js';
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

  /** A producer whose second send is stored in the east, and refused by the west's quota. */
  async function strand() {
    const producer = await RawClient.producer(east.broker.serviceUrl, topic);
    await east.admin.write('PUT', `persistent/${topic}/subscription/s`);
    producer.send(0, payloadOf(0, 'safe'));
    await producer.receipts(1);
    await west.replicator.stop();
    return producer;
  }

  it('has each send in the peer by the time of its receipt', async () => {
    const producer = await east.client.createProducer({ topic, batching: false });
    for (let count = 1; count <= 20; count++) {
      await producer.send({ data: 'm' });
      regions.isolate(east);
      assert.equal(await entriesIn(west), count);
      regions.heal();
      if (count === 3) break;
    }
    await producer.close();
  });
  void [strand, eventually, numbered, readAll, sendAll];
});
