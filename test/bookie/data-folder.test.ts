import assert from 'node:assert/strict';
import { cpSync, existsSync, readdirSync, realpathSync, rmSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { ClassicLevel } from 'classic-level';
import { folderOf, lifeOf } from '../../lib/metadata/roster.js';
import { extentKey, ledgerKey } from '../../services/bookie/index-format.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { block, blocks, Connection, deleteLedgers, flipBit, openRegion, start, TestBookie } from './harness.js';

describe("a bookie's data folder", () => {
  let bookie: TestBookie;
  let firstId: string;
  beforeEach(async () => {
    bookie = await TestBookie.start();
    firstId = bookie.service.id;
    await bookie.client.add([...blocks(1, 3), block(2, 0)]);
    await bookie.stop();
  });
  afterEach(() => bookie.close());

  const inFolder = (name: string) => path.join(bookie.dataDir, name);
  const remove = (name: string) => {
    rmSync(inFolder(name), { recursive: true });
  };
  async function assertIntact(life = 0) {
    await bookie.restart();
    assert.deepEqual([await bookie.client.readAll(1), await bookie.client.readAll(2)], [blocks(1, 3), [block(2, 0)]]);
    assert.deepEqual([folderOf(bookie.service.id), lifeOf(bookie.service.id)], [firstId, life]);
  }
  async function deleteFromIndex(key: Buffer) {
    const index = new ClassicLevel<Buffer, Buffer>(inFolder('index'), { keyEncoding: 'buffer' });
    await index.del(key);
    await index.close();
  }
  function copyOf(name: string) {
    const older = temporaryFolder();
    cpSync(inFolder(name), older, { recursive: true });
    return () => {
      remove(name);
      cpSync(older, inFolder(name), { recursive: true });
    };
  }

  for (const part of ['cookie', 'journal/cookie', 'journal/synced', 'lock']) {
    it(`stays the same bookie without ${part}`, async () => {
      remove(part);
      await assertIntact();
      assert.ok(existsSync(inFolder(part)));
    });
  }

  for (const part of ['index', 'journal', 'journal/0', 'journal/1']) {
    it(`starts one new life without ${part}, and keeps its blocks`, async () => {
      remove(part);
      await assertIntact(1);
      await assertIntact(1);
    });
  }

  it('keeps its blocks whichever file has a flipped bit', async () => {
    const putBack = copyOf('.');
    const files = readdirSync(bookie.dataDir, { recursive: true, encoding: 'utf8' }).filter((name) => {
      const stats = statSync(inFolder(name));
      return stats.isFile() && stats.size > 0 && !name.startsWith('entry-logs');
    });
    assert.ok(files.length > 8);
    for (const name of files) {
      putBack();
      await bookie.region.store.transact({ puts: [bookie.region.bookies.put(firstId, { id: firstId })] });
      flipBit(inFolder(name), Math.min(statSync(inFolder(name)).size - 1, 12));
      await bookie.restart();
      assert.deepEqual(await bookie.client.readAll(1), blocks(1, 3), name);
      await bookie.stop();
    }
  });

  it('stays the same bookie without its entry logs, and says unknown for what they held', async () => {
    remove('entry-logs');
    await bookie.restart();
    assert.equal(bookie.service.id, firstId);
    assert.deepEqual(await bookie.client.read(1, 1), {
      outcome: 'unknown',
      blocks: Buffer.alloc(0),
      unreadableThrough: 2,
    });
    assert.equal(await bookie.client.outcome(1, 3), 'absent');
  });

  it('rebuilds an index that has lost a ledger, past a damaged block', async () => {
    await deleteFromIndex(ledgerKey(1));
    for (const name of ['journal/0', 'journal/1']) remove(name);
    flipBit(bookie.entryLogs()[0] ?? '', 20 + 100 + 50);
    await bookie.restart();
    const outcomes = await Promise.all([0, 1, 2].map((entry) => bookie.client.outcome(1, entry)));
    assert.deepEqual([lifeOf(bookie.service.id), outcomes], [1, ['found', 'absent', 'found']]);
  });

  it('rebuilds an index that has lost an extent, while it runs', async () => {
    await deleteFromIndex(extentKey(1, 2));
    await bookie.restart();
    await eventually(() => {
      assert.equal(lifeOf(bookie.service.id), 1);
    });
    await assertIntact(1);
  });

  it('goes on by itself when its journal is removed while it runs', async () => {
    await bookie.restart();
    await bookie.client.add([block(3, 0)]);
    remove('journal');
    await eventually(() => {
      assert.equal(lifeOf(bookie.service.id), 1);
    });
    await assertIntact(1);
    assert.deepEqual(await bookie.client.readAll(3), [block(3, 0)]);
  });

  it('stops cleanly when its last checkpoint meets damage, and mends that at its next start', async () => {
    await bookie.restart();
    for (const name of ['journal/0', 'journal/1']) remove(name);
    await assertIntact(1);
  });

  for (const [part, name] of [
    ['index', 'its index'],
    ['journal', 'its journal'],
    ['.', 'all of it'],
  ] as const) {
    it(`starts a new life if ${name} is put back from an older copy`, async () => {
      const putBack = copyOf(part);
      await assertIntact();
      await bookie.stop();
      putBack();
      await assertIntact(1);
    });
  }

  it('goes to a new bookie, which deletes nothing, when both cookies are damaged', async () => {
    for (const cookie of ['cookie', 'journal/cookie']) flipBit(inFolder(cookie), 40);
    const empty = await openRegion();
    await assert.rejects(start(empty, bookie.dataDir), { name: 'SetupError', message: /has had no bookie/ });
    await empty.store.close();
    await deleteLedgers(bookie.region, [1]);
    await bookie.restart();
    assert.notEqual(folderOf(bookie.service.id), firstId);
    assert.deepEqual(await bookie.client.readAll(1), blocks(1, 3));
  });

  it("is refused against another region's store, and loses nothing", async () => {
    const namesake = await openRegion();
    await assert.rejects(start(namesake, bookie.dataDir), { name: 'SetupError', message: /belongs to region east/ });
    await namesake.store.close();
    await assertIntact();
  });

  it('is refused while another bookie uses it', async () => {
    await bookie.restart();
    await assert.rejects(start(bookie.region, bookie.dataDir), { name: 'SetupError', message: /another bookie/ });
    await assertIntact();
  });

  it('is let go when the port is taken', async () => {
    const other = await start(bookie.region, temporaryFolder());
    const port = other.address.split(':')[1];
    await assert.rejects(start(bookie.region, bookie.dataDir, { port }), /already in use/);
    await other.stop();
    await assertIntact();
  });

  it('makes a new bookie once it is wiped', async () => {
    remove('.');
    await bookie.restart();
    assert.notEqual(folderOf(bookie.service.id), firstId);
  });

  it('is set up afresh if its first start was cut short', async () => {
    remove('journal');
    remove('entry-logs');
    writeFileSync(inFolder('cookie'), '{"formatVer');
    await bookie.restart();
    await bookie.client.add([block(1, 0)]);
    await bookie.restart();
    assert.deepEqual(await bookie.client.readAll(1), [block(1, 0)]);
  });

  describe('with the journal in a folder of its own', () => {
    async function runWith(journalDir: string, dataDir = bookie.dataDir) {
      const service = await start(bookie.region, dataDir, { journalDir });
      const client = new Connection(service);
      const held = await client.readAll(1);
      client.close();
      await service.stop();
      return { id: service.id, held };
    }

    it('moves the journal there, and on to another, as the same bookie', async () => {
      for (const journalDir of [path.join(temporaryFolder(), 'new'), temporaryFolder()]) {
        assert.deepEqual(await runWith(journalDir), { id: firstId, held: blocks(1, 3) });
        assert.equal(realpathSync(inFolder('journal')), realpathSync(journalDir));
        assert.deepEqual(readdirSync(journalDir).sort(), ['0', '1', 'cookie', 'data-dir', 'synced']);
      }
      await assertIntact();
    });

    it('starts a new life when either device is wiped', async () => {
      const journalDir = temporaryFolder();
      await runWith(journalDir);
      rmSync(journalDir, { recursive: true });
      assert.deepEqual(await runWith(journalDir), { id: `${firstId}.1`, held: blocks(1, 3) });
      remove('.');
      assert.deepEqual(await runWith(journalDir), { id: `${firstId}.2`, held: [] });
    });

    it("refuses another bookie's journal", async () => {
      const journalDir = temporaryFolder();
      await runWith(journalDir);
      await assert.rejects(runWith(journalDir, temporaryFolder()), { message: /holds the journal of .*bookie:/ });
      await assertIntact();
    });
  });
});
