import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { startChild } from '../support/child.js';
import { MUTATIONS } from './loader/mutations.js';
import { applyPatch } from './loader/patches.js';

const MAIN = fileURLToPath(new URL('main.ts', import.meta.url));
const SEEDS_TO_CATCH_MAX = 1000;

/** In a process of its own, since it takes over the clock. */
async function simulate(...args: (string | number)[]) {
  const child = startChild(process.execPath, ['--import=tsx/esm', MAIN, ...args.map(String)]);
  return { status: await child.ended, output: child.stdout + child.stderr };
}

async function digests(...args: (string | number)[]) {
  return (await simulate(...args)).output.match(/^seed \d+ has digest .*/gm) ?? [];
}

describe('the simulator', function () {
  this.timeout(20 * 60_000);

  it('finds no promise broken in 500 seeds, which between them reach every kind of happening', async () => {
    const { status, output } = await simulate('--seeds', 500);
    assert.equal(status, 0, output);
    assert.match(output, /^500 of 500 seeds passed/m);
  });

  it('gives a seed the same trace in any process, whatever ran before it', async () => {
    const all = await digests('--digests', '--seeds', 20);
    assert.equal(new Set(all.map((line) => line.split(' ')[4])).size, 20);
    assert.deepEqual(await digests('--digests', '--from', 6, '--seeds', 15), all.slice(5));
    assert.deepEqual(await digests('--seed', 20), all.slice(19));
  });

  for (const [rule, { caughtBy }] of Object.entries(MUTATIONS)) {
    it(`fails without the rule ${rule}`, async () => {
      const { status, output } = await simulate('--without', rule, '--bail', '--seeds', SEEDS_TO_CATCH_MAX);
      assert.equal(status, 1, output);
      assert.match(output, new RegExp(`^seed \\d+ FAILED (${caughtBy.join('|')}):`, 'm'));
    });
  }

  it('refuses a patch whose text is not in the source exactly once', () => {
    const patch = { file: 'a.ts', find: 'sync();', replace: '' };
    assert.equal(applyPatch('write(); sync();', patch), 'write(); ');
    assert.throws(() => applyPatch('write();', patch), /a\.ts has sync\(\); 0 times/);
    assert.throws(() => applyPatch('sync(); sync();', patch), /2 times/);
  });
});
