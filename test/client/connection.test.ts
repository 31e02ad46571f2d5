import assert from 'node:assert/strict';
import { Client } from '../../client/index.js';
import { useScriptedBrokers } from './scripted-broker.js';

describe("the client's connections", () => {
  const { start, startBroker, connect } = useScriptedBrokers();
  const hostOf = (url: string) => url.replace('pulsar://', '');

  it('refuses a URL that it cannot use', () => {
    for (const serviceUrl of [
      '',
      'a:1',
      'http://a:1',
      'pulsar://',
      'pulsar://a:1,',
      'pulsar://a:99999',
      'pulsar://a/b',
    ]) {
      assert.throws(() => new Client({ serviceUrl }), { code: 'invalidArgument' }, serviceUrl);
    }
    assert.throws(() => new Client({ serviceUrl: [] }), { code: 'invalidArgument' });
  });

  it('says that nothing is listening, without retrying', async () => {
    const { broker, client } = await start({ operationTimeoutMs: 600_000 });
    broker.stop();
    await assert.rejects(client.createProducer({ topic: 't' }), {
      code: 'unreachable',
      message: `cannot connect to ${hostOf(broker.url)}: nothing is listening (ECONNREFUSED)`,
    });
  });

  it('says when the port speaks another protocol, or stays silent', async () => {
    const { broker, client } = await start();
    broker.on.connect = ({ socket }) => socket.end('HTTP/1.1 400 Bad Request\r\n\r\n');
    await assert.rejects(client.createProducer({ topic: 't' }), { code: 'unreachable', message: /does not speak/ });
    delete broker.on.connect;
    const impatient = connect({ serviceUrl: broker.url, connectTimeoutMs: 20 });
    await assert.rejects(impatient.createProducer({ topic: 't' }), { code: 'unreachable', message: /no answer/ });
  });

  it('moves to the next host, at the start and when its broker dies', async () => {
    const [dead, first, second] = await Promise.all([startBroker(), startBroker(), startBroker()]);
    dead.stop();
    const client = connect({ serviceUrl: `${dead.url},${hostOf(first.url)},${hostOf(second.url)}` });
    await client.createProducer({ topic: 't' });
    assert.equal(first.all('producer').length, 1);
    first.stop();
    assert.equal((await second.nth('producer', 0)).body.producerName, 'generated');
  });

  it('follows a redirect, echoes its authority, and shares one connection to each broker', async () => {
    const { broker, client } = await start();
    const owner = await startBroker();
    broker.on.lookup = ({ body: { requestId }, reply }) => {
      reply({ lookupResponse: { requestId, outcome: 'redirect', brokerUrl: owner.url, authoritative: true } });
    };
    await Promise.all([client.createProducer({ topic: 'a' }), client.createProducer({ topic: 'b' })]);
    assert.equal((await owner.nth('lookup', 0)).body.authoritative, true);
    assert.equal(owner.all('producer').length, 2);
    assert.equal(owner.all('connect').length, 1);
  });

  it('goes through the service URL when the lookup says that it is a proxy', async () => {
    const { broker: proxy, client } = await start();
    const behind = await startBroker();
    proxy.on.lookup = ({ body: { requestId }, reply }) => {
      reply({ lookupResponse: { requestId, outcome: 'connect', brokerUrl: behind.url, proxyThroughServiceUrl: true } });
    };
    await client.createProducer({ topic: 't' });
    assert.equal((await proxy.nth('connect', 1)).body.proxyToBrokerUrl, hostOf(behind.url));
    assert.deepEqual(behind.all('connect'), []);
  });

  it('waits out a topic with no owner, but not a refusal', async () => {
    const { broker, client } = await start();
    broker.on.producer = ({ body: { requestId }, reply }) => {
      const error = broker.all('producer').length < 3 ? 'ServiceNotReady' : 'ProducerBusy';
      reply({ error: { requestId, error, message: 'no' } });
    };
    await assert.rejects(client.createProducer({ topic: 't' }), { code: 'busy', serverError: 'ProducerBusy' });
    assert.equal(broker.all('producer').length, 3);
  });

  it('attaches again when the close comes in the same read as the success', async () => {
    const { broker, client } = await start();
    broker.on.producer = ({ body: { requestId, producerId }, reply }) => {
      reply({ producerSuccess: { requestId, producerName: 'p' } });
      if (broker.all('producer').length === 1) reply({ closeProducer: { producerId, requestId: -1 } });
    };
    await client.createProducer({ topic: 't' });
    assert.equal((await broker.nth('producer', 1)).body.epoch, '1');
  });

  it('answers pings', async () => {
    const { broker, client } = await start();
    await client.createProducer({ topic: 't' });
    const { reply, socket } = await broker.nth('producer', 0);
    reply({ ping: {} });
    assert.equal((await broker.nth('pong', 0)).socket, socket);
  });

  it('replaces a connection whose pings go unanswered', async () => {
    const { broker, client } = await start({ keepAliveMs: 200 });
    delete broker.on.ping;
    await client.createProducer({ topic: 't' });
    assert.notEqual((await broker.nth('producer', 1)).socket, (await broker.nth('producer', 0)).socket);
  });

  it('fails what is pending when it closes with no broker, and opens nothing afterwards', async () => {
    const { broker, client } = await start();
    const producer = await client.createProducer({ topic: 't' });
    broker.stop();
    await Promise.all([assert.rejects(producer.send({ data: 'a' }), { code: 'closed' }), client.close()]);
    await assert.rejects(client.createProducer({ topic: 't' }), { code: 'closed' });
  });
});
