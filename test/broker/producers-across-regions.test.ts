import assert from 'node:assert/strict';
import { eventually } from '../support/eventually.js';
import { readAll, sendAll } from '../support/messages.js';
import { peer } from '../support/peering.js';
import { TestRegion } from '../support/test-region.js';
import { payloadOf, RawClient } from './raw-client.js';

async function startSide(name: string) {
  const region = await TestRegion.start(name);
  const broker = await region.startBroker();
  return { region, ...broker, client: region.client(broker), replicator: await region.startReplicator() };
}

type Side = Awaited<ReturnType<typeof startSide>>;

describe('the producers of a replicated topic', () => {
  let east: Side;
  let west: Side;

  before(async () => {
    [east, west] = await Promise.all([startSide('east'), startSide('west')]);
    await peer(east, west);
    await east.admin.write('POST', 'namespaces/acme/geo/deduplication', true);
    await eventually(async () => {
      assert.equal(await west.admin.get('namespaces/acme/geo/deduplication'), true);
    });
  });
  after(() => Promise.all([east.region.stop(), west.region.stop()]));

  it('are deduplicated in each region by what was sent there alone, though they share a name', async () => {
    const topic = 'acme/geo/deduplicated';
    const send = async ({ serviceUrl }: Side, sequenceId: number, text: string) => {
      const raw = await RawClient.producer(serviceUrl, topic);
      raw.send(sequenceId, payloadOf(sequenceId, text));
      await raw.receipts(1);
      await raw.ask({ closeProducer: { producerId: 1, requestId: 2 } }, 'success');
    };
    const bothHold = (...texts: string[]) =>
      eventually(async () => {
        for (const { client } of [east, west]) assert.deepEqual(await readAll(client, topic), texts);
      });
    await send(east, 100, 'east');
    await bothHold('east');
    await send(west, 1, 'west');
    await bothHold('east', 'west');
    for (const { admin } of [east, west]) await admin.write('PUT', `persistent/${topic}/unload`);
    await send(east, 50, 'duplicate');
    await send(west, 2, 'west again');
    await bothHold('east', 'west', 'west again');
  });

  it('cannot be stopped by terminating it', async () => {
    await east.admin.write('PUT', 'persistent/acme/geo/open');
    await east.admin.refuses(501, /terminating a replicated topic/, 'POST', 'persistent/acme/geo/open/terminate');
    assert.equal((await sendAll(east.client, 'acme/geo/open', ['a'])).length, 1);
  });

  it('add nothing to a copy that was terminated before it was replicated, and their region says why', async () => {
    const topic = 'acme/later/ended';
    await east.admin.write('PUT', 'namespaces/acme/later', { replication_clusters: ['east'] });
    await sendAll(east.client, topic, ['east']);
    assert.equal((await east.admin.request('POST', `persistent/${topic}/terminate`)).status, 200);
    await east.admin.write('POST', 'namespaces/acme/later/replication', ['east', 'west']);
    await eventually(async () => {
      assert.deepEqual(await readAll(west.client, topic), ['east']);
    });
    await sendAll(west.client, topic, ['west']);
    await eventually(async () => {
      assert.match(JSON.stringify((await west.admin.stats(topic)).replication.east), /has been terminated/);
    });
    assert.deepEqual(await readAll(east.client, topic), ['east']);
  });
});
