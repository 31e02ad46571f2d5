import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { holders } from '../../cli/certs/holders.js';
import { DAY_MS, validFor } from '../../cli/certs/issue.js';
import { openBucket } from '../../lib/archive/open-bucket.js';
import type { ObjectStore } from '../../lib/archive/store.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { commit } from '../../lib/metadata/store.js';
import { realMachine } from '../../services/bookie/bookie.js';
import { bookieConfigSchema } from '../../services/bookie/config.js';
import type { Drive } from '../../services/bookie/disk.js';
import { startBookieNode } from '../../services/bookie/node.js';
import { offloaderConfigSchema } from '../../services/offloader/config.js';
import { startOffloaderOn } from '../../services/offloader/offloader.js';
import { RawClient } from '../broker/raw-client.js';
import type { Admin } from '../support/admin.js';
import { TestAuthority } from '../support/certificates.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { bundleOf, TestJob } from '../support/jobs.js';
import { numbered, readAll, sendAll } from '../support/messages.js';
import { TestRegion } from '../support/test-region.js';
import { cleared, during, QUICK, reported, runAdvised, sender } from './rig.js';

describe("the doctor, about a region's parts", () => {
  let region: TestRegion;
  const others: { stop(): Promise<void> }[] = [];

  beforeEach(async () => {
    region = await TestRegion.start('east', undefined, { diskMegabytes: 512 });
  });
  afterEach(async () => {
    for (const other of others.splice(0)) await other.stop();
    await region.stop();
  });

  async function startBookieOn(alter: (drive: Drive) => Partial<Drive>): Promise<string> {
    const config = bookieConfigSchema.parse({ dataDir: temporaryFolder(), port: 0 });
    const machine = realMachine(config);
    const drive = { ...machine.drive, ...alter(machine.drive) };
    const bookie = await startBookieNode(config, region.context, { ...machine, drive });
    others.push(bookie);
    return bookie.address;
  }

  async function startOffloaderWith(alter: (store: ObjectStore) => Partial<ObjectStore>): Promise<void> {
    const config = offloaderConfigSchema.parse({ port: 0, bucketDir: temporaryFolder() });
    const store = await openBucket(config);
    others.push(await startOffloaderOn(Object.assign(store, alter(store)), config, region.context));
  }

  const seal = (admin: Admin, topic: string) => admin.write('PUT', `persistent/public/default/${topic}/unload`);

  it('finds a slow bookie, and only that one', async () => {
    const address = await startBookieOn((drive) => ({
      async startJournal(bytes) {
        const device = await drive.startJournal(bytes);
        const commitNow = device.commit.bind(device);
        const later: typeof commitNow = (side, start, end, zerosEnd, done) => {
          commitNow(side, start, end, zerosEnd, (error) => setTimeout(done, 400, error));
        };
        return Object.assign(device, { commit: later });
      },
    }));
    const broker = await region.startBroker({ ...QUICK, copies: 2, ackCopies: 2 });
    const send = await sender(region.client(broker), 'orders');
    assert.equal((await during(send, reported(broker.admin, 'slow-bookie'))).subject, address);
  });

  it('finds a function that has no worker, and one that fails', async () => {
    const { admin, adminUrl } = await region.startBroker(QUICK);
    const job = new TestJob(adminUrl, 'functions', 'frail');
    await job.create({ inputs: ['in'] }, await bundleOf('throw new Error("at the start"); export default () => {}'));
    const finding = await reported(admin, 'job-down');
    assert.equal(finding.subject, 'function public/default/frail');
    assert.match(finding.cause, /No worker/);
    assert.match(await runAdvised(admin, finding), /waiting/);
    await region.startWorker({ memoryMegabytes: 512 });
    await eventually(async () => {
      assert.match((await reported(admin, 'job-down')).evidence, /at the start/);
    }, 60_000);
    await job.order('stop');
    await cleared(admin, 'job-down');
  });

  it('finds a bookie that is filling', async () => {
    const space = { capacityBytes: 100 * 2 ** 30, freeBytes: 5 * 2 ** 30 };
    const address = await startBookieOn(() => ({ space: () => Promise.resolve(space) }));
    const { admin } = await region.startBroker(QUICK);
    const finding = await reported(admin, 'filling-bookie');
    assert.equal(finding.subject, address);
    assert.match(finding.evidence, /^4\.\d\d of 100.00 GiB are free/);
    assert((await runAdvised(admin, finding)).includes(address));
  });

  it('finds under-replicated ledgers, until the bookie is back', async () => {
    const second = await region.startBookie();
    const broker = await region.startBroker({ ...QUICK, copies: 2, ackCopies: 2 });
    await sendAll(region.client(broker), 'orders', numbered(3));
    await seal(broker.admin, 'orders');
    await second.stop();
    assert.match((await reported(broker.admin, 'under-replicated')).advice, /or add a bookie/);
    await region.startBookie({ dataDir: second.dataDir });
    await cleared(broker.admin, 'under-replicated');
  });

  it('finds uneven brokers, and its command moves a shard', async () => {
    const first = await region.startBroker({ ...QUICK, balance: 'off' });
    const client = region.client(first);
    const sends = await Promise.all(
      ['a', 'b', 'c'].map((topic) => sender(client, topic, undefined, 'x'.repeat(1 << 16))),
    );
    await region.startBroker({ ...QUICK, balance: 'off' });
    const send = () => Promise.all([sleep(50), ...sends.map((one) => one())]);
    const finding = await during(send, reported(first.admin, 'uneven-brokers'));
    assert.equal(finding.subject, new URL(first.adminUrl).host);
    assert.match(finding.cause, /balancing is off/);
    await runAdvised(first.admin, finding);
    assert.equal(new Set((await region.region.shards.list()).map(({ value }) => value.broker)).size, 2);
  });

  it('finds a count of connections that keeps growing', async () => {
    const broker = await region.startBroker(QUICK);
    const leaked: RawClient[] = [];
    const leak = async () => leaked.push(await RawClient.open(broker.serviceUrl));
    const finding = await during(leak, reported(broker.admin, 'growing-connections'));
    assert.match(finding.evidence, /to (\d+), of which \1 are from 127.0.0.1/);
    for (const one of leaked) one.socket.destroy();
    await cleared(broker.admin, 'growing-connections');
    await runAdvised(broker.admin, finding);
  });

  it('finds an offload that is stuck, until the bucket takes uploads again', async () => {
    let isBroken = false;
    await startOffloaderWith((store) => {
      const put = store.put.bind(store);
      return { put: (...given) => (isBroken ? Promise.reject(new Error('no room')) : put(...given)) };
    });
    const broker = await region.startBroker(QUICK);
    isBroken = true;
    await sendAll(region.client(broker), 'orders', numbered(3));
    await seal(broker.admin, 'orders');
    assert.match((await reported(broker.admin, 'offload-stuck')).evidence, /^Due: 1 ledger .*default\/orders/);
    isBroken = false;
    await cleared(broker.admin, 'offload-stuck');
  });

  it('finds slow cold reads', async () => {
    let delayMs = 0;
    await startOffloaderWith((store) => {
      const read = store.read.bind(store);
      return { read: (...given) => sleep(delayMs).then(() => read(...given)) };
    });
    const broker = await region.startBroker(QUICK);
    const client = region.client(broker);
    await broker.admin.write('PUT', 'namespaces/public/default/offloadDeletionLagMs', 0);
    for (const topic of ['a', 'b']) {
      await sendAll(client, topic, numbered(3));
      await seal(broker.admin, topic);
      await eventually(async () => {
        assert((await broker.admin.internalStats(`public/default/${topic}`)).ledgers[0]?.bookkeeperDeleted);
      });
      // Or it would read the ledger from the bookies, until they collect it.
      await broker.admin.write('PUT', `persistent/public/default/${topic}/unload`);
    }
    delayMs = 1100;
    for (const topic of ['a', 'b']) await readAll(client, topic);
    const finding = await reported(broker.admin, 'slow-cold-reads');
    assert.match(finding.evidence, /took \d{4,} ms/);
    await runAdvised(broker.admin, finding);
  });

  it('finds leaked metadata', async () => {
    const { store, bookieOrders } = region.region;
    await commit(store, { guards: [], puts: [bookieOrders.put('gone', { isDraining: true, rack: '', group: '' })] });
    const { admin } = await region.startBroker(QUICK);
    assert.match((await reported(admin, 'leaked-metadata')).evidence, /gone \(leaked-orders\)/);
  });

  it('finds a leaked ledger in metadata that is too large to check whole', async () => {
    const { store, topics, ledgers, segments } = region.region;
    const puts = Array.from({ length: 50_001 }, (_, index) =>
      topics.put(`public/default/t${index}`, { origin: index }),
    );
    const fragments = [{ firstEntry: 0, ensemble: [] }];
    puts.push(ledgers.put(stampName(7), { state: 'closed', lastEntry: -1, fragments, referrer: segments.key('gone') }));
    await commit(store, { puts });
    const { admin } = await region.startBroker(QUICK);
    assert.match((await reported(admin, 'leaked-metadata')).evidence, /^1 key, such as ledgers.0*7 .leaked-ledger/);
  });

  it("finds another node's certificate that is about to expire", async () => {
    const authority = await TestAuthority.create();
    const { cert, key } = await authority.issue(holders.link('east'), validFor(10 * DAY_MS, Date.now() - 9 * DAY_MS));
    await region.startReplicator(':0', { tlsCert: cert, tlsKey: key, tlsCa: authority.ca });
    const { admin } = await region.startBroker(QUICK);
    const finding = await reported(admin, 'expiring-certificate');
    assert.equal(finding.subject, 'replicator replicator-1');
    assert(finding.evidence.startsWith(cert) && !finding.evidence.includes(authority.ca), finding.evidence);
  });
});
