import assert from 'node:assert/strict';
import { existsSync, statSync } from 'node:fs';
import path from 'node:path';
import { deferred } from '../../lib/runtime/async.js';
import { realMachine } from '../../services/bookie/bookie.js';
import { bookieConfigSchema } from '../../services/bookie/config.js';
import type { Drive, Folder } from '../../services/bookie/disk.js';
import { startBookieNode, type RunningBookie } from '../../services/bookie/node.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import {
  block,
  Connection,
  createLedgers,
  deleteLedgers,
  folderBytes,
  logger,
  openRegion,
  TestBookie,
} from './harness.js';

const MEGABYTE = 1 << 20;

describe('a bookie whose disk fills', () => {
  let bookie: TestBookie;
  beforeEach(async () => (bookie = await TestBookie.start({ diskMegabytes: 96 })));
  afterEach(() => bookie.close());

  const isReadOnly = async () => (await bookie.region.bookies.list())[0]?.value.isReadOnly;

  /** Writes to the ledgers in turn until a block is refused. Resolves to how many each has taken. */
  async function fill(ledgerIds: number[], mayUseReserve = false) {
    for (let entry = 0; ; entry++) {
      const refusals = await bookie.client.add(
        ledgerIds.map((id) => block(id, entry, { bodyBytes: 200_000, mayUseReserve })),
      );
      if (refusals.length === 0) continue;
      assert.match(refusals.join(), /^\d full/);
      return entry;
    }
  }

  it('goes read-only, still takes cursor logs, recoveries and fences, and stays within its limit', async () => {
    const count = await fill([1]);
    assert.ok(count * 200_000 > 50 * MEGABYTE);
    await eventually(async () => {
      assert.equal(await isReadOnly(), true);
    });
    assert.deepEqual(await bookie.client.add([block(2, 0), block(1, 0, { bodyBytes: 200_000 })]), ['0 full']);
    assert.deepEqual(await bookie.client.add([block(2, 0)], true), []);
    assert.ok((await fill([3], true)) * 200_000 > 10 * MEGABYTE);
    assert.equal(await bookie.client.fence(1), count - 2);
    await bookie.restart();
    assert.equal((await bookie.client.readAll(1)).length, count);
    assert.deepEqual([await bookie.client.add([block(4, 0)]), await isReadOnly()], [['0 full'], true]);
    assert.ok(folderBytes(bookie.dataDir) < 96 * MEGABYTE);
  });

  it('compacts logs that are mostly live, with its last reserve, and comes back by itself', async () => {
    const count = await fill([1, 2, 3]);
    await fill([4], true);
    await deleteLedgers(bookie.region, [1, 4]);
    await eventually(async () => {
      assert.deepEqual(await bookie.client.add([block(5, 0)]), []);
      assert.equal(await isReadOnly(), false);
    });
    assert.ok((await bookie.client.readAll(3)).length >= count);
  });
});

describe('a bookie whose disk fails', () => {
  const faults: { freeBytes?: number; write?: Error; sync?: Error } = {};
  let dataDir: string;
  let bookie: RunningBookie;
  let client: Connection;
  let crashed: Promise<Error>;
  let close: () => Promise<void>;

  function faulty(folder: Folder): Folder {
    const altered = (opening: Folder['open']) => async (name: string) => {
      const file = await opening(name);
      return {
        ...file,
        write: (position: number, parts: Buffer[]) =>
          faults.write ? Promise.reject(faults.write) : file.write(position, parts),
        sync: () => (faults.sync ? Promise.reject(faults.sync) : file.sync()),
      };
    };
    return { ...folder, open: altered((name) => folder.open(name)), create: altered((name) => folder.create(name)) };
  }
  const noSpace = (syscall: string) =>
    Object.assign(new Error(`ENOSPC: no space left on device, ${syscall}`), { code: 'ENOSPC', syscall });

  beforeEach(async () => {
    faults.freeBytes = faults.write = faults.sync = undefined;
    const region = await openRegion();
    await createLedgers(region, [1]);
    const config = bookieConfigSchema.parse({ dataDir: (dataDir = temporaryFolder()), port: 0 });
    const machine = realMachine(config);
    const drive: Drive = {
      ...machine.drive,
      entryLogs: faulty(machine.drive.entryLogs),
      space: () => Promise.resolve({ capacityBytes: 2 ** 40, freeBytes: faults.freeBytes ?? 2 ** 39 }),
    };
    const crash = deferred<Error>();
    crashed = crash.promise;
    bookie = await startBookieNode(config, { region, logger, crash: crash.resolve }, { ...machine, drive });
    client = new Connection(bookie);
    close = async () => {
      client.close();
      await bookie.stop();
      await region.store.close();
    };
  });
  afterEach(() => close());

  it('serves reads while something else fills it to the brim, and takes blocks again afterwards', async () => {
    let entry = 0;
    faults.freeBytes = 0;
    await eventually(async () => {
      assert.deepEqual(await client.add([block(1, entry++)]), ['0 full']);
    });
    assert.equal((await client.readAll(1)).length, entry - 1);
    faults.freeBytes = undefined;
    await eventually(async () => {
      assert.deepEqual(await client.add([block(1, entry - 1)]), []);
    });
  });

  it('waits for room after a write that found none, and comes back as the same bookie with everything', async () => {
    const { id } = bookie;
    await client.add([block(1, 0)]);
    faults.write = noSpace('write');
    await eventually(() => assert.rejects(client.readAll(1)));
    faults.write = undefined;
    await eventually(async () => {
      client.close();
      client = new Connection(bookie);
      assert.deepEqual([bookie.id, await client.readAll(1)], [id, [block(1, 0)]]);
    });
  });

  it('holds a ballast once its disk runs low, and spends it to get going when nothing else is left', async () => {
    const ballast = path.join(dataDir, 'ballast');
    faults.freeBytes = 2 ** 31;
    await eventually(() => {
      assert.equal(statSync(ballast).size, 40 * MEGABYTE);
    });
    await client.add([block(1, 0)]);
    const { address } = bookie;
    Object.defineProperty(faults, 'write', { configurable: true, get: () => existsSync(ballast) && noSpace('write') });
    await eventually(() => {
      assert.notEqual(bookie.address, address);
    });
    delete faults.write;
    client.close();
    client = new Connection(bookie);
    assert.deepEqual(await client.readAll(1), [block(1, 0)]);
  });

  it('stops after a sync that failed, even for lack of room', async () => {
    await client.add([block(1, 0)]);
    faults.sync = noSpace('fdatasync');
    assert.match((await crashed).message, /cannot flush the write cache: ENOSPC/);
    await assert.rejects(client.add([block(1, 1)]), /ENOSPC/);
  });
});
