import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { TopicName } from '../../lib/log/names.js';
import { ShardMap } from '../../lib/metadata/shard-map.js';
import { eventually } from '../support/eventually.js';
import { sendAll } from '../support/messages.js';
import { TestRegion, type TestBroker } from '../support/test-region.js';
import { RawClient } from './raw-client.js';

describe('a lookup whose owner is listed', () => {
  let east: TestRegion;
  let broker: TestBroker;
  let raw: RawClient;
  let cleanUp: (() => void)[];

  beforeEach(async () => {
    east = await TestRegion.start();
    broker = await east.startBroker();
    raw = await RawClient.open(broker.serviceUrl);
    cleanUp = [];
  });
  afterEach(async () => {
    for (const step of cleanUp) step();
    await east.stop();
  });

  /** The owner of topic `t`: a listener that answers as the test says, with a listing that never lapses. */
  async function startOwner({ isReachable = true } = {}) {
    const sockets: Socket[] = [];
    const server = createServer((socket) => {
      sockets.push(socket.on('error', () => undefined).resume());
      if (owner.isAnswering) socket.write('hello');
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const name = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    const die = () => {
      server.close();
      for (const socket of sockets) socket.destroy();
    };
    cleanUp.push(die);
    if (!isReachable) die();
    const { region } = east;
    const url = `pulsar://${name}`;
    const shardMap = await ShardMap.open(region, region.store.closed);
    const shard = String(shardMap.shardOf(TopicName.parse('t')));
    const listing = region.nodes('broker').put(name, { incarnation: 'other', serviceUrl: url });
    const owner = {
      url,
      sockets,
      die,
      isAnswering: true,
      unlist: () => region.store.transact({ deletes: [listing.key] }),
      /** Looks `t` up until one lookup has to wait for a greeting. */
      async freeze() {
        owner.isAnswering = false;
        const greetings = sockets.length;
        await eventually(async () => {
          raw.write({ lookup: { topic: 't', requestId: 1 } });
          await eventually(() => {
            assert(sockets.length > greetings || raw.received.length > 0);
          });
          assert.equal(raw.received.shift(), undefined);
        });
      },
    };
    await region.store.transact({ puts: [listing, region.shards.put(shard, { broker: name, incarnation: 'other' })] });
    await eventually(async () => {
      assert.equal(await lookUp(), url);
      assert(!isReachable || sockets[0]?.closed);
    });
    return owner;
  }

  async function lookUp() {
    return (await raw.ask({ lookup: { topic: 't', requestId: 1 } }, 'lookupResponse')).brokerUrl;
  }

  it('takes the shard over as soon as the owner refuses connections', async () => {
    (await startOwner()).die();
    await sendAll(east.client(broker), 't', ['after']);
    assert.equal(await lookUp(), broker.serviceUrl);
  });

  it('waits for a silent owner, and leaves it its shard', async () => {
    const owner = await startOwner();
    await owner.freeze();
    await raw.ask({ ping: {} }, 'pong');
    owner.sockets.at(-1)?.write('hello');
    assert.equal((await raw.next('lookupResponse')).brokerUrl, owner.url);
  });

  it("names the heir once a silent owner's lease ends", async () => {
    const owner = await startOwner();
    await owner.freeze();
    await owner.unlist();
    assert.equal((await raw.next('lookupResponse')).brokerUrl, broker.serviceUrl);
  });

  it('stops doubting an owner that stays listed without answering', async () => {
    const owner = await startOwner();
    await owner.freeze();
    assert.equal((await raw.next('lookupResponse')).brokerUrl, owner.url);
    owner.die();
    for (let count = 0; count < 100; count++) assert.equal(await lookUp(), owner.url);
  });

  it('takes nothing from an owner whose address never worked from here', async () => {
    const owner = await startOwner({ isReachable: false });
    for (let count = 0; count < 100; count++) assert.equal(await lookUp(), owner.url);
  });

  it('shares one greeting among many lookups', async () => {
    const owner = await startOwner();
    const [greetings, startMs] = [owner.sockets.length, performance.now()];
    for (let requestId = 0; requestId < 2000; requestId++) raw.write({ lookup: { topic: 't', requestId } });
    await eventually(() => {
      assert.equal(raw.received.filter(({ lookupResponse }) => lookupResponse?.brokerUrl === owner.url).length, 2000);
    });
    assert(owner.sockets.length - greetings <= 1 + (performance.now() - startMs) / 250);
  });
});
