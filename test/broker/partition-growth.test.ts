import assert from 'node:assert/strict';
import { writeSetting } from '../../lib/metadata/settings.js';
import { eventually } from '../support/eventually.js';
import { owed, sendAll } from '../support/messages.js';
import { peer } from '../support/peering.js';
import { TestRegion } from '../support/test-region.js';

async function startSide(name: string) {
  const region = await TestRegion.start(name);
  const brokers = [await region.startBroker(), await region.startBroker()] as const;
  const replicator = await region.startReplicator();
  return { region, admin: brokers[0].admin, client: region.client(...brokers), replicator };
}

describe('adding partitions', () => {
  let east: Awaited<ReturnType<typeof startSide>>;
  let west: typeof east;

  before(async () => {
    [east, west] = await Promise.all([startSide('east'), startSide('west')]);
    await peer(east, west);
  });
  after(() => Promise.all([east.region.stop(), west.region.stop()]));

  /** All that is left of a request whose broker died after its first write. */
  const raiseCountAlone = (topic: string, partitions: number) =>
    writeSetting(east.region.region, 'partitioned', topic, () => ({ partitions }));

  it('skips nothing if the broker dies once the count is stored, and finishes when asked again', async () => {
    const topic = 'public/default/halfway';
    await east.admin.write('PUT', `persistent/${topic}/partitions`, 1);
    await east.admin.write('PUT', `persistent/${topic}/subscription/s`);
    await raiseCountAlone(topic, 3);
    await sendAll(east.client, `${topic}-partition-1`, ['early']);
    await east.admin.write('POST', `persistent/${topic}/partitions`, 3);
    assert.deepEqual(await owed(east.client, `${topic}-partition-1`, 's'), ['early']);
    assert.deepEqual(await east.admin.get(`persistent/${topic}-partition-2/subscriptions`), ['s']);
  });

  it('skips nothing in a peer region that has heard only the count', async () => {
    const topic = 'acme/geo/orders';
    await east.admin.write('PUT', `persistent/${topic}/partitions`, 1);
    await east.admin.write('PUT', `persistent/${topic}/subscription/s`);
    await eventually(async () => {
      assert.deepEqual(await west.admin.get(`persistent/${topic}/subscriptions`), ['s']);
    });
    await raiseCountAlone(topic, 2);
    await eventually(async () => {
      assert.deepEqual(await west.admin.get(`persistent/${topic}/partitions`), { partitions: 2 });
    });
    await sendAll(west.client, `${topic}-partition-1`, ['early']);
    assert.equal((await west.admin.stats(`${topic}-partition-1`)).subscriptions.s?.msgBacklog, 1);
    await eventually(async () => {
      assert.equal((await east.admin.stats(`${topic}-partition-1`)).subscriptions.s?.msgBacklog, 1);
    });
    const local = `persistent/${topic}/partitions?updateLocalTopicOnly=true`;
    await east.admin.refuses(501, /one cluster alone/, 'POST', local, 3);
  });

  it('leaves the first partitions alone, and brings back no subscription that an added one has lost', async () => {
    const topic = 'public/default/apart';
    await east.admin.write('PUT', `persistent/${topic}/partitions`, 2);
    await east.admin.write('PUT', `persistent/${topic}-partition-0/subscription/s`);
    await east.admin.write('POST', `persistent/${topic}/partitions`, 3);
    await east.admin.write('DELETE', `persistent/${topic}-partition-2/subscription/s`);
    await east.admin.write('PUT', `persistent/${topic}/unload`);
    for (const index of [1, 2]) {
      assert.deepEqual(await east.admin.get(`persistent/${topic}-partition-${index}/subscriptions`), []);
    }
  });

  it('skips nothing for a subscription that is created by the old count, just after the copy', async () => {
    const topic = 'public/default/racing';
    const [first, added] = [`${topic}-partition-0`, `${topic}-partition-1`];
    await east.admin.write('PUT', `persistent/${topic}/partitions`, 1);
    await east.admin.write('POST', `persistent/${topic}/partitions`, 2);
    await sendAll(east.client, added, ['before']);
    await east.client.subscribe({ topic: first, subscription: 'a+b %20/c' });
    await east.client.subscribe({ topic: first, subscription: 'earliest', initialPosition: 'earliest' });
    await east.admin.write('PUT', `persistent/${first}/subscription/admin`);
    await sendAll(east.client, added, ['after']);
    const { subscriptions } = await east.admin.stats(added);
    const backlogs = Object.entries(subscriptions).map(([name, stats]) => [name, stats?.msgBacklog]);
    assert.deepEqual(Object.fromEntries(backlogs), { 'a+b %20/c': 1, earliest: 2, admin: 1 });
  });

  it('stops at the limit, and lets the grown topic be deleted whole', async () => {
    const path = 'persistent/acme/local/t/partitions';
    await east.admin.write('PUT', 'namespaces/acme/local');
    await east.admin.write('PUT', path, 1);
    await east.admin.refuses(422, /1 to 4096/, 'POST', path, 4097);
    await east.admin.write('POST', path, 4);
    await east.admin.write('PUT', 'persistent/acme/local/t/unload');
    await east.admin.write('DELETE', path);
    assert.deepEqual(await east.admin.get('persistent/acme/local'), []);
  });
});
