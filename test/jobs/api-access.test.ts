import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:tls';
import { newPass } from '../../lib/jobs/pass.js';
import { outcomeOf, produce, Secured, subscribe } from '../authorization/secured.js';
import { RawClient } from '../broker/raw-client.js';
import type { Admin } from '../support/admin.js';
import { TestAuthority } from '../support/certificates.js';
import { TestRegion } from '../support/test-region.js';
import { connected, connectWith, Job, KAFKA } from './api-rig.js';

describe('the rights to jobs, and those of their passes', () => {
  let secured: Secured;
  let owner: Admin;
  let count = 0;

  before(async () => {
    secured = await new Secured(await TestRegion.start()).addBrokers(1);
    owner = await secured.addTenant('ab');
    await secured.addTenant('a');
    await owner.write('PUT', 'namespaces/ab/other');
    await owner.write('POST', 'namespaces/ab/ns/permissions/app', ['produce', 'consume', 'functions']);
  });

  after(() => secured.region.stop());

  const create = () =>
    new Job(secured.region.region, 'functions', `ab/ns/f${++count}`).create(owner, { inputs: ['in'] });
  const errorsOf = async (client: RawClient, commands: Parameters<typeof outcomeOf>[1][]) => {
    const errors = new Set<string>();
    for (const command of commands) errors.add((await outcomeOf(client, command)).error);
    return [...errors];
  };
  const uses = (...topics: string[]) =>
    topics.flatMap((topic) => [{ lookup: { topic, requestId: 1 } }, produce(topic), subscribe(topic, 's')]);
  const assertEnded = async (client: RawClient) => {
    await client.closed();
    assert.match(client.received.at(-1)?.error?.message ?? '', /pass is not in force/);
  };

  it("let a tenant's admins deploy functions, and only run and delete connectors", async () => {
    const { path } = await create();
    await secured.as('app').refuses(403, /admins of tenant ab/, 'GET', path);
    await secured.as('a-admin').refuses(403, /admins of tenant ab/, 'PUT', path, {});
    const sink = new Job(secured.region.region, 'sinks', 'ab/ns/k');
    const spec = { ...KAFKA, inputs: ['ab/ns/in'] };
    await owner.refuses(403, /super-users/, 'POST', sink.path, { spec });
    await sink.create(secured.root, spec);
    await owner.refuses(403, /super-users/, 'PUT', sink.path, {});
    await owner.write('POST', `${sink.path}/stop`);
    await owner.write('DELETE', sink.path);
  });

  it("give a pass its tenant's topics and its own journals, and no more", async () => {
    const [job, other] = [await create(), await create()];
    const pass = await job.claim();
    const client = await connected(secured.broker.serviceUrl, pass);
    assert.deepEqual(await errorsOf(client, uses('ab/ns/in', 'ab/other/new')), ['ok']);
    const journal = await job.journal();
    const asInstance = [
      { lookup: { topic: journal, requestId: 1 } },
      produce(journal, { accessMode: 'Exclusive' }),
      subscribe(journal, 'state'),
    ];
    assert.deepEqual(await errorsOf(client, asInstance), ['ok']);
    const closed = uses('a/ns/in', 'public/default/in', await other.journal(), '@geminga/audit/trail');
    assert.deepEqual(await errorsOf(client, closed), ['AuthorizationError']);
    const headers = { authorization: `Bearer ${pass}` };
    const response = await fetch(`${secured.broker.adminUrl}/admin/v2/namespaces/ab/ns/topics`, { headers });
    assert.match(await response.text(), /authentication failed/);
  });

  it('refuse a pass with another secret or of no claim, and a token that names the role of a job', async () => {
    const job = await create();
    await job.claim();
    const tokens = [0, 1].map((index) => newPass(job.name.instance(index)).token);
    tokens.push('geminga-job.', secured.tokens.for(`geminga-job:${job.name.instance(0)}`));
    const refusals = await Promise.all(
      tokens.map(async (token) =>
        (await RawClient.open(secured.broker.serviceUrl, false)).ask(connectWith(token), 'error'),
      ),
    );
    assert.deepEqual(new Set(refusals.map(({ error }) => error)), new Set(['AuthenticationError']));
  });

  it('keep a pass through an update and a stop, and close its connection when its claim or its job goes', async () => {
    const job = await create();
    const { serviceUrl } = secured.broker;
    const { store, claims } = secured.region.region;
    const first = await connected(serviceUrl, await job.claim());
    await owner.write('PUT', job.path, {});
    await owner.write('POST', `${job.path}/stop`);
    assert.deepEqual(await errorsOf(first, uses('ab/ns/in')), ['ok']);
    const second = await connected(serviceUrl, await job.claim());
    await assertEnded(first);
    await store.transact({ deletes: [claims.key(job.name.instance(0))] });
    await assertEnded(second);
    const third = await connected(serviceUrl, await job.claim());
    await owner.write('DELETE', job.path);
    await assertEnded(third);
  });

  it('keep journals from those who have grants, also when they act on the whole namespace', async () => {
    const journal = await (await create()).journal();
    await owner.write('PUT', `persistent/${journal}/subscription/state`);
    await owner.write('POST', `persistent/${journal}/permissions/app`, ['produce', 'consume']);
    const app = secured.as('app');
    assert.deepEqual(await errorsOf(await secured.connect('app'), uses(journal)), ['AuthorizationError']);
    await app.refuses(403, /a job's journal/, 'GET', `persistent/${journal}/examinemessage`);
    await app.write('POST', 'namespaces/ab/ns/unsubscribe/state');
    assert.deepEqual(await owner.get(`persistent/${journal}/subscriptions`), ['state']);
  });

  it('hold for a pass on a broker that takes only certificates, and on one that authenticates no one', async () => {
    const pass = await (await create()).claim();
    const { cert, key, ca } = await (await TestAuthority.create()).server();
    const strict = await secured.region.startBroker({ tlsCert: cert, tlsKey: key, tlsCa: ca, authCertificates: true });
    const { hostname: host, port } = new URL(strict.serviceUrlTls ?? '');
    const overTls = new RawClient(connect({ host, port: Number(port), ca: readFileSync(ca) }).unref());
    await once(overTls.socket, 'secureConnect');
    await overTls.ask(connectWith(pass), 'connected');
    const open = await connected((await secured.region.startBroker()).serviceUrl, pass);
    for (const client of [overTls, open]) {
      const counts = ['ab/ns/in', 'a/ns/in'].map((topic) => ({ partitions: { topic, requestId: 1 } }));
      assert.deepEqual(await errorsOf(client, counts), ['ok', 'AuthorizationError']);
    }
  });
});
