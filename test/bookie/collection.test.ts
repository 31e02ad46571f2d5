import assert from 'node:assert/strict';
import { cpSync, rmSync } from 'node:fs';
import path from 'node:path';
import { mock } from 'node:test';
import { deferred } from '../../lib/runtime/async.js';
import { Region } from '../../lib/metadata/region.js';
import { records } from '../../proto/records.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import {
  block,
  blocks,
  Connection,
  createLedgers,
  deleteLedgers,
  folderBytes,
  logged,
  openRegion,
  start,
  TestBookie,
} from './harness.js';

describe("a bookie's collection", () => {
  let bookie: TestBookie;
  beforeEach(async () => (bookie = await TestBookie.start({ entryLogMegabytes: 1 })));
  afterEach(() => bookie.close());

  const collected = (ledgerId: number) =>
    eventually(async () => {
      assert.equal(await bookie.client.outcome(ledgerId, 0), 'absent');
    });

  const reported = (region: Region, ledgerId: number) =>
    eventually(async () => {
      assert.equal((await region.bookies.first(''))?.value.highestLedgerId, ledgerId);
    });

  it('frees the entry logs and the journal of a deleted ledger, and keeps a live one', async () => {
    await bookie.client.add(blocks(1, 3));
    await bookie.restart();
    await bookie.client.add(blocks(2, 20, 1 << 20));
    assert.ok(folderBytes(bookie.dataDir) > 20 << 20);
    await deleteLedgers(bookie.region, [2]);
    await collected(2);
    await eventually(() => {
      assert.ok(folderBytes(bookie.dataDir) < 1 << 20);
    });
    await bookie.restart();
    assert.deepEqual(await bookie.client.readAll(1), blocks(1, 3));
  });

  it('collects at its start what was deleted while it was down', async () => {
    await bookie.client.add([block(1, 0)]);
    await reported(bookie.region, 1);
    await bookie.stop();
    await deleteLedgers(bookie.region, [1]);
    await bookie.restart();
    assert.equal(await bookie.client.outcome(1, 0), 'absent');
    await eventually(() => {
      assert.deepEqual(bookie.entryLogs(), []);
    });
  });

  it('serves before any listing, which then finds the older deletions that it missed', async () => {
    const { region } = bookie;
    const ledgerIds = Array.from({ length: 1200 }, (_, index) => 100 + index);
    await createLedgers(region, ledgerIds);
    await bookie.client.add(ledgerIds.map((ledgerId) => block(ledgerId, 0)));
    await reported(region, 1299);
    await bookie.stop();
    await deleteLedgers(region, [100, 1000]);
    const listing = deferred();
    const page = region.store.page.bind(region.store);
    mock.method(region.store, 'page', async (prefix: string, from: string, limit: number) => {
      if (prefix === region.ledgers.prefix) await listing.promise;
      return page(prefix, from, limit);
    });
    const get = mock.method(region.store, 'get');
    try {
      await bookie.restart();
      assert.equal(get.mock.calls.filter(({ arguments: [key] }) => key.startsWith(region.ledgers.prefix)).length, 256);
      assert.deepEqual(await bookie.client.add([block(101, 1)]), []);
    } finally {
      listing.resolve();
    }
    await collected(100);
    await collected(1000);
    assert.equal(await bookie.client.outcome(1099, 0), 'found');
  });

  it("never acknowledges a deleted ledger's writer, yet takes an older ledger that is still open", async () => {
    await bookie.client.add([block(4, 0), block(5, 0)]);
    await deleteLedgers(bookie.region, [4, 5]);
    await collected(4);
    await collected(5);
    await bookie.restart();
    assert.deepEqual(await bookie.client.add([block(4, 1)], true), []);
    await bookie.restart();
    const frame = [block(6, 0), block(5, 1), block(3, 7), block(4, 2)];
    assert.deepEqual(await bookie.client.add(frame), ['1 fenced', '3 fenced']);
    assert.equal(await bookie.client.outcome(3, 7), 'found');
  });

  it('refuses an older copy of the metadata, and keeps the ledgers that it lacks', async () => {
    const [live, backup, dataDir] = [temporaryFolder(), temporaryFolder(), temporaryFolder()];
    await (await openRegion(live)).store.close();
    cpSync(live, backup, { recursive: true });
    const [region, restored] = [await openRegion(live), await openRegion(backup)];
    await createLedgers(region, [1]);
    const using = async (use: (client: Connection) => Promise<unknown>) => {
      const service = await start(region, dataDir);
      const client = new Connection(service);
      await use(client);
      client.close();
      await service.stop();
    };
    await using((client) => client.add([block(1, 0)]));
    // Even once its revision has caught up.
    for (let ledgerId = 100; ledgerId < 150; ledgerId++) await createLedgers(restored, [ledgerId]);
    await assert.rejects(start(restored, dataDir), { name: 'SetupError', message: /older copy of the metadata/ });
    await using(async (client) => {
      assert.deepEqual(await client.readAll(1), [block(1, 0)]);
    });
    await Promise.all([region.store.close(), restored.store.close()]);
  });

  it('keeps a ledger that has no record and that no bookie had reported, as the store may be from just before it', async () => {
    await bookie.client.add([block(1, 0)]);
    await reported(bookie.region, 1);
    const { store } = bookie.region;
    const transact = store.transact.bind(store);
    store.transact = (write) => (write.puts ? Promise.reject(new Error('no report gets through')) : transact(write));
    await bookie.client.add([block(2, 0), block(3, 0)]);
    await bookie.stop();
    store.transact = transact;
    await deleteLedgers(bookie.region, [1, 2]);
    for (let start = 0; start < 2; start++) {
      await bookie.restart();
      const outcomes = await Promise.all([1, 2, 3].map((ledgerId) => bookie.client.outcome(ledgerId, 0)));
      assert.deepEqual(outcomes, ['absent', 'found', 'found']);
    }
  });

  it('keeps what a restored store lacks, until it has had a record there', async () => {
    await bookie.client.add([block(1, 0), block(2, 0), block(3, 0)]);
    await bookie.stop();
    const { store, identity } = bookie.region;
    const record = records.RegionRecord.serialize({ formatVersion: 1, identity, shardCount: 256, restoreId: 'again' });
    await store.transact({ puts: [{ key: 'geminga/east/region', value: record }] });
    await deleteLedgers(bookie.region, [1, 2]);
    bookie.region = await Region.open(store, 'east');
    await bookie.restart();
    await bookie.restart();
    await createLedgers(bookie.region, [2]);
    await deleteLedgers(bookie.region, [2, 3]);
    await collected(2);
    await collected(3);
    await bookie.client.add([block(4, 0), block(5, 0)]);
    await bookie.restart();
    assert.deepEqual(await bookie.client.readAll(1), [block(1, 0)]);

    // A rebuilt index finds every ledger of its logs again, and still keeps only what is from before the restore.
    await deleteLedgers(bookie.region, [4]);
    await collected(4);
    await bookie.stop();
    rmSync(path.join(bookie.dataDir, 'index'), { recursive: true });
    await bookie.restart();
    assert.deepEqual([await bookie.client.outcome(1, 0), await bookie.client.outcome(4, 0)], ['found', 'absent']);
  });

  it('deletes nothing, and vouches for no old ledger, once the store is not its own', async () => {
    await bookie.client.add([block(1, 0), block(5, 0)]);
    await deleteLedgers(bookie.region, [5]);
    await collected(5);
    const { region } = bookie;
    await region.store.transact({ deletes: [path.posix.join('geminga', region.name, 'region')] });
    await deleteLedgers(region, [1]);
    await eventually(() => {
      assert.match(logged.join(), /cannot tell which ledgers are deleted: the metadata store is no longer/);
    });
    assert.deepEqual(await bookie.client.readAll(1), [block(1, 0)]);
    assert.deepEqual(await bookie.client.add([block(3, 0), block(6, 0)]), ['0 conflict']);
  });
});
