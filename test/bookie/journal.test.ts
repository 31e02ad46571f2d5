import assert from 'node:assert/strict';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import type { Region } from '../../lib/metadata/region.js';
import { lifeOf } from '../../lib/metadata/roster.js';
import { deferred } from '../../lib/runtime/async.js';
import { atTurnEnd } from '../../lib/runtime/turn.js';
import { Admission } from '../../services/bookie/admission.js';
import { openDataFolder } from '../../services/bookie/data-folder.js';
import type { Drive, Folder, JournalDevice } from '../../services/bookie/disk.js';
import { FILE_HEADER_BYTES, JournalFormat, sideOf } from '../../services/bookie/journal-format.js';
import { Ledger } from '../../services/bookie/ledger.js';
import { realDrive } from '../../services/bookie/real-drive.js';
import { TICKS_TO_HUNG } from '../../services/bookie/storage.js';
import { temporaryFolder } from '../support/folders.js';
import { block, blocks, flipBit, logger, openRegion } from './harness.js';

describe("a bookie's journal", () => {
  let region: Region;
  before(async () => (region = await openRegion()));
  after(() => region.store.close());

  /** Storage with no clock, so nothing is flushed unasked. */
  async function open(root: string, alter = (drive: Drive) => drive) {
    const drive = alter(realDrive(root, undefined));
    const unlock = await drive.lock();
    const failure = deferred<Error>();
    const limits = { diskBytesMax: Infinity, entryLogBytesMax: 1 << 20, writeCacheBytes: 16 << 20 };
    const options = { ...limits, drive, atTurnEnd, logger, onFailure: failure.resolve };
    const { bookieId, storage } = await openDataFolder(region, options);
    async function crash() {
      storage.journal.fail(new Error('the process has died'));
      await storage.close();
      await unlock();
    }
    async function add(...frame: Buffer[]) {
      const admission = new Admission(storage, () => assert.fail(), Buffer.concat(frame), false);
      for (let obstacle; (obstacle = admission.advance());) await obstacle;
      await storage.journal.durable();
      assert.deepEqual(admission.refusals, []);
    }
    const read = async () => (await storage.read(1, { firstEntry: 0, lastEntry: 1000, bytesMax: 1 << 20 })).blocks;
    const file = path.join(root, 'journal', String(sideOf(storage.journal.generation)));
    return { bookieId, storage, add, read, file, failure: failure.promise, crash };
  }

  function withCommit(commit: (device: JournalDevice, ...command: Parameters<JournalDevice['commit']>) => void) {
    return (drive: Drive): Drive => ({
      ...drive,
      async startJournal(bufferBytes) {
        const device = await drive.startJournal(bufferBytes);
        return {
          buffers: device.buffers,
          mark: device.mark,
          stop: () => device.stop(),
          commit: commit.bind(undefined, device),
        };
      },
    });
  }

  /** Six batches of one block each, in a journal that was not flushed. */
  async function crashedFolder() {
    const root = temporaryFolder();
    const { add, crash, file, storage, bookieId } = await open(root);
    const written = blocks(1, 6);
    for (const one of written) await add(one);
    await crash();
    const bytes = readFileSync(file);
    const ends = written.map((one) => bytes.indexOf(one) + one.length);
    const parse = (image: Buffer) => new JournalFormat(bookieId).parse(image, storage.journal.generation);
    return { root, file, written, ends, parse, whole: bytes, bytes: bytes.subarray(0, Math.max(...ends)) };
  }

  it('keeps exactly the whole batches, wherever it is cut and whatever follows the cut', async () => {
    const { bytes, ends, parse } = await crashedFolder();
    for (let cut = FILE_HEADER_BYTES; cut <= bytes.length; cut++) {
      for (const tail of [
        Buffer.alloc(0),
        Buffer.alloc(1000, 0xfe),
        Buffer.from(bytes.subarray(cut).map((byte) => ~byte)),
      ]) {
        const { records } = parse(Buffer.concat([bytes.subarray(0, cut), tail]));
        assert.equal(records.length, ends.filter((end) => end <= cut).length, `cut at ${cut}`);
      }
    }
  });

  it('is replayed up to a torn tail, and takes other blocks in place of the lost ones', async () => {
    const { root, file, bytes, whole, ends, written } = await crashedFolder();
    for (const cut of fc.sample(fc.integer({ min: FILE_HEADER_BYTES, max: bytes.length }), { seed: 7, numRuns: 8 })) {
      const copy = temporaryFolder();
      cpSync(root, copy, { recursive: true });
      writeFileSync(path.join(copy, path.relative(root, file)), Buffer.from(whole).fill(0, cut));
      // A mark that did not reach the disk before the power failed.
      writeFileSync(path.join(copy, 'journal/synced'), '');
      const kept = written.slice(0, ends.filter((end) => end <= cut).length);
      const next = block(1, kept.length, { text: 'after the crash' });
      const second = await open(copy);
      assert.equal(lifeOf(second.bookieId), 0);
      await second.add(next);
      await second.crash();
      const third = await open(copy);
      assert.deepEqual(await third.read(), Buffer.concat([...kept, next]), `cut at ${cut}`);
      await third.crash();
    }
  });

  it('takes damage for a torn tail only in its last batch, when it has no mark to go by', async () => {
    const { bytes, ends, parse } = await crashedFolder();
    for (let at = FILE_HEADER_BYTES; at < bytes.length; at++) {
      const damaged = Buffer.from(bytes).fill(bytes.readUInt8(at) ^ (1 << (at % 8)), at, at + 1);
      if (ends.filter((end) => end > at).length > 1) assert.throws(() => parse(damaged), { name: 'DamageError' });
      else assert.equal(parse(damaged).records.length, 5);
    }
  });

  async function reopened(root: string) {
    const { bookieId, storage, crash } = await open(root);
    await crash();
    return { life: lifeOf(bookieId), runs: storage.ledgers.byId.get(1)?.runs.map(({ first, last }) => [first, last]) };
  }

  it('starts a new life with every other block when a synced one is damaged', async () => {
    const { root, file, whole } = await crashedFolder();
    flipBit(file, whole.indexOf(block(1, 2)) + 50);
    const expected = {
      life: 1,
      runs: [
        [0, 1],
        [3, 5],
      ],
    };
    assert.deepEqual([await reopened(root), await reopened(root)], [expected, expected]);
  });

  for (const [loss, lose] of [
    ['are cut off', (bytes: Buffer, at: number) => bytes.subarray(0, at)],
    ['turn to zeros', (bytes: Buffer, at: number) => bytes.fill(0, at)],
  ] as const) {
    it(`starts a new life when its last batches ${loss}, though that looks like a torn tail`, async () => {
      for (const lastKept of [2, 4]) {
        const { root, file, whole, ends } = await crashedFolder();
        writeFileSync(file, lose(whole, ends[lastKept] ?? 0));
        assert.deepEqual(await reopened(root), { life: 1, runs: [[0, lastKept]] });
      }
    });
  }

  it('gives up on a disk that hangs', async () => {
    const { storage, add, failure, crash } = await open(
      temporaryFolder(),
      withCommit(() => undefined),
    );
    const adding = add(block(1, 0));
    for (let tick = 0; tick <= TICKS_TO_HUNG + 3; tick++) storage.tick();
    await assert.rejects(adding, /has not finished a write in 60 s/);
    assert.match((await failure).message, /has not finished/);
    await crash();
  });

  it('does not replay what an earlier generation left in a reused file', async () => {
    const root = temporaryFolder();
    const first = await open(root);
    // The first batch ends with its page, so no zeros part it from the old second batch.
    const bodyBytes = 4000;
    for (const one of blocks(2, 4, bodyBytes)) await first.add(one);
    first.storage.collect(2);
    for (let turn = 0; turn < 2; turn++) await first.storage.checkpoint();
    await first.add(block(3, 0, { bodyBytes }));
    await first.crash();
    assert.ok(readFileSync(first.file).includes(block(2, 1, { bodyBytes })));
    const second = await open(root);
    assert.deepEqual([...second.storage.ledgers.byId.keys()], [3]);
    await second.crash();
  });

  /** While `syncing` is set, it stands in for the sync of the folder's files. */
  function withSync(folder: Folder, fault: { syncing?: () => Promise<void> }): Folder {
    const altered = (opening: Folder['open']) => async (name: string) => {
      const file = await opening(name);
      return { ...file, sync: () => (fault.syncing ?? (() => file.sync()))() };
    };
    return { ...folder, open: altered((name) => folder.open(name)), create: altered((name) => folder.create(name)) };
  }

  /** Leaves entry 0 and a fence in one generation, whose flush hangs, and entry 1 in the next. */
  async function crashDuringFlush() {
    const root = temporaryFolder();
    const reached = deferred();
    const syncing = () => {
      reached.resolve();
      return ended.promise;
    };
    const ended = deferred();
    const opened = await open(root, (drive) => ({ ...drive, entryLogs: withSync(drive.entryLogs, { syncing }) }));
    await opened.storage.fence(2);
    await opened.add(block(1, 0));
    void opened.storage.makeRoom();
    await opened.add(block(1, 1));
    await reached.promise;
    assert.deepEqual(await opened.read(), Buffer.concat(blocks(1, 2)));
    ended.reject(new Error('EIO'));
    assert.match((await opened.failure).message, /cannot flush the write cache: EIO/);
    await assert.rejects(opened.add(block(1, 2)), /EIO/);
    await opened.crash();
    return { root, olderFile: opened.file };
  }

  it('acknowledges nothing after a failed flush, and replays both generations', async () => {
    const { storage, read, crash } = await open((await crashDuringFlush()).root);
    assert.deepEqual(await read(), Buffer.concat(blocks(1, 2)));
    assert.equal(storage.ledgers.byId.get(2)?.isFenced, true);
    await crash();
  });

  it("starts a new life when a generation's last batch is gone, if the next one shows it synced", async () => {
    const { root, olderFile } = await crashDuringFlush();
    const bytes = readFileSync(olderFile);
    writeFileSync(olderFile, bytes.fill(0, bytes.indexOf(block(1, 0)) + 50));
    assert.deepEqual(await reopened(root), { life: 1, runs: [[1, 1]] });
  });

  it('starts after a crash between a checkpoint and the reuse of its file', async () => {
    const root = temporaryFolder();
    const first = await open(root);
    await first.add(block(1, 0));
    const beforeReuse = readFileSync(first.file);
    await first.storage.checkpoint();
    await first.add(block(1, 1));
    await first.crash();
    writeFileSync(first.file, beforeReuse);
    const second = await open(root);
    assert.deepEqual(await second.read(), Buffer.concat(blocks(1, 2)));
    await second.crash();
  });

  it('reports a failed sync once, and acknowledges neither adds nor fences after it', async () => {
    let commits = 0;
    const { add, storage, failure, crash } = await open(
      temporaryFolder(),
      withCommit((device, ...command) => {
        if (++commits === 2) command[4](new Error('EIO'));
        else device.commit(...command);
      }),
    );
    await add(block(1, 0));
    await assert.rejects(add(block(1, 1)), /EIO/);
    assert.equal((await failure).message, 'cannot write the journal: EIO');
    await assert.rejects(add(block(1, 1)), /EIO/);
    await assert.rejects(storage.fence(1), /EIO/);
    assert.equal(commits, 2);
    await crash();
  });
});

describe("a bookie's record of a ledger", () => {
  it('holds exactly the entries added, in any order, as the fewest runs', () => {
    const ranges = fc.array(fc.tuple(fc.nat(40), fc.nat(3)), { maxLength: 40 });
    const property = fc.property(ranges, (added) => {
      const ledger = new Ledger(1, false);
      const model = new Set<number>();
      for (const [first, more] of added) {
        const entries = Array.from({ length: more + 1 }, (_, step) => first + step);
        const overlaps = entries.some((entry) => model.has(entry));
        assert.equal(ledger.holdsAny(first, first + more), overlaps);
        if (overlaps) continue;
        ledger.hold(first, first + more);
        for (const entry of entries) model.add(entry);
      }
      for (let entry = 0; entry < 45; entry++) assert.equal(ledger.holdsAny(entry), model.has(entry));
      assert.equal(ledger.runs.length, [...model].filter((entry) => !model.has(entry - 1)).length);
    });
    fc.assert(property, { seed: 7, numRuns: 300 });
  });
});
