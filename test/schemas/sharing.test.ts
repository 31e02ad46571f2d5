import assert from 'node:assert/strict';
import type { SchemaBody } from '../../proto/generated/geminga/SchemaBody.js';
import { schemaProto } from '../../proto/schemas.js';
import { SchemaStore } from '../../lib/metadata/schema-store.js';
import { MetadataUnavailableError } from '../../lib/metadata/store.js';
import { define, versionOf } from '../../services/broker/schemas/definition.js';
import { versionToBytes } from '../../services/broker/schemas/schema-registry.js';
import { payloadOf, RawClient } from '../broker/raw-client.js';
import { eventually } from '../support/eventually.js';
import { peer } from '../support/peering.js';
import { TestRegion } from '../support/test-region.js';
import { body, order, uploadOf } from './bodies.js';

async function startSide(name: string) {
  const region = await TestRegion.start(name);
  const broker = await region.startBroker();
  return { region, broker, admin: broker.admin, replicator: await region.startReplicator() };
}

type Side = Awaited<ReturnType<typeof startSide>>;

describe('schemas in two regions', () => {
  let east: Side;
  let west: Side;
  let topic = '';
  let topics = 0;

  before(async () => {
    [east, west] = await Promise.all([startSide('east'), startSide('west')]);
    await peer(east, west);
  });
  beforeEach(() => (topic = `acme/geo/topic-${topics++}`));
  after(() => Promise.all([east.region.stop(), west.region.stop()]));

  async function upload({ admin }: Side, schema: SchemaBody, path = topic) {
    assert.equal((await admin.request('POST', `schemas/${path}/schema`, uploadOf(schema))).status, 200);
  }

  async function listed({ admin }: Side, path = topic) {
    return (await admin.get<{ getSchemaResponses: { data: string }[] }>(`schemas/${path}/schemas`)).getSchemaResponses;
  }

  const bothList = (...schemas: SchemaBody[]) =>
    eventually(async () => {
      const here = await listed(east);
      assert.deepEqual(await listed(west), here);
      assert.deepEqual(here.map(({ data }) => data).sort(), schemas.map(({ data }) => data.toString()).sort());
    });

  async function whileCutOff(work: () => Promise<void>) {
    await west.replicator.stop();
    try {
      await work();
    } finally {
      west.replicator = await west.region.startReplicator(west.replicator.address);
      await west.replicator.addPeer('east', east.replicator.address);
    }
  }

  it('merges what both registered while cut off, compatible or not, into one list', async () => {
    await whileCutOff(async () => {
      for (const schema of [order('a'), order('both')]) await upload(east, schema);
      for (const schema of [order('both'), order('b')]) await upload(west, schema);
      await upload(east, body('STRING'), `${topic}-rivals`);
      await upload(west, order('a'), `${topic}-rivals`);
    });
    await bothList(order('a'), order('b'), order('both'));
    topic += '-rivals';
    await bothList(order('a'), body('STRING'));
  });

  it('follows the peer even where clients may not add a schema', async () => {
    await west.admin.write('POST', 'namespaces/acme/geo/isAllowAutoUpdateSchema', false);
    await upload(east, order('a'));
    await bothList(order('a'));
    await west.admin.write('POST', 'namespaces/acme/geo/isAllowAutoUpdateSchema', true);
  });

  it('deletes everywhere what the deleter had, and nothing else', async () => {
    await upload(east, order('a'));
    await bothList(order('a'));
    await whileCutOff(async () => {
      await upload(west, order('b'));
      assert.equal((await east.admin.request('DELETE', `schemas/${topic}/schema?force=true`)).status, 200);
    });
    await bothList(order('b'));
    const version = versionOf(define(order('a')));
    assert.equal(await new SchemaStore(west.region.region).body(topic, version), undefined);
  });

  it('gives a region back the schemas that it has lost', async () => {
    await upload(east, order('a'));
    await bothList(order('a'));
    await whileCutOff(() => new SchemaStore(west.region.region).drop(topic));
    await bothList(order('a'));
  });

  it("shares a namespace's schemas only once it is replicated", async () => {
    await east.admin.write('PUT', 'namespaces/acme/late', { replication_clusters: ['east'] });
    await upload(east, order('a'), 'acme/late/t');
    await upload(east, order('marker'));
    await bothList(order('marker'));
    assert.deepEqual((await new SchemaStore(west.region.region).history('acme/late/t')).entries, []);
    await east.admin.write('POST', 'namespaces/acme/late/replication', ['east', 'west']);
    topic = 'acme/late/t';
    await bothList(order('a'));
  });

  it('answers a request for a version that is on its way once it has come', async () => {
    const raw = await RawClient.open(west.broker.serviceUrl);
    await whileCutOff(async () => {
      await upload(east, order('a'));
      raw.write({ getSchema: { requestId: 1, topic, schemaVersion: versionToBytes(versionOf(define(order('a')))) } });
      assert.equal((await raw.ask({ getSchema: { requestId: 2, topic } }, 'getSchemaResponse')).requestId, '2');
    });
    assert.deepEqual((await raw.next('getSchemaResponse')).schema?.data, order('a').data);
  });

  it('holds messages back until their schema is there, and says so in the stats', async () => {
    await east.admin.write('PUT', `persistent/${topic}/partitions`, 1);
    const partition = `${topic}-partition-0`;
    const { store } = west.region.region;
    const transact = store.transact.bind(store);
    store.transact = (transaction) =>
      transaction.puts?.some(({ key }) => key.includes('/schemas/'))
        ? Promise.reject(new MetadataUnavailableError('down'))
        : transact(transaction);
    try {
      const raw = await RawClient.open(east.broker.serviceUrl);
      const schema = { name: '', ...order('a') };
      const producer = { topic: partition, producerId: 1, requestId: 1, schema };
      const { schemaVersion } = await raw.ask({ producer }, 'producerSuccess');
      raw.send(0, payloadOf(0, 'typed', { schemaVersion }));
      await raw.receipts(1);
      await eventually(async () => {
        assert.match(JSON.stringify((await east.admin.stats(partition)).replication), /schemas have not reached west/);
        assert.equal((await west.admin.internalStats(partition)).numberOfEntries, 0);
      });
    } finally {
      store.transact = transact;
    }
    await eventually(async () => {
      assert.equal((await west.admin.internalStats(partition)).numberOfEntries, 1);
    });
    assert.equal((await listed(west)).length, 1);
  });

  it('sends messages on to a peer whose release has no schemas, and the schemas once it is upgraded', async () => {
    // The peer starts with its handler under another path, and so answers as one that lacks the service.
    const { Offer } = schemaProto.SchemaSharing.service;
    const { path } = Offer;
    await whileCutOff(async () => {
      await upload(east, order('a'));
      Object.assign(Offer, { path: `${path}Unknown` });
    });
    Object.assign(Offer, { path });
    const raw = await RawClient.producer(east.broker.serviceUrl, topic);
    raw.send(0, payloadOf(0, 'bytes'));
    await raw.receipts(1);
    await eventually(async () => {
      assert.equal((await west.admin.internalStats(topic)).numberOfEntries, 1);
    });
    assert.deepEqual(await listed(west), []);
    await whileCutOff(() => Promise.resolve());
    await bothList(order('a'));
  });
});
