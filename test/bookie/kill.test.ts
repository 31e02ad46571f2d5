import assert from 'node:assert/strict';
import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { temporaryFolder } from '../support/folders.js';
import { block, Connection, createLedgers, openRegion } from './harness.js';

describe('a bookie that is killed under load', () => {
  let child: ChildProcess | undefined;
  afterEach(() => child?.kill('SIGKILL'));

  it('loses no acknowledged block and no fence', async () => {
    const folders = [temporaryFolder(), temporaryFolder()];
    const written = [1, 2, 3, 4, 5, 6, 7, 8];
    const region = await openRegion(folders[0]);
    await createLedgers(region, [...written, 100, 101, 102]);
    await region.store.close();
    const content = (ledgerId: number, entry: number) =>
      block(ledgerId, entry, { bodyBytes: 50 * 3 ** (ledgerId - 1) });
    const fenced: number[] = [];
    let ackedEntries = 0;

    // A frame is 160 KiB, so the kills come before the first flush, just as one starts, and after several.
    for (const [round, framesBeforeKill] of [20, 53, 170, 0].entries()) {
      const running = (child = fork(new URL('bookie-process.ts', import.meta.url), folders, {
        execArgv: ['--import=tsx'],
      }));
      const exited = once(running, 'exit');
      const [place] = (await once(running, 'message')) as [{ id: string; address: string }];
      const client = new Connection(place);
      for (const ledgerId of written) {
        const stored = await client.readAll(ledgerId);
        assert.ok(stored.length >= ackedEntries, `ledger ${ledgerId} has ${stored.length} of ${ackedEntries} entries`);
        assert.ok(stored.every((one, entry) => one.equals(content(ledgerId, entry))));
      }
      for (const ledgerId of fenced) assert.deepEqual(await client.add([block(ledgerId, 0)]), ['0 fenced']);

      const killAt = ackedEntries + framesBeforeKill;
      let nextEntry = ackedEntries;
      async function keepWriting() {
        for (;;) {
          const entry = nextEntry++;
          const refusals = await client.add(written.map((id) => content(id, entry))).catch(() => undefined);
          if (!refusals) return;
          assert.deepEqual(refusals, []);
          ackedEntries = entry + 1;
          if (ackedEntries !== killAt) continue;
          await client.fence(100 + round);
          fenced.push(100 + round);
          running.kill('SIGKILL');
        }
      }
      if (framesBeforeKill > 0) await Promise.all(Array.from({ length: 8 }, keepWriting));
      else running.kill('SIGKILL');
      await exited;
      client.close();
    }
    assert.deepEqual(fenced, [100, 101, 102]);
  });
});
