import assert from 'node:assert/strict';
import { cpSync, existsSync } from 'node:fs';
import path from 'node:path';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { block, blocks, deleteLedgers, folderBytes, TestBookie } from './harness.js';

describe("a bookie's compaction", () => {
  let bookie: TestBookie;
  beforeEach(async () => (bookie = await TestBookie.start({ entryLogMegabytes: 64 })));
  afterEach(() => bookie.close());

  const logBytes = () => folderBytes(path.join(bookie.dataDir, 'entry-logs'));

  /** Ledger 1 is large, and shares every flush with ledgers 2 and 3. */
  async function interleave(count: number, survivorBytes: number) {
    const survivors = [blocks(2, count, survivorBytes), blocks(3, count)];
    for (let entry = 0; entry < count; entry++) {
      const frame = [
        block(1, entry, { bodyBytes: 1 << 20 }),
        ...survivors.flatMap((all) => all.slice(entry, entry + 1)),
      ];
      assert.deepEqual(await bookie.client.add(frame), []);
    }
    const assertWhole = async () => {
      assert.deepEqual([await bookie.client.readAll(2), await bookie.client.readAll(3)], survivors);
    };
    return { survivors, assertWhole };
  }

  it('frees a log that live ledgers pin, over several rounds, while they are read and written', async () => {
    const { survivors, assertWhole } = await interleave(40, 500_000);
    const misreads: unknown[] = [];
    await bookie.client.fence(2);
    await deleteLedgers(bookie.region, [1]);
    await eventually(async () => {
      const added = block(3, survivors[1]?.length ?? 0);
      await bookie.client.add([added]);
      survivors[1]?.push(added);
      await assertWhole().catch((error: unknown) => misreads.push(error));
      assert.equal(await bookie.client.outcome(1, 0), 'absent');
      assert(logBytes() < 30 << 20);
    });
    assert.deepEqual(misreads, []);
    await bookie.restart();
    await assertWhole();
    assert.deepEqual(await bookie.client.add([block(2, 40)]), ['0 fenced']);
    await deleteLedgers(bookie.region, [2, 3]);
    await eventually(() => {
      assert.deepEqual(bookie.entryLogs(), []);
    });
  });

  it('finishes after a crash that left the old log behind', async () => {
    const { assertWhole } = await interleave(10, 100);
    await bookie.restart();
    const [old = ''] = bookie.entryLogs();
    const saved = path.join(temporaryFolder(), 'log');
    cpSync(old, saved);
    await deleteLedgers(bookie.region, [1]);
    await eventually(() => {
      assert(!existsSync(old));
    });
    await bookie.stop();
    cpSync(saved, old);
    await bookie.restart();
    await assertWhole();
    assert(logBytes() < 1 << 20);
  });
});
