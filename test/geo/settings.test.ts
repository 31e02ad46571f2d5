import assert from 'node:assert/strict';
import { mergeFieldsAt } from '../../lib/metadata/setting-record.js';
import { rewriteSetting } from '../../lib/metadata/settings.js';
import { order, uploadOf } from '../schemas/bodies.js';
import { eventually } from '../support/eventually.js';
import { numbered, owed, readAll, receiveMany, sendAll } from '../support/messages.js';
import { Regions, type Side } from '../support/peering.js';

describe('settings in three regions', () => {
  let regions: Regions;
  let east: Side, west: Side, north: Side;
  let topic = '';
  let topics = 0;

  before(async () => {
    regions = await Regions.start(['east', 'west', 'north']);
    [east, west, north] = ['east', 'west', 'north'].map((name) => regions.get(name)) as [Side, Side, Side];
  });
  beforeEach(() => (topic = `acme/geo/t${topics++}`));
  afterEach(() => {
    regions.heal();
  });
  after(() => regions.stop());

  const answers = (side: Side, path: string, expected: unknown) =>
    eventually(async () => {
      assert.deepEqual(await side.admin.get(path), expected);
    });

  /** Resolves once the side's broker goes by what the author has written of the topic. */
  async function follows(side: Side, author: Side) {
    await author.admin.write('POST', `persistent/${topic}/compactionVersions`, ++topics);
    await eventually(async () => {
      const { fields = [] } = (await side.region.region.settings.get(`topics/${topic}`))?.value ?? {};
      assert(fields.some(({ name, json }) => name === 'compactionVersions' && json === String(topics)));
    });
    await side.admin.write('POST', 'settings/refresh', `topics/${topic}`);
  }

  /** What each side holds, once nothing more is owed. */
  async function held(sides = regions.all) {
    await regions.caughtUp(topic, sides);
    return Promise.all(sides.map(async ({ client }) => (await readAll(client, topic)).sort().join()));
  }

  async function upload({ admin }: Side, field: string) {
    assert.equal((await admin.request('POST', `schemas/${topic}/schema`, uploadOf(order(field)))).status, 200);
  }

  const hasSchemas = ({ admin }: Side, count: number) =>
    eventually(async () => {
      const listed = await admin.get<{ getSchemaResponses: unknown[] }>(`schemas/${topic}/schemas`);
      assert.equal(listed.getSchemaResponses.length, count);
    });

  it("replicates a topic's own policies, global or not", async () => {
    await east.admin.write('PUT', `persistent/${topic}`);
    await east.admin.write('POST', `persistent/${topic}/zeroDataLoss?isGlobal=true`, true);
    await answers(west, `persistent/${topic}/zeroDataLoss`, true);
    await west.admin.write('POST', `persistent/${topic}/regionalSubscriptions`, true);
    await west.admin.write('DELETE', `persistent/${topic}/zeroDataLoss`);
    await answers(east, `persistent/${topic}/regionalSubscriptions?isGlobal=true`, true);
    await answers(east, `persistent/${topic}/zeroDataLoss?applied=true`, false);
  });

  it("sends messages only along their routes, and a topic's routes go before its namespace's", async () => {
    await regions.createNamespace('acme/hub', ['east', 'west', 'north']);
    const routes = { east: ['north'], west: ['north'], north: [] };
    await east.admin.write('POST', 'namespaces/acme/hub/replicationRoutes', routes);
    topic = 'acme/hub/t';
    await east.admin.write('PUT', `persistent/${topic}`);
    await east.admin.write('POST', `persistent/${topic}/replicationRoutes`, { north: ['west'], west: [] });
    await east.admin.write('POST', `persistent/${topic}/replicationRoutes`, { north: ['east'] });
    for (const side of [west, north]) await follows(side, east);
    await answers(west, `persistent/${topic}/replicationRoutes`, { north: ['east'] });
    await answers(west, `persistent/${topic}/replicationRoutes?applied=true`, { ...routes, north: ['east'] });
    for (const { client, name } of regions.all) await sendAll(client, topic, [name]);
    assert.deepEqual(await held(), ['east,north', 'west', 'east,north,west']);
    await east.admin.write('DELETE', 'namespaces/acme/hub/replicationRoutes');
    await eventually(async () => {
      assert.deepEqual(await held(), ['east,north,west', 'east,west', 'east,north,west']);
    });
  });

  it('replicates one topic of a local namespace, which appears in the peer for its sake', async () => {
    await east.admin.write('PUT', 'namespaces/acme/mine');
    topic = 'acme/mine/shared';
    await sendAll(east.client, 'acme/mine/private', ['private']);
    await east.admin.write('PUT', `persistent/${topic}/partitions`, 1);
    await sendAll(east.client, topic, ['east']);
    await upload(east, 'a');
    await east.admin.write('POST', `persistent/${topic}/replication`, ['east', 'west']);
    await answers(west, `persistent/${topic}/partitions`, { partitions: 1 });
    await hasSchemas(west, 1);
    await sendAll(west.client, topic, ['west']);
    topic += '-partition-0';
    assert.deepEqual(await held([east, west]), ['east,west', 'east,west']);
    assert.deepEqual(await west.admin.get('persistent/acme/mine'), [`persistent://${topic}`]);
    await assert.rejects(west.client.createProducer({ topic: 'acme/mine/other' }), /west is not among/);
    await east.admin.write('POST', 'namespaces/acme/mine/messageTTL', 9999);
    await answers(west, 'namespaces/acme/mine/messageTTL', 9999);
    await north.admin.refuses(404, /does not exist/, 'GET', 'namespaces/acme/mine');
  });

  it("leaves the peer's own namespace of that name as it is", async () => {
    topic = 'public/default/shared';
    await east.admin.write('POST', 'namespaces/public/default/messageTTL', 9999);
    await sendAll(east.client, topic, ['east']);
    await east.admin.write('POST', `persistent/${topic}/replication?isGlobal=true`, ['east', 'west']);
    await follows(west, east);
    await sendAll(west.client, topic, ['west']);
    assert.deepEqual(await held([east, west]), ['east,west', 'east,west']);
    for (const { admin, name } of [east, west]) {
      assert.deepEqual(await admin.get('namespaces/public/default/replication'), [name]);
    }
    assert.equal(await west.admin.get('namespaces/public/default/messageTTL'), '');
  });

  it("takes each region's own list for where its messages go, and a global one for where the topic is", async () => {
    await east.admin.write('PUT', `persistent/${topic}`);
    await regions.caughtUp(topic);
    await east.admin.write('POST', `persistent/${topic}/replication`, ['east', 'west']);
    await west.admin.write('POST', `persistent/${topic}/replication`, ['west']);
    for (const { client, name } of regions.all) await sendAll(client, topic, [name]);
    for (const author of [east, west]) await follows(north, author);
    assert.deepEqual(await held(), ['east,north', 'east,north,west', 'north']);
    assert.deepEqual(await west.admin.get(`persistent/${topic}/replication`), ['west']);
    assert.equal(await north.admin.get(`persistent/${topic}/replication`), '');
    await east.admin.write('POST', `persistent/${topic}/replication?isGlobal=true`, ['east', 'west']);
    await follows(north, east);
    await assert.rejects(north.client.createProducer({ topic }), /north is not among the replication clusters of pers/);
    assert.deepEqual(await readAll(north.client, topic), ['north']);
  });

  it('refuses lists and routes that name a region which the tenant may not use', async () => {
    await east.admin.write('PUT', 'tenants/two', { allowedClusters: ['east', 'west'] });
    await east.admin.write('PUT', 'namespaces/two/ns');
    await east.admin.write('PUT', 'persistent/two/ns/t');
    const list = 'persistent/two/ns/t/replication';
    await east.admin.refuses(403, /cluster north/, 'POST', list, ['east', 'north']);
    await east.admin.refuses(412, /must name east/, 'POST', list, ['west']);
    await east.admin.refuses(412, /south does not exist/, 'POST', `${list}Routes`, { east: ['south'] });
    await east.admin.refuses(400, /routes/, 'POST', 'namespaces/two/ns/replicationRoutes', ['east']);
    await east.admin.refuses(404, /does not exist/, 'POST', 'persistent/two/ns/none/replication', ['east', 'west']);
    await east.admin.write('POST', list, ['east', 'west']);
    await east.admin.refuses(409, /still uses cluster west/, 'POST', 'tenants/two', { allowedClusters: ['east'] });
  });

  it('merges the grants that two regions made while cut off, and follows a revocation', async () => {
    const [ofNamespace, ofTopic] = ['namespaces/acme/geo/permissions', `persistent/${topic}/permissions`];
    await east.admin.write('PUT', `persistent/${topic}`);
    await regions.caughtUp(topic);
    regions.isolate(west);
    for (const { admin, name } of [east, west]) {
      await admin.write('POST', `${ofNamespace}/${name}`, ['produce']);
      await admin.write('POST', `${ofNamespace}/subscription/s`, [name]);
      await admin.write('POST', `${ofTopic}/${name}`, ['consume']);
    }
    regions.heal();
    await answers(north, `${ofNamespace}/subscription`, { s: ['east', 'west'] });
    await answers(north, ofTopic, { east: ['produce', 'consume'], west: ['produce', 'consume'] });
    for (const path of [`${ofNamespace}/east`, `${ofNamespace}/s/east`, `${ofTopic}/west`]) {
      await north.admin.write('DELETE', path);
    }
    await answers(west, ofTopic, { east: ['consume'], west: ['produce'] });
    await answers(west, `${ofNamespace}/subscription`, { s: ['west'] });
  });

  it('lets a later write win over one from a clock that is far ahead', async () => {
    await regions.createNamespace('acme/skew', ['east', 'west']);
    await rewriteSetting(west.region.region, 'namespaces/acme/skew', (record) =>
      mergeFieldsAt(record, { messageTtlSeconds: 1 }, 'west', Date.now() + 365 * 86_400_000),
    );
    await answers(east, 'namespaces/acme/skew/messageTTL', 1);
    await east.admin.write('POST', 'namespaces/acme/skew/messageTTL', 2);
    await answers(west, 'namespaces/acme/skew/messageTTL', 2);
    await east.admin.write('DELETE', 'namespaces/acme/skew');
    await eventually(() => west.admin.refuses(404, /does not exist/, 'GET', 'namespaces/acme/skew'));
    await regions.createNamespace('acme/skew', ['east', 'west']);
    assert.equal(await west.admin.get('namespaces/acme/skew/messageTTL'), '');
  });

  it('follows a new schema and new partitions in a region that forbids updates, and skips no message', async () => {
    await east.admin.write('PUT', `persistent/${topic}/partitions`, 1);
    await east.admin.write('PUT', `persistent/${topic}/subscription/s`);
    await upload(east, 'a');
    await regions.caughtUp(`${topic}-partition-0`);
    regions.isolate(west);
    await west.admin.write('POST', `persistent/${topic}/isAllowAutoUpdateSchema`, false);
    await upload(east, 'b');
    await east.admin.write('POST', `persistent/${topic}/partitions`, 3);
    const partitions = [0, 1, 2].map((index) => `${topic}-partition-${index}`);
    for (const partition of partitions) await sendAll(east.client, partition, [partition]);
    regions.heal();
    await answers(west, `persistent/${topic}/partitions`, { partitions: 3 });
    await hasSchemas(west, 2);
    for (const partition of partitions) {
      await regions.caughtUp(partition, [east, west]);
      assert.deepEqual(await owed(west.client, partition, 's'), [partition]);
    }
  });

  it('keeps the data of a region that is taken off a namespace, and catches it up exactly when it is put back', async () => {
    await regions.createNamespace('acme/leaving', ['east', 'west']);
    topic = 'acme/leaving/t';
    await sendAll(east.client, topic, numbered(3));
    await east.admin.write('PUT', `persistent/${topic}/subscription/s`, { ledgerId: -1, entryId: -1 });
    await regions.caughtUp(topic, [east, west]);
    regions.isolate(west);
    await sendAll(west.client, topic, ['stranded']);
    await east.admin.write('POST', 'namespaces/acme/leaving/replication', ['east']);
    regions.heal();
    await answers(west, 'namespaces/acme/leaving/replication', ['east']);
    await sendAll(east.client, topic, numbered(3, 'm', 3));
    const consumer = await east.client.subscribe({ topic, subscription: 's' });
    for (const message of await receiveMany(consumer, 6))
      if (/[025]/.test(String(message.data))) await consumer.ack(message);
    await consumer.close();
    await regions.restartBroker(west);
    assert.deepEqual(await readAll(west.client, topic), [...numbered(3), 'stranded']);
    await east.admin.write('POST', 'namespaces/acme/leaving/replication', ['east', 'west']);
    const all = [...numbered(6), 'stranded'].join();
    assert.deepEqual(await held([east, west]), [all, all]);
    assert.deepEqual(await owed(west.client, topic, 's'), ['m1', 'stranded', 'm3', 'm4']);
  });

  it('removes nothing by retention in a region that is off the list', async () => {
    await regions.createNamespace('acme/left', ['east', 'west']);
    topic = 'acme/left/t';
    await sendAll(east.client, topic, ['kept']);
    await regions.caughtUp(topic, [east, west]);
    await east.admin.write('POST', 'namespaces/acme/left/replication', ['east']);
    const nothing = { retentionTimeInMinutes: 0, retentionSizeInMB: 0 };
    await east.admin.write('POST', 'namespaces/acme/left/retention', nothing);
    await answers(west, 'namespaces/acme/left/retention', nothing);
    await west.admin.write('POST', 'settings/refresh', 'namespaces/acme/left');
    for (const { admin } of [east, west]) await admin.write('POST', `persistent/${topic}/trim`);
    assert.deepEqual(await readAll(east.client, topic), []);
    assert.deepEqual(await readAll(west.client, topic), ['kept']);
  });

  it('gives a region that is added later the policies, schemas and empty topics', async () => {
    await regions.createNamespace('acme/growing', ['east', 'west']);
    topic = 'acme/growing/t';
    await east.admin.write('PUT', `persistent/${topic}/partitions`, 2);
    await east.admin.write('POST', `persistent/${topic}/ackTimeoutMs`, 5000);
    await upload(east, 'a');
    await east.admin.write('POST', 'namespaces/acme/growing/replication', ['east', 'west', 'north']);
    await answers(north, `persistent/${topic}/ackTimeoutMs`, 5000);
    await answers(
      north,
      'persistent/acme/growing',
      [0, 1].map((index) => `persistent://${topic}-partition-${index}`),
    );
    await hasSchemas(north, 1);
  });

  it('fills a region that is rebuilt empty through a survivor, and its defaults beat nothing', async () => {
    const tenant = { adminRoles: ['ops'], allowedClusters: ['east', 'west', 'north'] };
    await east.admin.write('POST', 'tenants/public', tenant);
    await east.admin.write('PUT', `persistent/${topic}`);
    await east.admin.write('POST', `persistent/${topic}/ackTimeoutMs`, 5000);
    await upload(east, 'a');
    await answers(west, `persistent/${topic}/ackTimeoutMs`, 5000);
    await hasSchemas(west, 1);
    regions.isolate(east);
    await regions.rebuildEmpty(north);
    await answers(north, 'tenants/public', tenant);
    await answers(north, `persistent/${topic}/ackTimeoutMs`, 5000);
    await hasSchemas(north, 1);
    assert.deepEqual(await west.admin.get('tenants/public'), tenant);
  });
});
