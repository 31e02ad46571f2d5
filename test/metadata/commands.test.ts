import assert from 'node:assert/strict';
import { cpSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { findPids } from '../../cli/local/processes.js';
import type { Client } from '../../client/index.js';
import { Admin } from '../support/admin.js';
import { EtcdCluster } from '../support/etcd-cluster.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { runGeminga, startGeminga } from '../support/geminga.js';
import { LocalCluster } from '../support/local-cluster.js';
import { numbered, owed, readAll, receiveMany, sendAll } from '../support/messages.js';
import { startStandalone } from '../support/standalone.js';
import { metadata, withClient } from './command-line.js';

describe('geminga metadata', function () {
  this.timeout(240_000);
  let file = '';
  beforeEach(() => (file = path.join(temporaryFolder(), 'backup')));

  it("backs up and restores a stopped standalone's folder", async () => {
    const dir = temporaryFolder();
    const run = async (work: (client: Client) => Promise<unknown>) => {
      const standalone = await startStandalone({ dir });
      await withClient(standalone.regions.standalone?.serviceUrl, work).finally(() => standalone.stop());
    };
    await run(async (client) => {
      await sendAll(client, 't', ['before']);
      const { stderr } = await runGeminga(['metadata', 'backup', file, '--dir', dir]);
      assert.match(stderr, /^error: cannot open .*: another process is using it\n$/);
    });
    assert.match(await metadata(['backup', file, '--dir', dir]), /^Wrote \d+ keys of region standalone/);
    await run((client) => sendAll(client, 't', ['after']));
    rmSync(path.join(dir, 'regions/standalone/metadata'), { recursive: true });
    await metadata(['restore', file, '--dir', dir]);
    assert.match(await metadata(['status', '--dir', dir]), /waiting for the standalone to start/);
    await run(async (client) => {
      assert.deepEqual(await readAll(client, 't'), ['before', 'after']);
    });
    assert.equal(await metadata(['status', '--dir', dir]), 'The restore of standalone is over.\n');
  });

  it('stops a service whose etcd is rolled back, restored or emptied, but not one whose etcd is down', async () => {
    const etcd = await EtcdCluster.start(1);
    const member = etcd.members[0] ?? assert.fail();
    const env = { GEMINGA_REGION: 'east', GEMINGA_ETCD: member.endpoint };
    const dataDir = temporaryFolder();
    const start = async () => {
      const bookie = startGeminga(['bookie', '--port=0', '--data-dir', dataDir], { env });
      await eventually(() => {
        assert.match(bookie.stdout, /"msg":"ready"/, bookie.stderr);
      });
      return bookie;
    };
    try {
      let bookie = await start();
      await member.kill();
      const snapshot = temporaryFolder();
      cpSync(member.dataDir, snapshot, { recursive: true });
      await eventually(() => {
        assert.match(bookie.stdout, /cannot renew a lease/);
      });
      await etcd.heal();
      assert.equal(await bookie.stop('SIGTERM'), 0);

      bookie = await start();
      await member.wipe();
      cpSync(snapshot, member.dataDir, { recursive: true });
      await etcd.heal();
      assert.equal(await bookie.ended, 1);
      assert.match(bookie.stderr, /^error: etcd has been rolled back .* "geminga metadata restore --force"\n$/);
      await metadata(['backup', file], env);
      await metadata(['restore', file, '--force'], env);

      bookie = await start();
      await metadata(['restore', file, '--force'], env);
      assert.equal(await bookie.ended, 1);
      assert.match(bookie.stderr, /^error: the metadata of region east has been restored from a backup/);

      bookie = await start();
      await member.wipe();
      await etcd.heal();
      assert.equal(await bookie.ended, 1);
      assert.match(bookie.stderr, /^error: etcd no longer holds region east/);
    } finally {
      await etcd.stop();
    }
  });

  it('brings back a region whose etcd was lost under load, with every message and every ack', async () => {
    const cluster = await LocalCluster.up({ regions: ['east', 'west'] });
    try {
      const [east, west] = [cluster.region('east'), cluster.region('west')];
      const admin = new Admin(east.adminUrl);
      const etcd = cluster.process('east', 'metadata-1');
      const endpoint = /--listen-client-urls=(\S+)/.exec(etcd.command.join(' '))?.[1] ?? '';
      const flags = ['--region=east', `--etcd=${endpoint}`, '--etcd-wait-seconds=60'];
      const [old, young] = ['public/old/t', 'public/young/t'];
      const createNamespace = async (name: string) => {
        await admin.write('PUT', `namespaces/public/${name}`, { replication_clusters: ['east', 'west'] });
        await admin.write('PUT', `namespaces/public/${name}/offloadDeletionLagMs`, 0);
      };
      const offload = async (topic: string) => {
        await admin.write('PUT', `persistent/${topic}/unload`);
        await eventually(async () => {
          assert((await admin.internalStats(topic)).ledgers.every((one) => one.bookkeeperDeleted || one.entries === 0));
        });
      };
      await withClient(east.serviceUrl, async (client) => {
        await createNamespace('old');
        await sendAll(client, old, numbered(100));
        await offload(old);
        await sendAll(client, old, numbered(100, 'm', 100));
        await metadata(['backup', file, ...flags]);
        await createNamespace('young');
        await sendAll(client, young, numbered(50));
        for (const topic of [old, young]) await offload(topic);
        const producer = await client.createProducer({ topic: old });
        await producer.send({ data: 'm200' });
        const consumer = await client.subscribe({
          topic: old,
          subscription: 's',
          type: 'Shared',
          initialPosition: 'earliest',
        });
        const messages = await receiveMany(consumer, 201);

        await cluster.kill('east', 'replicator-1');
        await cluster.kill('east', 'metadata-1');
        rmSync(etcd.dataDir, { recursive: true });
        await Promise.all(numbered(99, 'm', 201).map((data) => producer.send({ data })));
        await Promise.all(messages.filter((_, index) => index % 2 === 0).map((message) => consumer.ack(message)));
        cluster.restart('east', 'metadata-1');
        await eventually(() => {
          assert.deepEqual(findPids(east.processes.filter(({ role }) => role !== 'metadata')), []);
        });
        assert.match(readFileSync(cluster.process('east', 'broker-1').log, 'utf8'), /no longer holds region east/);

        await metadata(['restore', file, ...flags]);
        await cluster.up();
        await consumer.close();
        await producer.send({ data: 'm300' });
        await sendAll(client, young, ['m50']);
        const unacked = numbered(301).filter((_, index) => index > 200 || index % 2 === 1);
        assert.deepEqual(await owed(client, old, 's'), unacked);
      });
      for (const { serviceUrl } of [east, west]) {
        await withClient(serviceUrl, (client) =>
          eventually(async () => {
            assert.deepEqual(await readAll(client, old), [...numbered(301), 'the end']);
            assert.deepEqual(await readAll(client, young), numbered(51));
          }),
        );
      }
      assert.match(await metadata(['status', ...flags]), /^The restore of east is over.\n(- namespace .*\n)?$/);
    } finally {
      await cluster.down();
    }
  });
});
