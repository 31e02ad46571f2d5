import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { startChild, type Child } from '../support/child.js';

describe('a cluster in chaos', function () {
  this.timeout(900_000);
  let run: Child | undefined;
  // On SIGTERM it ends the cluster's processes too.
  after(() => run?.stop('SIGTERM'));

  it('keeps its promises through every kind of fault', async () => {
    const main = fileURLToPath(new URL('main.ts', import.meta.url));
    run = startChild(process.execPath, ['--import=tsx/esm', main, '--seconds=45', '--seed=1', '--rate=500']);
    assert.equal(await run.ended, 0, run.stdout + run.stderr);
    const counts = [...run.stdout.matchAll(/^ +(\d+) [a-z]/gm)].map(([, count]) => Number(count));
    assert.equal(counts.filter((count) => count > 0).length, 12, run.stdout);
  });
});
