import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { Client } from '../../client/index.js';
import { startBroker } from '../../services/broker/broker.js';
import { brokerConfigSchema } from '../../services/broker/config.js';
import { logger } from '../bookie/harness.js';
import { useRealBookies } from '../ledger/real-bookies.js';
import { Admin } from '../support/admin.js';
import { eventually } from '../support/eventually.js';
import { numbered, readAll, receiveMany, sendAll, texts } from '../support/messages.js';

describe('a region whose bookies fill up', () => {
  let stop: () => Promise<void>;
  afterEach(() => stop());
  const { world, start } = useRealBookies();

  async function startRegion(...diskMegabytes: number[]) {
    await Promise.all(diskMegabytes.map((size) => start({ diskMegabytes: size, writeCacheMegabytes: 16 })));
    const config = brokerConfigSchema.parse({ port: 0, adminPort: 0, grpcPort: 0 });
    const broker = await startBroker(config, { region: world.region, logger, crash: (cause) => assert.fail(cause) });
    const client = new Client({ serviceUrl: broker.serviceUrl });
    stop = () => client.close().then(() => broker.stop());
    return { client, admin: new Admin(broker.adminUrl) };
  }

  it('tells producers so, lets consumers read and acknowledge, and takes sends again once a topic is deleted', async () => {
    const { client, admin } = await startRegion(64, 64, 64);
    await sendAll(client, 'orders', numbered(100));
    const producer = await client.createProducer({ topic: 'bulk', batching: false });
    const data = randomBytes(500_000);
    await assert.rejects(
      async () => {
        for (let sent = 0; sent < 200; sent++) await producer.send({ data });
      },
      { message: /too few bookies are writable: a send needs 2, and the disks of [23] of the 3 are full/ },
    );
    await assert.rejects(client.createProducer({ topic: 'orders' }), /too few bookies are writable/);

    const subscribe = () => client.subscribe({ topic: 'orders', subscription: 'new', initialPosition: 'earliest' });
    const consumer = await subscribe();
    for (const message of await receiveMany(consumer, 60)) await consumer.ack(message);
    await consumer.close();
    await admin.write('PUT', 'persistent/public/default/orders/unload');
    assert.deepEqual(texts(await receiveMany(await subscribe(), 40)), numbered(40, 'm', 60));

    await admin.write('DELETE', 'persistent/public/default/bulk?force=true');
    await eventually(() => sendAll(client, 'orders', ['again']));
    await eventually(() => producer.send({ data: 'the same producer' }));
    assert.deepEqual(await readAll(client, 'orders'), [...numbered(100), 'again']);
  });

  it('goes on without the one that is full, and gives its place to a new one', async () => {
    const { client } = await startRegion(64, 1024, 1024);
    const producer = await client.createProducer({ topic: 'bulk', batching: false });
    for (let sent = 0; sent < 100; sent++) await producer.send({ data: Buffer.alloc(500_000, sent) });
    await producer.close();
    const full = (await world.region.bookies.list()).find(({ value }) => value.capacityBytes === 64 << 20)?.value.id;
    await start();
    await eventually(async () => {
      const ledgers = (await world.region.ledgers.list()).filter(({ value }) => !value.mayUseReserve);
      const members = ledgers.flatMap(({ value }) => value.fragments.flatMap(({ ensemble }) => ensemble));
      assert.deepEqual([new Set(members).size, members.includes(full ?? assert.fail())], [3, false]);
    });
  });
});
