import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { ClassicLevel } from 'classic-level';
import { ledgerKey } from '../../services/bookie/index-format.js';
import { temporaryFolder } from '../support/folders.js';
import { block, flipBit, openRegion, start, TestBookie } from './harness.js';

describe("a bookie's data folder", () => {
  let bookie: TestBookie;
  beforeEach(async () => {
    bookie = await TestBookie.start();
    await bookie.client.add([block(1, 0)]);
    await bookie.stop();
  });
  afterEach(() => bookie.close());

  const inFolder = (name: string) => path.join(bookie.dataDir, name);
  const refuses = (message: RegExp) => assert.rejects(bookie.restart(), { name: 'SetupError', message });
  async function assertIntact() {
    await bookie.restart();
    assert.deepEqual(await bookie.client.readAll(1), [block(1, 0)]);
  }

  for (const part of ['cookie', 'index', 'journal', 'journal/1', 'entry-logs', 'entry-logs/2.log']) {
    it(`is refused without ${part}, and loses nothing`, async () => {
      const aside = path.join(temporaryFolder(), 'aside');
      renameSync(inFolder(part), aside);
      await refuses(new RegExp(`: ${part} is missing`));
      renameSync(aside, inFolder(part));
      await assertIntact();
    });
  }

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

  it('is refused with a damaged cookie', async () => {
    flipBit(inFolder('cookie'), 40);
    await refuses(/the cookie is damaged/);
  });

  it('is refused if its index has lost a ledger', async () => {
    const index = new ClassicLevel<Buffer, Buffer>(inFolder('index'), { keyEncoding: 'buffer' });
    await index.del(ledgerKey(1));
    await index.close();
    await refuses(/the index has lost ledger records/);
  });

  it('is refused if its index is older than its journal', async () => {
    const older = temporaryFolder();
    cpSync(inFolder('index'), older, { recursive: true });
    await assertIntact();
    await bookie.stop();
    rmSync(inFolder('index'), { recursive: true });
    cpSync(older, inFolder('index'), { recursive: true });
    await refuses(/the index needs journal generation/);
  });

  it('is let go when the port is taken', async () => {
    const other = await start(bookie.region, temporaryFolder());
    const port = other.address.split(':')[1];
    await assert.rejects(start(bookie.region, bookie.dataDir, { port }), /already in use/);
    await other.stop();
    await assertIntact();
  });

  it('makes a new bookie once it is wiped', async () => {
    const { id } = bookie.service;
    rmSync(bookie.dataDir, { recursive: true });
    await bookie.restart();
    assert.notEqual(bookie.service.id, id);
  });

  it('is set up afresh if its first start was cut short', async () => {
    rmSync(bookie.dataDir, { recursive: true });
    for (const part of ['index', 'journal']) mkdirSync(inFolder(part), { recursive: true });
    for (const part of ['cookie.new', 'journal/0', 'index/MANIFEST-000001']) writeFileSync(inFolder(part), 'torn');
    await bookie.restart();
    await bookie.client.add([block(1, 0)]);
    await assertIntact();
    assert.deepEqual(readdirSync(bookie.dataDir).sort(), ['cookie', 'entry-logs', 'index', 'journal']);
  });
});
