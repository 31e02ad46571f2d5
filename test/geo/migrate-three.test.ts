import assert from 'node:assert/strict';
import { eventually } from '../support/eventually.js';
import { numbered, readAll, receiveMany, sendAll } from '../support/messages.js';
import { Regions, type Side } from '../support/peering.js';
import { geo } from './geo-command.js';

describe('a migration with a third region', function () {
  // They run the command several times.
  this.timeout(180_000);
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

  async function migrate(from: Side, namespace: string, to: Side) {
    await eventually(async () => {
      const path = `geo/namespaces/${namespace}/migration?dryRun=true`;
      const { status, body } = await from.admin.request('PUT', path, { target: to.name });
      assert.equal(status, 200, JSON.stringify(body));
    });
    return geo(from, 'migrate', namespace, '--to', to.name);
  }

  it('ends though that region never stops sending and acknowledging, and leaves its clients where they are', async () => {
    await regions.createNamespace('acme/busy', ['east', 'north']);
    const topic = 'acme/busy/t';
    const consumer = await north.client.subscribe({ topic, subscription: 's' });
    const producer = await north.client.createProducer({ topic });
    const load = { isOn: true, sent: 0 };
    const working = (async () => {
      while (load.isOn) {
        await producer.send({ data: `m${load.sent++}` });
        for (const message of await receiveMany(consumer, 1)) await consumer.ack(message);
      }
    })();
    await eventually(() => east.admin.stats(topic));
    const { status, stderr } = await migrate(east, 'acme/busy', west);
    load.isOn = false;
    await working;
    assert.equal(status, 0, stderr);
    assert.equal((await north.admin.stats(topic)).msgInCounter, load.sent);
    await eventually(async () => {
      assert.deepEqual(await readAll(west.client, topic), numbered(load.sent));
    });
  });

  it('does not wait for that region if it is down', async () => {
    await sendAll(east.client, 'acme/geo/t', ['early']);
    await regions.caughtUp('acme/geo/t');
    regions.isolate(north);
    await sendAll(east.client, 'acme/geo/t', ['late']);
    const { status, stderr } = await migrate(east, 'acme/geo', west);
    assert.equal(status, 0, stderr);
    assert.deepEqual(await readAll(west.client, 'acme/geo/t'), ['early', 'late']);
  });

  it('brings along the messages of a region that was migrated from and retired', async () => {
    await regions.createNamespace('acme/chain', ['east']);
    await sendAll(east.client, 'acme/chain/t', ['from east']);
    assert.equal((await migrate(east, 'acme/chain', west)).status, 0);
    await west.admin.write('POST', 'namespaces/acme/chain/replication', ['west']);
    await sendAll(west.client, 'acme/chain/t', ['from west']);
    const { status, stderr } = await migrate(west, 'acme/chain', north);
    assert.equal(status, 0, stderr);
    assert.deepEqual(await readAll(north.client, 'acme/chain/t'), ['from east', 'from west']);
  });

  it('refuses if a route would cut that region off from the moved producers', async () => {
    await regions.createNamespace('acme/routed', ['east', 'north']);
    await east.admin.write('POST', 'namespaces/acme/routed/replicationRoutes', { west: ['east'] });
    const reason = /north gets the messages of east, and not those of west/;
    await east.admin.refuses(412, reason, 'PUT', 'geo/namespaces/acme/routed/migration', { target: 'west' });
  });
});
