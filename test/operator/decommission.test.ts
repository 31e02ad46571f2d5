import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { findBookie } from '../../services/broker/admin/bookie-orders.js';
import type { DrainReport, StorageReport } from '../../services/broker/admin/storage-reports.js';
import { assertRefused } from '../cli/refusal.js';
import { eventually } from '../support/eventually.js';
import { runGeminga, startGeminga } from '../support/geminga.js';
import { numbered, owed, readAll, receiveMany, sendAll } from '../support/messages.js';
import { Storage, THREE_COPIES } from './storage.js';

describe('geminga bookie list and decommission', () => {
  let east: Storage;
  afterEach(() => east.cluster.stop());

  const stateOf = async (id: string) => (await east.report()).bookies.find((bookie) => bookie.id === id)?.state;
  const startDecommission = (name: string) =>
    startGeminga(['bookie', 'decommission', name], { env: { GEMINGA_ADMIN_URL: east.broker.adminUrl } });

  it('lists each bookie, and counts the ledgers that lack a copy', async () => {
    east = await Storage.start([{ zone: 'a', rack: 'r1' }, {}, {}, { group: 'gold' }], THREE_COPIES);
    await sendAll(east.client, 't', ['x']);
    await east.admin.write('PUT', 'persistent/public/default/t/unload');
    const { id, address } = east.bookie(0);
    const text = await east.output('list');
    assert.match(text, /^ID +ADDRESS +ZONE +RACK +GROUP +STATE +FREE +LEDGERS\n/);
    assert.match(text, new RegExp(`^${id} +${address} +a +r1 +default +writable +[\\d.]+ [MGT]iB +2$`, 'm'));
    assert.match(text, /^2 ledgers, 0 below full strength\.$/m);

    await east.stopBookies(east.bookie(0), east.bookie(3));
    const { bookies, belowFullStrength } = JSON.parse(await east.output('list --json')) as StorageReport;
    assert.deepEqual(bookies.map(({ state }) => state).sort(), ['down', 'writable', 'writable']);
    assert.equal(belowFullStrength, 2);
  });

  it('refuses a bookie whose ledgers have nowhere to go, counting groups', async () => {
    east = await Storage.start([{}, {}, {}, { group: 'gold' }], THREE_COPIES);
    await sendAll(east.client, 't', ['x']);
    const { id } = east.bookie(0);
    assertRefused(
      await east.run(`decommission ${id}`),
      /nowhere to go: ledger \d+ keeps 3 copies.*can hold 2; add a bookie/,
    );
    assert.equal(await stateOf(id), 'writable');
    assertRefused(await east.run('decommission nowhere:3181'), /no bookie has the id or address "nowhere:3181"/);
  });

  it('ends for idle and empty topics, which are exact after sends and the loss of another bookie', async () => {
    east = await Storage.start([{}, {}, {}], THREE_COPIES);
    const { client, admin } = east;
    const idle = await client.createProducer({ topic: 'idle' });
    const empty = await client.createProducer({ topic: 'empty' });
    const consumer = await client.subscribe({ topic: 'idle', subscription: 's' });
    for (const data of numbered(10)) await idle.send({ data });
    for (const message of await receiveMany(consumer, 4)) await consumer.ack(message);
    await consumer.close();
    // A change of policy leaves an open ledger that holds no message.
    const rolled = await client.createProducer({ topic: 'rolled' });
    await rolled.send({ data: 'before' });
    await admin.write('POST', 'namespaces/public/default/persistence', { bookkeeperAckQuorum: 2 });
    await idle.send({ data: 'm10' });
    await sendAll(client, 'closed', numbered(100));
    await admin.write('PUT', 'persistent/public/default/closed/unload');
    await east.addBookie();
    await east.addBookie();

    const leaving = east.bookie(0);
    assert.match(await east.output(`decommission ${leaving.address}`), /may be stopped, and its folder removed/);
    assert.equal(await stateOf(leaving.id), 'drained');
    await east.wipe(leaving);
    assert.equal((await east.report()).belowFullStrength, 0);

    for (const producer of [idle, empty, rolled]) await producer.send({ data: 'after' });
    await east.wipe(east.bookie(1));
    await east.awaitFullStrength();
    // Nothing is read from a bookie that the ledgers began on.
    await east.restartBroker(() => east.bookie(2).stop());
    assert.deepEqual(await readAll(client, 'idle'), [...numbered(11), 'after']);
    assert.deepEqual(await readAll(client, 'empty'), ['after']);
    assert.deepEqual(await readAll(client, 'rolled'), ['before', 'after']);
    assert.deepEqual(await readAll(client, 'closed'), numbered(100));
    assert.deepEqual(await owed(client, 'idle', 's'), [...numbered(7, 'm', 4), 'after']);
  }).timeout(120_000);

  it("outlasts an interruption and a broker's restart, and works for a dead bookie", async () => {
    east = await Storage.start([{}, {}, {}], THREE_COPIES);
    await sendAll(east.client, 't', numbered(100));
    await east.admin.write('PUT', 'persistent/public/default/t/unload');
    const dead = east.bookie(0);
    await east.wipe(dead);
    // As an earlier run would have left it. With no spare, the wait lasts for as long as the test needs.
    const { bookieOrders, store } = east.region;
    await store.transact({ puts: [bookieOrders.put(dead.id, { isDraining: true })] });

    const interrupted = startDecommission(dead.id.slice(0, 8));
    await eventually(() => {
      assert.match(interrupted.stderr, /2 ledgers left; waiting, since .* nowhere to go/);
    });
    await interrupted.stop('SIGINT');
    const command = startDecommission(dead.address);
    await eventually(() => {
      assert.match(command.stderr, /2 ledgers left/);
    });
    await east.restartBroker(() =>
      eventually(() => {
        assert.match(command.stderr, /Waiting for the broker/);
      }),
    );
    await east.addBookie();
    assert.equal(await command.ended, 0, command.stderr);
    assert.match(command.stdout, /No ledger is left.*Its folder may be removed/);
    assert.equal(await stateOf(dead.id), undefined);
    assert.deepEqual(await readAll(east.client, 't'), numbered(100));
  });

  it('takes --no-wait and --cancel', async () => {
    east = await Storage.start([{}, {}]);
    const { id } = east.bookie(1);
    const { isDraining } = JSON.parse(await east.output(`decommission ${id} --no-wait --json`)) as DrainReport;
    assert(isDraining);
    for (const topic of numbered(8)) await sendAll(east.client, topic, ['x']);
    assert.equal(await stateOf(id), 'drained');
    assert.match(await east.output(`decommission ${id} --cancel`), /is not draining/);
    assert.equal(await stateOf(id), 'writable');
    assertRefused(await east.run(`decommission ${id} --cancel --no-wait`), /cannot be used with/);
  });

  it('fails, with the cause, when a ledger that it waits for cannot be repaired', async () => {
    east = await Storage.start([{}]);
    await sendAll(east.client, 't', ['x']);
    await east.admin.write('PUT', 'persistent/public/default/t/unload');
    await east.wipe(east.bookie(0));
    await east.addBookie();
    const { status, stderr } = await east.run(`decommission ${east.bookie(0).id}`);
    assert.match(stderr, /error: ledger \d+ \(.*\) cannot be moved.*still draining.*geminga bookie accept-loss/);
    assert.equal(status, 1);
  });
});

describe('the name of a bookie', () => {
  const bookies = [
    { id: 'ab12', address: 'one:3181', isListed: false },
    { id: 'ab34.2', address: 'one:3181', isListed: true },
    { id: 'cd56', address: 'two:3181', isListed: false },
    { id: 'ef78', address: 'two:3181', isListed: false },
  ];

  it('is an id of any life, a prefix, or an address, where the running bookie is preferred', () => {
    const ids = ['ab12', 'ab34', 'ab34.1', 'c', 'one:3181'].map((name) => findBookie(bookies, name).id);
    assert.deepEqual(ids, ['ab12', 'ab34.2', 'ab34.2', 'cd56', 'ab34.2']);
  });

  it('must fit exactly one', () => {
    assert.throws(() => findBookie(bookies, 'ab'), /fits 2 bookies, so give an id: ab12, ab34.2/);
    assert.throws(() => findBookie(bookies, 'two:3181'), /cd56, ef78/);
    assert.throws(() => findBookie(bookies.slice(0, 1), ''), /no bookie has/);
  });
});

describe('a wrong --admin-url', () => {
  it('gets one line that says so', async () => {
    const server = createServer((_request, response) => response.end('hello')).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const list = (url: string) => runGeminga(['bookie', 'list', '--admin-url', url]);
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    try {
      assertRefused(await list(url), /not as a Geminga broker does/);
      assertRefused(await list(url.replace('http', 'pulsar')), /must look like http:/);
    } finally {
      server.close();
    }
  });
});
