import assert from 'node:assert/strict';
import { once } from 'node:events';
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import path from 'node:path';
import { clusterFile, processesOf, readCluster } from '../../cli/local/cluster-file.js';
import { isPortFree, PortClaim } from '../../cli/local/ports.js';
import { findPids } from '../../cli/local/processes.js';
import { startChild } from '../support/child.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { runGeminga } from '../support/geminga.js';
import { LocalCluster } from '../support/local-cluster.js';
import { startS3 } from '../support/s3.js';
import { assertRefused } from './refusal.js';

const entriesOf = ({ dir }: LocalCluster) => processesOf(dir, readCluster(dir));
const runningPids = (cluster: LocalCluster) => findPids(entriesOf(cluster)).sort();
const recordedPids = (cluster: LocalCluster) => entriesOf(cluster).map(({ pid }) => pid);
const portOf = (url = '') => Number(new URL(url).port);

async function produce(cluster: LocalCluster, topic: string, message: string) {
  const { status, stderr } = await runGeminga(['produce', topic, message, '--url', cluster.region('east').serviceUrl]);
  assert.equal(status, 0, stderr);
}

async function consume(cluster: LocalCluster, topic: string, count: number) {
  const url = cluster.region('east').serviceUrl;
  return (await runGeminga(['consume', topic, `--count=${count}`, '--url', url])).stdout;
}

describe('geminga local', function () {
  this.timeout(180_000);

  describe('with two regions', () => {
    let cluster: LocalCluster;
    before(async () => (cluster = await LocalCluster.up({ regions: ['east', 'west'], brokers: 2 })));
    after(() => cluster.down());

    it('lists every process in cluster.json', () => {
      for (const name of ['east', 'west']) {
        const { serviceUrl, adminUrl, processes } = cluster.region(name);
        const names = 'metadata-1 bookie-1 bookie-2 bookie-3 broker-1 broker-2 replicator-1 offloader-1'.split(' ');
        assert.deepEqual(
          processes.map((entry) => [entry.name, entry.role]),
          names.map((processName) => [processName, processName.slice(0, -2)]),
        );
        const ports = ['broker-1', 'broker-2'].map((broker) => portOf(cluster.process(name, broker).serviceUrl));
        assert.equal(serviceUrl, `pulsar://${ports.map((port) => `127.0.0.1:${port}`).join(',')}`);
        assert.equal(adminUrl, cluster.process(name, 'broker-1').adminUrl);
        assert(ports.every((port) => port < 32_768));
        for (const entry of processes) {
          assert.deepEqual(findPids([entry]), [entry.pid]);
          assert(path.isAbsolute(entry.command[0] ?? '') && existsSync(entry.dataDir) && existsSync(entry.log));
          assert(!entry.log.startsWith(entry.dataDir));
        }
      }
    });

    it('lets tenant public use every region, and keeps public/default local', async () => {
      for (const name of ['east', 'west']) {
        const get = async (route: string) => (await fetch(`${cluster.region(name).adminUrl}/admin/v2/${route}`)).json();
        assert.deepEqual(await get('clusters'), ['east', 'west']);
        assert.deepEqual(await get('tenants/public'), { adminRoles: [], allowedClusters: ['east', 'west'] });
        assert.deepEqual(await get('namespaces/public/default/replication'), [name]);
      }
    });

    it('starts only what is not running, on the same ports', async () => {
      const before = entriesOf(cluster);
      await cluster.kill('east', 'bookie-2');
      await cluster.kill('west', 'metadata-1');
      await cluster.up();
      const after = entriesOf(cluster);
      assert.deepEqual(
        after.filter(({ pid }, index) => pid !== before[index]?.pid).map(({ name }) => name),
        ['bookie-2', 'metadata-1'],
      );
      assert.deepEqual(
        after.map(({ command }) => command),
        before.map(({ command }) => command),
      );
    });

    it('gets a region back with its data when all its commands are run again at once', async () => {
      await produce(cluster, 'notes', 'kept');
      const names = cluster.region('east').processes.map(({ name }) => name);
      for (const name of names) await cluster.kill('east', name);
      const pids = names.toReversed().map((name) => cluster.restart('east', name));
      await cluster.up();
      assert.deepEqual(
        names.toReversed().map((name) => cluster.process('east', name).pid),
        pids,
      );
      assert.equal(await consume(cluster, 'notes', 1), 'kept\n');
    });

    it('refuses flags that would leave data behind, and changes nothing', async () => {
      const pids = runningPids(cluster);
      assertRefused(await cluster.tryUp({ regions: ['east'] }), /holds the data of west/);
      assertRefused(await cluster.tryUp({ bookies: 2 }), /has 3 bookies in each region: --bookies can only grow/);
      assert.deepEqual(runningPids(cluster), pids);
    });

    it("stops none of the original's processes from a copy of its cluster.json", async () => {
      const copy = temporaryFolder();
      cpSync(clusterFile(cluster.dir), clusterFile(copy));
      assert.equal((await runGeminga(['local', 'down', '--dir', copy])).stdout, 'Stopped 0 processes.\n');
      assert.equal(runningPids(cluster).length, 16);
    });
  });

  describe('with one small region', () => {
    const small = { regions: ['east'], bookies: 1 };
    let cluster: LocalCluster;
    beforeEach(() => (cluster = new LocalCluster(path.join(temporaryFolder(), `it's 100%, "né" #1`))));
    afterEach(async () => {
      if (existsSync(clusterFile(cluster.dir))) await cluster.down();
    });

    it('works with one bookie, keeps its data through down and up, and grows', async () => {
      await cluster.up(small);
      await produce(cluster, 'notes', 'one');
      const { serviceUrl } = cluster.region('east');
      await cluster.down();
      assert.deepEqual(runningPids(cluster), []);
      await cluster.up();
      assert.equal(cluster.region('east').serviceUrl, serviceUrl);

      const bookiePid = cluster.process('east', 'bookie-1').pid;
      await cluster.up({ bookies: 3 });
      assert.equal(cluster.process('east', 'bookie-1').pid, bookiePid);
      assert.match(cluster.process('east', 'broker-1').command.join(' '), /--copies 3 --ack-copies 2/);
      assert.deepEqual(runningPids(cluster), recordedPids(cluster).sort());
      await produce(cluster, 'notes', 'two');
      assert.equal(await consume(cluster, 'notes', 2), 'one\ntwo\n');
    });

    it('brings a bookie back by its command alone after its disk is wiped', async () => {
      await cluster.up(small);
      await cluster.kill('east', 'bookie-1');
      const { dataDir, log } = cluster.process('east', 'bookie-1');
      rmSync(dataDir, { recursive: true });
      const pid = cluster.restart('east', 'bookie-1');
      await eventually(() => {
        assert.match(readFileSync(log, 'utf8'), new RegExp(`"pid":${pid},.*"msg":"ready"`));
      });
      await produce(cluster, 'notes', 'new');
      assert.equal(await consume(cluster, 'notes', 1), 'new\n');
    });

    it('stops restarted and frozen processes, and spares a stranger that has a recorded pid', async () => {
      await cluster.up(small);
      await cluster.kill('east', 'broker-1');
      const stalePid = cluster.process('east', 'broker-1').pid ?? assert.fail();
      const restartedPid = cluster.restart('east', 'broker-1');
      process.kill(cluster.process('east', 'bookie-1').pid ?? assert.fail(), 'SIGSTOP');
      const stranger = startChild(process.execPath, ['--eval', 'setInterval(() => {}, 1000)']);
      const file = clusterFile(cluster.dir);
      writeFileSync(file, readFileSync(file, 'utf8').replace(`"pid": ${stalePid},`, `"pid": ${String(stranger.pid)},`));

      await cluster.down();
      assert.deepEqual(runningPids(cluster), []);
      assert.throws(() => process.kill(restartedPid, 0), { code: 'ESRCH' });
      assert.equal(await stranger.stop('SIGHUP'), 'SIGHUP');
    });

    it('starts each process once when run several times at once, in one folder or two', async () => {
      const other = new LocalCluster();
      await Promise.all([cluster.up(small), cluster.up(small), other.up(small)]);
      assert.equal(runningPids(cluster).length, 5);
      assert.notEqual(cluster.region('east').serviceUrl, other.region('east').serviceUrl);
      await other.down();
      assert.equal(runningPids(cluster).length, 5);
    });

    it('says which process failed and why, stops the others, and lets the flags be mended', async () => {
      const s3 = await startS3();
      try {
        const outcome = await cluster.tryUp({ ...small, s3: { ...s3, bucket: 'misspelt' } });
        assertRefused(outcome, /east\/offloader-1 failed to start: .*misspelt.*offloader-1\.log/);
        assert.deepEqual(runningPids(cluster), []);

        await cluster.up({ ...small, s3 });
        assert(!readFileSync(clusterFile(cluster.dir), 'utf8').includes(s3.env.AWS_SECRET_ACCESS_KEY));
        assertRefused(await cluster.tryUp({ s3: { ...s3, bucket: 'other' } }), /keeps its history in bucket/);
      } finally {
        await s3.stop();
      }
    });

    it('names a port that another program has taken since, and stops only what it started', async () => {
      await cluster.up(small);
      await cluster.kill('east', 'broker-1');
      await cluster.kill('east', 'bookie-1');
      const survivors = runningPids(cluster);
      const port = portOf(cluster.region('east').adminUrl);
      const holder = createServer().listen(port, '127.0.0.1');
      await once(holder, 'listening');
      const outcome = await cluster.tryUp();
      holder.close();
      assertRefused(outcome, new RegExp(`east/broker-1 cannot start: port ${port} is already in use`));
      assert.deepEqual(runningPids(cluster), survivors);
    });

    it('says how to install etcd if there is none', async () => {
      const outcome = await runGeminga(['local', 'up', '--dir', cluster.dir], { env: { PATH: temporaryFolder() } });
      assertRefused(outcome, /no etcd on PATH: install it with/);
    });

    it('refuses to stop a folder that holds no cluster', async () => {
      assertRefused(await runGeminga(['local', 'down', '--dir', cluster.dir]), /holds no local cluster/);
    });
  });
});

describe('a claim on ports', () => {
  it('shares no port with the others that are held', async () => {
    const claims = Array.from({ length: 60 }, () => new PortClaim());
    const ports = await Promise.all(claims.map((claim) => claim.take()));
    const free = await Promise.all(ports.map(isPortFree));
    for (const claim of claims) claim.release();
    assert.equal(new Set(ports).size, claims.length);
    assert(free.every(Boolean));
  });
});
