import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { findPids } from '../../cli/local/processes.js';
import { metadataFolder, regionFolder } from '../../cli/standalone/folder.js';
import type { Client } from '../../client/index.js';
import { flipBit } from '../bookie/harness.js';
import { Admin } from '../support/admin.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { LocalCluster } from '../support/local-cluster.js';
import { numbered, owed, readAll, receiveMany, sendAll } from '../support/messages.js';
import { startStandalone } from '../support/standalone.js';
import { metadata, refusal, withClient } from './command-line.js';

const TOPIC = 'public/shop/t';

interface Urls {
  readonly serviceUrl: string;
  readonly adminUrl: string;
}

/** Leaves 20 messages in the bucket alone, 10 on the bookies alone, and a subscription that has had 15. */
function fill({ serviceUrl, adminUrl }: Urls) {
  return withClient(serviceUrl, async (client) => {
    const admin = new Admin(adminUrl);
    await admin.write('PUT', 'namespaces/public/shop');
    await admin.write('PUT', 'namespaces/public/shop/offloadDeletionLagMs', 0);
    await sendAll(client, TOPIC, numbered(20));
    await admin.write('PUT', `persistent/${TOPIC}/unload`);
    await eventually(async () => {
      assert((await admin.internalStats(TOPIC)).ledgers.every((one) => one.bookkeeperDeleted || one.entries === 0));
    });
    await sendAll(client, TOPIC, numbered(10, 'm', 20));
    const options = { topic: TOPIC, subscription: 's', type: 'Shared', initialPosition: 'earliest' } as const;
    const consumer = await client.subscribe(options);
    await Promise.all((await receiveMany(consumer, 15)).map((message) => consumer.ack(message)));
  });
}

function checkFilled({ serviceUrl }: Urls) {
  return withClient(serviceUrl, async (client: Client) => {
    await sendAll(client, TOPIC, ['m30']);
    assert.deepEqual(await readAll(client, TOPIC), numbered(31));
    assert.deepEqual(await owed(client, TOPIC, 's'), numbered(16, 'm', 15));
  });
}

describe('metadata that is lost or damaged', function () {
  this.timeout(240_000);

  it('is rebuilt for a cluster, from the identity that a bookie prints', async () => {
    const cluster = await LocalCluster.up({ regions: ['east'] });
    try {
      const east = cluster.region('east');
      const etcd = cluster.process('east', 'metadata-1');
      const endpoint = /--listen-client-urls=(\S+)/.exec(etcd.command.join(' '))?.[1] ?? '';
      const flags = ['--region=east', `--etcd=${endpoint}`, '--etcd-wait-seconds=60'];
      await fill(east);
      await cluster.down();
      rmSync(etcd.dataDir, { recursive: true });
      cluster.restart('east', 'metadata-1');
      assert.match(await refusal(['status', ...flags]), /holds no region named east/);
      cluster.restart('east', 'bookie-1');
      const [, identity = '', blank = ''] = await eventually(() => {
        const log = readFileSync(cluster.process('east', 'bookie-1').log, 'utf8');
        assert.deepEqual(findPids(cluster.processes('east', 'bookie')), []);
        return /belongs to region east \((\S+)\), .* east \((\S+)\);/.exec(log) ?? assert.fail(log);
      });

      assert.match(await metadata(['status', ...flags]), /^Region east is new and unused/);
      assert.match(await refusal(['backup', path.join(temporaryFolder(), 'backup'), ...flags]), /new and unused/);
      assert.match(await refusal(['rebuild', ...flags]), /identity is required/);
      assert.match(await refusal(['rebuild', 'east', ...flags]), /"east" is not a region's identity/);
      assert.match(await refusal(['rebuild', blank, ...flags]), /is the unused region/);
      await metadata(['rebuild', randomUUID(), ...flags]);
      assert.match(await metadata(['rebuild', identity, ...flags]), /Every bookie must run before the first broker/);
      await cluster.up();
      await checkFilled(east);
      assert.match(
        await metadata(['status', ...flags]),
        /^The restore of east is over.\n- namespace public\/shop .*\n- there was no backup: .* (\S+, ){2}\S+ and the bucket.*\n$/,
      );
      assert.match(await refusal(['rebuild', identity, '--force', ...flags]), /has running brokers/);
    } finally {
      await cluster.down();
    }
  });

  describe('in a standalone', () => {
    let dir = '';
    beforeEach(() => (dir = temporaryFolder()));

    const run = async (work: (urls: Urls) => Promise<void>, regions = ['east']) => {
      const standalone = await startStandalone({ dir, regions });
      await work(standalone.regions.east ?? assert.fail()).finally(() => standalone.stop());
    };
    const flipLog = () => {
      const folder = metadataFolder(dir, 'east');
      flipBit(path.join(folder, readdirSync(folder).find((name) => name.endsWith('.log')) ?? assert.fail()), 100);
    };
    const setAside = () => readdirSync(regionFolder(dir, 'east')).filter((name) => name.includes('.damaged-'));

    it('is rebuilt after a flipped bit, in that region alone, and the folder is set aside', async () => {
      const regions = ['west', 'east'];
      await run(fill, regions);
      flipLog();
      await assert.rejects(run(checkFilled, regions), /is damaged .* "geminga metadata rebuild --dir DIR"/);
      assert.match(await refusal(['rebuild', randomUUID(), '--dir', dir, '--region=east']), /belongs to/);
      assert.deepEqual(setAside(), []);

      assert.match(await metadata(['rebuild', '--dir', dir]), /set aside in .*\nRegion east .*\n.* start it/);
      assert(readdirSync(path.join(regionFolder(dir, 'east'), setAside()[0] ?? assert.fail())).includes('CURRENT'));
      await run(checkFilled, regions);
      assert.match(await metadata(['status', '--dir', dir, '--region=west']), /never been restored/);
      assert.match(await refusal(['rebuild', '--dir', dir]), /is sound/);
      assert.match(await refusal(['rebuild', '--dir', dir, '--region=east']), /already holds region east: --force/);
    });

    it('gets its shared settings back from a peer, and goes on replicating', async () => {
      const sendAcross = async (sent: string, all: string[]) => {
        const standalone = await startStandalone({ dir, regions: ['east', 'west'] });
        const { east = assert.fail(), west = assert.fail() } = standalone.regions;
        try {
          if (all.length === 1) {
            await new Admin(east.adminUrl).write('PUT', 'namespaces/public/shop', {
              replication_clusters: ['east', 'west'],
            });
          }
          await withClient(east.serviceUrl, (client) => sendAll(client, TOPIC, [sent]));
          for (const { serviceUrl } of [east, west]) {
            await withClient(serviceUrl, (client) =>
              eventually(async () => {
                assert.deepEqual(await readAll(client, TOPIC), all);
              }),
            );
          }
        } finally {
          await standalone.stop();
        }
      };
      await sendAcross('a', ['a']);
      rmSync(metadataFolder(dir, 'east'), { recursive: true });
      await metadata(['rebuild', '--dir', dir]);
      await sendAcross('b', ['a', 'b']);
    });

    for (const wasStarted of [false, true]) {
      it(`is rebuilt after its folder was removed${wasStarted ? ', and a start was refused' : ''}`, async () => {
        await run(fill);
        rmSync(metadataFolder(dir, 'east'), { recursive: true });
        if (wasStarted) await assert.rejects(run(checkFilled), /geminga metadata rebuild/);
        await metadata(['rebuild', '--dir', dir]);
        await run(checkFilled);
      });
    }

    it('is restored over a damaged folder, which stays in place if the backup is of no use', async () => {
      const file = path.join(temporaryFolder(), 'backup');
      await run(() => Promise.resolve());
      await metadata(['backup', file, '--dir', dir]);
      await run(fill);
      writeFileSync(path.join(metadataFolder(dir, 'east'), 'CURRENT'), 'MANIFEST-999999\n');
      assert.match(await refusal(['restore', `${file}.missing`, '--dir', dir]), /cannot read/);
      assert.deepEqual(setAside(), []);
      assert.match(await metadata(['restore', file, '--dir', dir]), /set aside in .*\nRestored .*\n.* start it/);
      assert.equal(setAside().length, 1);
      await run(checkFilled);
    });
  });
});
