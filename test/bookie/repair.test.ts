import assert from 'node:assert/strict';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { blockAround } from '../../lib/ledger/block.js';
import { folderOf } from '../../lib/metadata/roster.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { without } from '../../lib/ledger/runs.js';
import { useRealBookies } from '../ledger/real-bookies.js';
import { eventually } from '../support/eventually.js';
import { Connection, flipBit, folderBytes } from './harness.js';

describe('repair', function () {
  this.timeout(120_000);
  const { world, bookies, start, stop, restart, connect, create, assertReadable } = useRealBookies();
  type Written = Awaited<ReturnType<typeof create>>;

  const quick = { lostAfterSeconds: 1 };
  const startMany = (count: number) => Promise.all(Array.from({ length: count }, () => start(quick)));
  const inFolder = (id: string, part = '.') => path.join(bookies.get(id)?.settings.dataDir ?? assert.fail(), part);
  const logOf = (id: string) => inFolder(id, `entry-logs/${readdirSync(inFolder(id, 'entry-logs'))[0]}`);
  const membersOf = async (ledger: Written) => (await ledger.record()).fragments.flatMap(({ ensemble }) => ensemble);
  const troubles = async () => (await world.region.troubles.list()).map(({ name }) => Number(name));

  async function held(id: string, { ledgerId }: Written) {
    const connection = new Connection({
      id,
      address: bookies.get(id)?.service?.address ?? assert.fail(`${id} is down`),
    });
    return connection.readAll(ledgerId).finally(() => {
      connection.close();
    });
  }

  /** Every block is on each of three running bookies that its fragment names. */
  const fullStrength = (...ledgers: Written[]) =>
    eventually(async () => {
      for (const ledger of ledgers) {
        const { fragments } = await ledger.record();
        for (const [index, { firstEntry, ensemble }] of fragments.entries()) {
          assert.equal(new Set(ensemble).size, 3);
          const blocks = ledger.heard.confirmed.slice(
            firstEntry / 2,
            (fragments[index + 1]?.firstEntry ?? Infinity) / 2,
          );
          for (const id of ensemble) {
            const connection = new Connection({ id, address: bookies.get(id)?.service?.address ?? assert.fail(id) });
            const expected = Buffer.concat(blocks);
            const range = { lastEntry: firstEntry + 2 * blocks.length - 1, bytesMax: 4 << 20 };
            const reply = await connection.read(ledger.ledgerId, firstEntry, range).finally(() => {
              connection.close();
            });
            assert.ok(blocks.length === 0 || expected.equals(reply.blocks), `${id} says ${reply.outcome}`);
          }
        }
      }
    }, 50_000);

  async function written(count: number, isClosed: boolean, bodyBytes = 400) {
    const ledger = await create(await connect());
    await ledger.write(count, bodyBytes);
    if (isClosed) await ledger.writer.close();
    return ledger;
  }

  it("copies a lost bookie's closed, idle and empty ledgers, fences no writer, and drops its copies if it returns", async () => {
    const [lost = '', ...others] = await startMany(3);
    const [closed, idle, empty] = [await written(20, true), await written(20, false), await written(0, false)];
    await start(quick);
    await stop(lost);
    await fullStrength(closed, idle, empty);
    await Promise.all([idle.write(1), empty.write(1)]);
    await restart(lost);
    await eventually(async () => {
      assert.deepEqual(await held(lost, closed), []);
    });
    await Promise.all(others.map(stop));
    await assertReadable(await connect(), closed);
  });

  it('closes and copies an open ledger whose writer has died', async () => {
    const [lost = ''] = await startMany(3);
    const ledger = await written(20, false);
    ledger.writer.abandon();
    await stop(lost);
    await start(quick);
    await fullStrength(ledger);
    assert.equal((await ledger.record()).lastEntry, 39);
  });

  it('fences no writer that is at work on two bookies, or that only needs a moment to leave one', async () => {
    const [a = '', b = '', c = ''] = await startMany(3);
    const [stuck, leaving] = [await written(1, false), await written(1, false)];
    const record = { ...(await stuck.record()), fragments: [{ firstEntry: 0, ensemble: [a, 'gone-1', 'gone-2'] }] };
    stuck.writer.abandon();
    await world.store.transact({ puts: [world.region.ledgers.put(stampName(stuck.ledgerId), record)] });
    const cutOff = await connect();
    cutOff.environment.bookies.link(c)?.close();
    const short = await create(cutOff);
    assert.deepEqual((await membersOf(short)).sort(), [a, b].sort());
    await eventually(async () => {
      await short.write(1);
      assert.deepEqual(await troubles(), [stuck.ledgerId]);
    }, 50_000);
    // Its lease lapses, though it answers.
    await world.store.transact({ deletes: [world.region.nodes('bookie').key(b)] });
    await start(quick);
    await eventually(async () => {
      assert.ok(!(await membersOf(leaving)).includes(b));
    });
    await Promise.all([short.write(1), leaving.write(1)]);
  });

  it('has a bookie that was away fill in what it missed, in the middle and at the end', async () => {
    const [away = ''] = await startMany(3);
    const [closed, open] = [await written(5, false), await written(5, false)];
    await stop(away);
    await Promise.all([closed.write(5), open.write(5)]);
    await closed.writer.close();
    await restart(away);
    await fullStrength(closed, open);
    assert.equal((await open.record()).fragments.length, 1);
  });

  it('does not wait for a bookie whose address a wiped one has taken, and passes its orders on', async () => {
    const [wiped = ''] = await Promise.all([1, 2, 3].map(() => start({ lostAfterSeconds: 3600 })));
    const ledger = await written(20, true);
    const port = Number(bookies.get(wiped)?.service?.address.split(':')[1]);
    await stop(wiped);
    await world.store.transact({ puts: [world.region.bookieOrders.put(wiped, { rack: 'r1' })] });
    const successor = await start({ port, lostAfterSeconds: 3600 });
    await fullStrength(ledger);
    assert.equal((await world.region.bookieOrders.get(successor))?.value.rack, 'r1');
  });

  it('waits for a bookie that is only restarting', async () => {
    const [away = '', lost = ''] = await startMany(3);
    const ledger = await written(20, true);
    await Promise.all([stop(away), stop(lost)]);
    await world.store.transact({ puts: [world.region.bookieOrders.put(lost, { isDraining: true })] });
    await Promise.all([1, 2].map(() => start({ lostAfterSeconds: 3600 })));
    await eventually(async () => {
      assert.ok(!(await membersOf(ledger)).includes(lost));
    });
    assert.ok((await membersOf(ledger)).includes(away));
  });

  it('drains a bookie that still runs', async () => {
    const [leaving = ''] = await startMany(3);
    const ledgers = [await written(20, true), await written(20, false)];
    await start(quick);
    await world.store.transact({ puts: [world.region.bookieOrders.put(leaving, { isDraining: true })] });
    await eventually(async () => {
      for (const ledger of ledgers) assert.ok(!(await membersOf(ledger)).includes(leaving));
    });
    await fullStrength(...ledgers);
    await ledgers[1]?.write(1);
  });

  it('keeps zones apart, and a ledger in its group', async () => {
    const place = (zone: string, group = 'gold') => start({ ...quick, zone, group });
    const [a, b, lost] = await Promise.all([place('a'), place('b'), place('c')]);
    const client = await connect();
    const ledgers = await Promise.all(
      [1, 2, 3, 4, 5, 6].map(() => create(client, { placement: { groups: ['gold'] } })),
    );
    for (const ledger of ledgers) await ledger.write(1).then(() => ledger.writer.close());
    const [c] = await Promise.all([place('c'), place('a'), place('c', 'default')]);
    await stop(lost);
    await fullStrength(...ledgers);
    for (const ledger of ledgers) assert.deepEqual((await membersOf(ledger)).sort(), [a, b, c].sort());
  });

  it('copies no faster than its limit', async () => {
    await startMany(2);
    const ledger = await written(30, true, 100_000);
    const startedMs = performance.now();
    await start({ repairMegabytesPerSecond: 1 });
    await fullStrength(ledger);
    assert.ok(performance.now() - startedMs > 2800);
  });

  it("puts a damaged bookie's next life in the place of the last", async () => {
    const [damaged = ''] = await startMany(3);
    const ledgers = [await written(20, true), await written(20, false)];
    await start(quick);
    await stop(damaged);
    rmSync(inFolder(damaged, 'journal/0'));
    const next = await restart(damaged);
    await fullStrength(...ledgers);
    assert.deepEqual([folderOf(next), next === damaged], [damaged, false]);
    assert.ok((await membersOf(ledgers[0] ?? assert.fail())).includes(next));
  });

  it("lets a full bookie's next life take the place of the last, where it has it all", async () => {
    const full = await start({ ...quick, diskMegabytes: 128 });
    await startMany(2);
    const ledger = await written(20, true);
    await fullStrength(ledger);
    await stop(full);
    rmSync(inFolder(full, 'journal/0'));
    const next = await start({ dataDir: inFolder(full), diskMegabytes: 64, writeCacheMegabytes: 60 });
    await fullStrength(ledger);
    assert.deepEqual(
      [(await membersOf(ledger)).includes(next), (await world.region.bookies.get(full))?.value.isReadOnly],
      [true, true],
    );
  });

  describe('by the scrubber', () => {
    /** Each is stopped once, so that it has flushed. */
    async function damage(id: string, hurt: (log: string) => void) {
      await stop(id);
      hurt(logOf(id));
    }
    const flipIn = (block: Buffer | undefined) => (log: string) => {
      flipBit(log, readFileSync(log).indexOf(block ?? assert.fail()) + 100);
    };

    it('mends all three copies when each has another block damaged, with no read to prompt it', async () => {
      const ids = await startMany(3);
      const ledger = await written(20, false);
      await fullStrength(ledger);
      for (const [index, id] of ids.entries()) await damage(id, flipIn(ledger.heard.confirmed[5 * index]));
      await Promise.all(ids.map(restart));
      await eventually(() => {
        assert.ok(world.warnings.filter((line) => line.includes('replacing damaged blocks')).length >= 3);
      });
      await fullStrength(ledger);
      assert.deepEqual((await membersOf(ledger)).sort(), ids.toSorted());
    });

    it('writes a missing entry log anew, for good', async () => {
      const [id = ''] = await startMany(3);
      const ledgers = [await written(30, true, 100_000), await written(5, false)];
      await fullStrength(...ledgers);
      await damage(id, rmSync);
      await restart(id);
      await fullStrength(...ledgers);
      await stop(id);
      world.warnings.length = 0;
      assert.equal(await restart(id), id);
      await fullStrength(...ledgers);
      assert.doesNotMatch(world.warnings.join(), /is missing/);
      assert.ok(folderBytes(inFolder(id, 'entry-logs')) < 3_100_000);
    });

    it('takes its report back when its damaged copy has been replaced elsewhere', async () => {
      const [damaged = '', ...others] = await startMany(3);
      const ledger = await written(5, true);
      await fullStrength(ledger);
      await Promise.all([damage(damaged, rmSync), ...others.map(stop)]);
      await restart(damaged);
      await eventually(async () => {
        assert.deepEqual(await troubles(), [ledger.ledgerId]);
      });
      await world.store.transact({ puts: [world.region.bookieOrders.put(damaged, { isDraining: true })] });
      await Promise.all([start(quick), ...others.map(restart)]);
      await eventually(async () => {
        assert.deepEqual([await troubles(), await held(damaged, ledger)], [[], []]);
      }, 50_000);
    });

    it('says so when no copy is good, keeps what it has, and takes it back when one is', async () => {
      const ids = await startMany(3);
      const ledger = await written(5, true);
      await fullStrength(ledger);
      const flip = flipIn(ledger.heard.confirmed[2]);
      await Promise.all(ids.map(stop));
      const [log, at] = [
        logOf(ids[0] ?? ''),
        readFileSync(logOf(ids[0] ?? '')).indexOf(ledger.heard.confirmed[2] ?? ''),
      ];
      for (const id of ids) flip(logOf(id));
      await Promise.all(ids.map(restart));
      await eventually(async () => {
        assert.deepEqual(await troubles(), [ledger.ledgerId]);
      });
      assert.match(world.warnings.join(), new RegExp(`geminga bookie accept-loss ${ledger.ledgerId}`));
      flipBit(log, at + 100);
      await fullStrength(ledger);
      await eventually(async () => {
        assert.deepEqual(await troubles(), []);
      });
    });
  });

  it('reports an open ledger with two copies hit, closes it short for no one, and goes on when one returns', async () => {
    const [damaged = '', lost = '', behind = ''] = await startMany(3);
    const ledger = await written(5, false);
    await stop(behind);
    await ledger.write(5);
    ledger.writer.append(blockAround(Buffer.from('x')), 2);
    await eventually(() => {
      assert.equal(ledger.heard.confirmed.length, 11);
    });
    ledger.writer.abandon();
    await Promise.all([stop(damaged), stop(lost)]);
    for (const part of ['entry-logs', 'index', 'journal']) rmSync(inFolder(damaged, part), { recursive: true });
    await Promise.all([restart(damaged), restart(behind)]);
    const successor = await connect();
    successor.recover(ledger.ledgerId).catch(() => undefined);
    await eventually(async () => {
      assert.deepEqual(await troubles(), [ledger.ledgerId]);
    }, 50_000);
    assert.equal((await ledger.record()).state, 'inRecovery');
    await restart(lost);
    assert.equal((await eventually(() => successor.recover(ledger.ledgerId))).lastEntry, 21);
    await fullStrength(ledger);
    await eventually(async () => {
      assert.deepEqual(await troubles(), []);
    });
  });
});

describe('runs of entries', () => {
  it('leave exactly the entries that no other run has', () => {
    const property = fc.property(fc.nat(30), fc.nat(30), fc.uniqueArray(fc.nat(40)), (first, last, bounds) => {
      const sorted = bounds.toSorted((a, b) => a - b);
      const others = sorted.flatMap((bound, at) => (at % 2 ? [] : { first: bound, last: sorted[at + 1] ?? bound }));
      const has = (runs: typeof others, entry: number) => runs.some((run) => run.first <= entry && entry <= run.last);
      const left = without({ first, last }, others);
      assert.ok(left.every((run) => run.first <= run.last));
      for (let entry = 0; entry < 45; entry++) {
        assert.equal(has(left, entry), has([{ first, last }], entry) && !has(others, entry));
      }
    });
    fc.assert(property, { seed: 7, numRuns: 500 });
  });
});
