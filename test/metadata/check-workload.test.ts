import assert from 'node:assert/strict';
import { pino } from 'pino';
import { checkRegion } from '../../lib/metadata/check.js';
import { EtcdStore } from '../../lib/metadata/etcd-store.js';
import { regionPrefix } from '../../lib/metadata/region.js';
import { Admin } from '../support/admin.js';
import { startEtcd } from '../support/etcd.js';
import { eventually } from '../support/eventually.js';
import { LocalCluster } from '../support/local-cluster.js';
import { numbered, sendAll } from '../support/messages.js';
import { TestRegion } from '../support/test-region.js';
import { metadata, withClient } from './command-line.js';

type Step = [method: string, path: string, body?: unknown];

const RETENTION = { retentionTimeInMinutes: 600, retentionSizeInMB: -1 };
const SCHEMA = { type: 'STRING', schema: '', properties: {} };
/** The last records an upload that a deletion has interrupted, and stays for a day. */
const NOT_OF_A_RESOURCE = /^(audit-spool\/|shards\/|cursor-logs\/|bucket$|attempts\/)/;
const connect = (endpoints: string[]) => EtcdStore.connect(endpoints, pino({ enabled: false }));

function creation(tenant: string, regions: string[]): Step[] {
  const [plain, parted] = [`${tenant}/n/plain`, `${tenant}/n/parted`];
  return [
    ['PUT', `tenants/${tenant}`, { allowedClusters: regions }],
    ['PUT', `namespaces/${tenant}/n`, { replication_clusters: regions }],
    ['POST', `namespaces/${tenant}/n/retention`, RETENTION],
    ['PUT', `persistent/${plain}`],
    ['PUT', `persistent/${parted}/partitions`, 3],
    ['PUT', `non-persistent/${tenant}/n/passing`],
    ['POST', `schemas/${tenant}/n/never/schema`, SCHEMA],
    ...[plain, parted].flatMap((topic): Step[] => [
      ['PUT', `persistent/${topic}/subscription/s`],
      ['POST', `persistent/${topic}/retention`, RETENTION],
      ['POST', `schemas/${topic}/schema`, SCHEMA],
    ]),
  ];
}

function deletion(tenant: string): Step[] {
  return [
    ['DELETE', `persistent/${tenant}/n/plain?force=true`],
    ['DELETE', `persistent/${tenant}/n/parted/partitions?force=true`],
    ['DELETE', `non-persistent/${tenant}/n/passing`],
    ['DELETE', `namespaces/${tenant}/n`],
    ['DELETE', `tenants/${tenant}`],
  ];
}

async function run(admin: Admin, steps: Step[], tolerated: number[] = []) {
  for (const step of steps) {
    await eventually(async () => {
      const { status, body } = await admin.request(...step);
      assert(status < 300 || tolerated.includes(status), `${step[0]} ${step[1]}: ${status} ${JSON.stringify(body)}`);
    });
  }
}

describe('the metadata of a region in use', function () {
  this.timeout(240_000);

  it("has no key left of all that was created and deleted, but for each shard's own", async () => {
    const etcd = await startEtcd();
    const store = await connect([etcd.endpoint]);
    const running = await TestRegion.start('east', store);
    const prefix = regionPrefix('east');
    const keys = async () => {
      const ofShards = (await running.region.cursorLogs.list()).flatMap(({ value }) => [
        value.snapshotLedgerId,
        ...value.deltaLedgerIds,
      ]);
      const all: string[] = [];
      for await (const { items } of store.dump(prefix)) all.push(...items.map(({ key }) => key.slice(prefix.length)));
      return all.filter(
        (key) => !NOT_OF_A_RESOURCE.test(key) && !ofShards.includes(Number(/^ledgers\/(.*)/.exec(key)?.[1])),
      );
    };
    try {
      await running.startOffloader();
      const broker = await running.startBroker();
      const { admin } = broker;
      const client = running.client(broker);
      await sendAll(client, 'lasting', ['m']);
      // An idle topic would be unloaded and offloaded, which changes its keys.
      await client.createProducer({ topic: 'lasting' });
      const before = await keys();
      const tenants = numbered(20, 'tenant');
      await Promise.all(
        tenants.map(async (tenant, index) => {
          await run(admin, creation(tenant, ['east']));
          for (const topic of ['plain', 'parted']) await sendAll(client, `${tenant}/n/${topic}`, numbered(6));
          if (index % 2 === 0) await admin.write('PUT', `persistent/${tenant}/n/plain/unload`);
        }),
      );
      assert((await keys()).length > before.length + 20 * tenants.length);
      await Promise.all(tenants.map((tenant) => run(admin, deletion(tenant))));
      await eventually(async () => {
        assert.deepEqual(await keys(), before);
      }, 120_000);
      assert.match(await metadata(['check', '--region=east', `--etcd=${etcd.endpoint}`]), /Nothing is leaked/);
    } finally {
      await running.stop();
      await etcd.stop();
    }
  });

  it('is found clean throughout creations, deletions, changes of replication and broker kills', async () => {
    const regions = ['east', 'west'];
    const cluster = await LocalCluster.up({ regions, brokers: 1, bookies: 1 });
    const stores = await Promise.all(regions.map((name) => connect(cluster.etcdEndpoints(name))));
    const checkBoth = async () => {
      for (const [index, store] of stores.entries()) {
        const { findings } = await checkRegion(store, regions[index] ?? '', 15_000);
        assert.deepEqual(
          findings.map(({ type, key }) => `${type} ${key}`),
          [],
        );
      }
    };
    const { adminUrl, serviceUrl } = cluster.region('east');
    const admin = new Admin(adminUrl);
    const work = async (tenant: string, index: number) => {
      await run(admin, creation(tenant, index % 3 === 0 ? ['east'] : regions), [409]);
      for (const topic of ['plain', 'parted']) {
        await eventually(() => withClient(serviceUrl, (client) => sendAll(client, `${tenant}/n/${topic}`, ['m'])));
      }
      const dropsWest = index % 3 === 1;
      if (dropsWest) await run(admin, [['POST', `namespaces/${tenant}/n/replication`, ['east']]]);
      await run(admin, deletion(tenant).slice(0, -1), [404]);
      // West keeps the namespace for its copies of the topics, and east may have heard of that by now.
      await run(admin, deletion(tenant).slice(-1), dropsWest ? [404, 409] : [404]);
    };
    const killed = new AbortController();
    const over = new AbortController();
    const repeat = async (signal: AbortSignal, action: (round: number) => Promise<void>) => {
      for (let round = 0; !signal.aborted; round++) await action(round);
    };
    let doneCount = 0;
    const kill = async () => {
      for (const name of regions) {
        const wanted = doneCount + 3;
        await eventually(() => {
          assert(doneCount >= wanted);
        }, 90_000);
        await cluster.kill(name, 'broker-1');
        await cluster.restartAndWait(name, 'broker-1');
      }
    };
    try {
      const workers = [0, 1, 2].map((worker) =>
        repeat(killed.signal, async (round) => {
          await work(`t${worker}-${round}`, worker + round);
          doneCount++;
        }),
      );
      const killing = kill().finally(() => {
        killed.abort();
      });
      const working = Promise.all([...workers, killing]).finally(() => {
        over.abort();
      });
      await Promise.all([working, repeat(over.signal, checkBoth)]);
      await checkBoth();
    } finally {
      killed.abort();
      await Promise.all(stores.map((store) => store.close()));
      await cluster.down();
    }
  });
});
