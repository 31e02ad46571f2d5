import assert from 'node:assert/strict';
import { readFileSync, rmSync } from 'node:fs';
import { Client } from '../../client/index.js';
import { Admin } from '../support/admin.js';
import { eventually } from '../support/eventually.js';
import { numbered, readAll, sendAll } from '../support/messages.js';
import { Wan } from '../support/wan.js';

const TOPIC = 'public/geo/t';

describe('replicators as processes', function () {
  this.timeout(240_000);
  let wan: Wan;
  const sent: string[] = [];
  const admin = (region: string) => new Admin(wan.cluster.region(region).adminUrl);

  async function withClient(region: string, work: (client: Client) => Promise<unknown>) {
    const client = new Client({ serviceUrl: wan.cluster.region(region).serviceUrl });
    await work(client).finally(() => client.close());
  }
  async function sendMore() {
    const values = numbered(20, 'm', sent.length);
    await withClient('east', (client) => sendAll(client, TOPIC, values));
    sent.push(...values);
  }
  const hasAll = (region: string) =>
    withClient(region, (client) =>
      eventually(async () => {
        assert.deepEqual(await readAll(client, TOPIC), sent);
      }, 90_000),
    );
  /** The one of east's two that took the feed last. */
  function carrier() {
    const tookAtMs = (name: string) => {
      const lines = readFileSync(wan.cluster.process('east', name).log, 'utf8').split('\n');
      const line = lines.findLast((one) => one.includes('carrying the feed'));
      return line ? new Date((JSON.parse(line) as { time: string }).time).getTime() : 0;
    };
    return tookAtMs('replicator-1') > tookAtMs('replicator-2') ? 'replicator-1' : 'replicator-2';
  }

  before(async () => {
    wan = await Wan.up({ regions: ['east', 'west'], bookies: 1, replicators: 2 });
    wan.link('east', 'west').roundTripMs = 20;
    await admin('east').write('PUT', 'namespaces/public/geo', { replication_clusters: ['east', 'west'] });
    await sendMore();
    await hasAll('west');
  });
  after(() => wan.down());

  it('take over from one that is frozen, and from one that is killed, at either end', async () => {
    const frozen = carrier();
    wan.cluster.signal('east', frozen, 'SIGSTOP');
    await sendMore();
    await hasAll('west');
    const other = frozen === 'replicator-1' ? 'replicator-2' : 'replicator-1';
    wan.cluster.signal('east', frozen, 'SIGCONT');
    await wan.cluster.kill('east', other);
    await wan.cluster.kill('west', 'replicator-1');
    await sendMore();
    await hasAll('west');
  });

  it('fill a region that is added later, and again after it is wiped', async () => {
    const { cluster } = wan;
    const regions = ['east', 'west', 'north'];
    await cluster.up({ regions, replicators: 1 });
    await admin('east').write('POST', 'namespaces/public/geo/replication', regions);
    await hasAll('north');
    for (const { name } of cluster.region('north').processes) await cluster.kill('north', name);
    for (const { dataDir } of cluster.region('north').processes) rmSync(dataDir, { recursive: true });
    await sendMore();
    await cluster.up();
    await hasAll('north');
  });
});
