import assert from 'node:assert/strict';
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { Client } from '../../client/index.js';
import { Connection, openRegion, start } from '../bookie/harness.js';
import { Admin } from '../support/admin.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { owed, readAll, sendAll } from '../support/messages.js';
import { startStandalone } from '../support/standalone.js';
import * as story from './story.js';

const SAMPLES = fileURLToPath(new URL('samples', import.meta.url));

for (const name of readdirSync(SAMPLES)) {
  describe(`data stored as in ${name}`, () => {
    let dir: string;
    beforeEach(() => {
      cpSync(path.join(SAMPLES, name), (dir = temporaryFolder()), { recursive: true });
    });

    async function using(use: (east: Client, west: Client, admin: Admin) => Promise<void>) {
      const standalone = await startStandalone({ dir });
      const { east = assert.fail(), west = assert.fail() } = standalone.regions;
      const clients = [
        new Client({ serviceUrl: east.serviceUrl }),
        new Client({ serviceUrl: west.serviceUrl }),
      ] as const;
      try {
        await use(...clients, new Admin(east.adminUrl));
      } finally {
        await Promise.all(clients.map((client) => client.close()));
        await standalone.stop();
      }
    }

    function holds(part: string, text = '') {
      const folder = path.join(dir, 'regions/east/bookie', part);
      return readdirSync(folder).some((file) => readFileSync(path.join(folder, file)).includes(text));
    }

    // A broker would turn to the bucket for a ledger that the bookie had lost.
    it('has every ledger on its bookie, a cursor snapshot among them', async () => {
      const region = await openRegion(path.join(dir, 'regions/east/metadata'));
      const bookie = await start(region, path.join(dir, 'regions/east/bookie'));
      const client = new Connection(bookie);
      try {
        assert((await region.cursorLogs.list()).some(({ value }) => value.snapshotLedgerId > 0));
        for (const { name: ledgerId, value } of await region.ledgers.list()) {
          const { length } = Buffer.concat(await client.readAll(Number(ledgerId)));
          assert(value.state === 'closed' ? length === value.sizeBytes : length > 0);
        }
      } finally {
        client.close();
        await bookie.stop();
        await region.store.close();
      }
    });

    it('opens whole, takes more, and opens again', async () => {
      assert.deepEqual([holds('entry-logs', story.SEALED[0]), holds('entry-logs', story.JOURNALED[0])], [true, false]);
      const cookie = () => readFileSync(path.join(dir, 'regions/east/bookie/cookie'), 'utf8');
      const before = cookie();
      await using(async (east, west, admin) => {
        assert.deepEqual([await readAll(east, story.TOPIC), await readAll(west, story.TOPIC)], [story.ALL, story.ALL]);
        assert.deepEqual((await readAll(east, story.PARTITIONED)).sort(), story.IN_PARTITIONS);
        assert.equal((await admin.internalStats(story.TOPIC)).ledgers[0]?.bookkeeperDeleted, true);
        assert.equal(await admin.get(`namespaces/${story.NAMESPACE}/offloadDeletionLagMs`), 10 ** 13);
        await sendAll(east, story.TOPIC, ['new']);
      });
      await using(async (east, west) => {
        await eventually(async () => {
          assert.deepEqual(await readAll(west, story.TOPIC), [...story.ALL, 'new']);
        });
        const unacked = story.ALL.filter((_, place) => !story.isAcked(place));
        assert.deepEqual(await owed(east, story.TOPIC, 'billing'), [...unacked, 'new']);
      });
      assert.equal(cookie(), before, 'nothing was taken for damage');
    });
  });
}
