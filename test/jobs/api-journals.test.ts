import assert from 'node:assert/strict';
import { Client, type Consumer, type Producer } from '../../client/index.js';
import { watch } from '../authorization/secured.js';
import { RawClient } from '../broker/raw-client.js';
import { eventually } from '../support/eventually.js';
import { owed, readAll, sendAll } from '../support/messages.js';
import { peer, startSide, type Side } from '../support/peering.js';
import { Job, KAFKA } from './api-rig.js';

describe("a job's journal", () => {
  let east: Side;
  let west: Side;

  before(async () => {
    [east, west] = await Promise.all([startSide('east'), startSide('west')]);
    await peer(east, west);
  });

  after(() => Promise.all([east.region.stop(), west.region.stop()]));

  it("keeps what its subscription has not acknowledged and no more, whatever its namespace's policies", async () => {
    const { admin, client } = east;
    await admin.write('PUT', 'namespaces/acme/strict');
    const policies = {
      messageTTL: 1,
      encryptionRequired: true,
      schemaValidationEnforced: true,
      maxProducersPerTopic: 1,
      autoSubscriptionCreation: { allowAutoSubscriptionCreation: false },
      autoTopicCreation: { allowAutoTopicCreation: true, topicType: 'partitioned', defaultNumPartitions: 2 },
      backlogQuota: { limitSize: 1, policy: 'consumer_backlog_eviction' },
    };
    for (const [name, value] of Object.entries(policies))
      await admin.write('POST', `namespaces/acme/strict/${name}`, value);
    const journal = 'acme/strict/__job-0123456789abcdef-0';
    assert.deepEqual(await owed(client, journal, 'state'), []);
    assert.deepEqual(await admin.get(`persistent/${journal}/partitions`), { partitions: 0 });
    await sendAll(client, journal, ['old']);
    await admin.write('POST', `persistent/${journal}/subscription/state/skip_all`);
    await admin.write('POST', `persistent/${journal}/trim`);
    await sendAll(client, journal, ['new', 'newer']);
    await admin.write('POST', 'namespaces/acme/strict/clearBacklog');
    await admin.write('POST', `persistent/${journal}/trim`);
    assert.deepEqual(await readAll(client, journal), ['new', 'newer']);
    await assert.rejects(sendAll(client, 'acme/strict/ordinary', ['plain']), /encrypt/);
  });

  it("leaves an ordinary topic its retention under its tenant's I/O priority", async () => {
    const { admin, client } = east;
    await admin.write('PUT', 'tenants/low');
    await admin.write('POST', 'tenants/low/ioPriority', 'low');
    await admin.write('PUT', 'namespaces/low/n');
    await admin.write('POST', 'namespaces/low/n/retention', { retentionTimeInMinutes: 0, retentionSizeInMB: 0 });
    await sendAll(client, 'low/n/t', ['old']);
    await admin.write('POST', 'persistent/low/n/t/trim');
    assert.deepEqual(await readAll(client, 'low/n/t'), []);
  });

  it('refuses every loss of state by hand while its job exists', async () => {
    const { admin, client } = east;
    await admin.write('PUT', 'namespaces/acme/stateful');
    const job = await new Job(east.region.region, 'functions', 'acme/stateful/f').create(admin, { inputs: ['in'] });
    const journal = await job.journal();
    const asInstance = async <Result>(use: (producer: Producer, consumer: Consumer) => Promise<Result>) => {
      const producer = await client.createProducer({ topic: journal, accessMode: 'ExclusiveWithFencing' });
      const consumer = await client.subscribe({ topic: journal, subscription: 'state' });
      return use(producer, consumer).finally(() => Promise.all([producer.close(), consumer.close()]));
    };
    await asInstance((producer) => producer.send({ data: 'state' }));
    const refusal = /holds the state of function acme\/stateful\/f/;
    await admin.refuses(409, refusal, 'DELETE', `persistent/${journal}/subscription/state`);
    await admin.refuses(409, refusal, 'DELETE', `persistent/${journal}?force=true`);
    for (const action of [
      'terminate',
      'subscription/state/skip_all',
      'subscription/state/skip/1',
      'subscription/state/expireMessages/0',
      `subscription/state/resetcursor/${Date.now() + 1000}`,
      'all_subscription/skip_all',
      'all_subscription/expireMessages/0',
    ]) {
      await admin.refuses(409, refusal, 'POST', `persistent/${journal}/${action}`);
    }
    await assert.rejects(client.subscribe({ topic: journal, subscription: 'state' }), refusal);
    const first = await asInstance(async (_producer, consumer) => {
      const other = new Client({ serviceUrl: east.broker.serviceUrl });
      await assert.rejects(other.subscribe({ topic: journal, subscription: 'other' }), refusal);
      assert.deepEqual(await readAll(other, journal).finally(() => other.close()), ['state']);
      return consumer.receive();
    });
    assert.equal(first.data.toString(), 'state');
  });

  it('takes no other subscription by hand, and lets one that it has be deleted', async () => {
    const { admin, client } = east;
    await admin.write('PUT', 'namespaces/acme/pinned');
    const job = await new Job(east.region.region, 'functions', 'acme/pinned/f').create(admin, { inputs: ['in'] });
    const topic = await job.journal();
    const producer = await client.createProducer({ topic, accessMode: 'ExclusiveWithFencing' });
    for (const subscription of ['state', 'stray']) await (await client.subscribe({ topic, subscription })).close();
    await producer.close();
    const refusal = /holds the state of function acme\/pinned\/f/;
    await admin.refuses(409, refusal, 'PUT', `persistent/${topic}/subscription/made`);
    await assert.rejects(client.createProducer({ topic, initialSubscription: 'initial' }), refusal);
    await admin.write('DELETE', `persistent/${topic}/subscription/stray`);
    assert.deepEqual(await admin.get(`persistent/${topic}/subscriptions`), ['state']);
  });

  it('is matched by no pattern', async () => {
    const { admin, client, broker } = east;
    await admin.write('PUT', 'namespaces/acme/watched');
    await sendAll(client, 'acme/watched/__job-0123456789abcdef-0', ['state']);
    const raw = await RawClient.open(broker.serviceUrl);
    assert.deepEqual((await raw.ask(watch('acme/watched'), 'watchTopicsSuccess')).topics, []);
    for (const name of ['__job-0123456789abcdef-1', 'plain']) await sendAll(client, `acme/watched/${name}`, ['m']);
    const plain = ['persistent://acme/watched/plain'];
    assert.deepEqual((await raw.next('watchTopicsUpdate')).newTopics, plain);
    const list = await raw.ask({ getTopics: { namespace: 'acme/watched', requestId: 2 } }, 'getTopicsResponse');
    assert.deepEqual([list.topics, await admin.get('namespaces/acme/watched/topics')], [plain, plain]);
  });

  it('stays in its region, where its job keeps the namespace from a migration', async () => {
    const job = await new Job(east.region.region, 'functions', 'acme/geo/f').create(east.admin, { inputs: ['in'] });
    const journal = await job.journal();
    for (const topic of [journal, 'acme/geo/in']) await sendAll(east.client, topic, ['m']);
    await eventually(() => west.admin.stats('acme/geo/in'));
    assert.deepEqual((await east.admin.stats(journal)).replication, {});
    assert.deepEqual(await west.admin.get('persistent/acme/geo'), ['persistent://acme/geo/in']);
    await east.admin.refuses(412, /cannot move/, 'PUT', 'geo/namespaces/acme/geo/migration', { target: 'west' });
    assert.equal((await east.admin.request('DELETE', job.path)).status, 200);
    assert.deepEqual(await east.region.region.settings.list('deletions/'), []);
    assert.equal(await east.region.region.topics.get(journal), undefined);
  });

  it('goes with its job, unlike a subscription that a namesake in another region shares', async () => {
    const spec = { inputs: ['shared', 'regional'] };
    await east.admin.write('PUT', 'persistent/acme/geo/shared/partitions', 2);
    await eventually(async () => {
      assert.deepEqual(await west.admin.get('persistent/acme/geo/shared/partitions'), { partitions: 2 });
    });
    const job = await new Job(east.region.region, 'functions', 'acme/geo/twin').create(east.admin, spec);
    await new Job(west.region.region, 'functions', 'acme/geo/twin').create(west.admin, { inputs: ['shared'] });
    const regional = `persistent/acme/geo/regional/subscription/${encodeURIComponent('acme%2Fgeo%2Ftwin')}`;
    await east.admin.write('POST', 'persistent/acme/geo/regional/regionalSubscriptions', true);
    await eventually(async () => {
      assert.deepEqual(Object.values(await east.admin.get<object>(`${regional}/replicatedSubscriptionStatus`)), [
        false,
      ]);
    });
    await sendAll(west.client, 'acme/geo/shared', ['owed']);
    assert.deepEqual(await east.admin.request('DELETE', job.path), {
      status: 200,
      body: { subscriptionKeptOn: ['persistent://acme/geo/shared'] },
    });
    assert.deepEqual(await east.admin.get('persistent/acme/geo/regional/subscriptions'), []);
    assert.deepEqual(await east.admin.get('persistent/acme/geo/shared/subscriptions'), ['acme/geo/twin']);
    assert.equal((await west.admin.get<{ lag: number }>(`${job.path}/status`)).lag, 1);
  });

  it("has a namespace that its job keeps from a peer's deletion", async () => {
    await east.admin.write('PUT', 'namespaces/acme/kept', { replication_clusters: ['east', 'west'] });
    await eventually(() => west.admin.get('namespaces/acme/kept'));
    await new Job(east.region.region, 'sources', 'acme/kept/s').create(east.admin, {
      ...KAFKA,
      output: 'acme/kept/out',
    });
    await west.admin.write('DELETE', 'namespaces/acme/kept');
    await eventually(() => west.admin.get('namespaces/acme/kept'));
    assert.deepEqual(await east.admin.get('../v3/sources/acme/kept'), ['s']);
  });
});
