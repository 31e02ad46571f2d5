import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { startChild } from '../support/child.js';
import { GEO_MUTATIONS } from './geo/mutations.js';
import { MUTATIONS } from './loader/mutations.js';
import { applyPatch } from './loader/patches.js';

const MAIN = fileURLToPath(new URL('main.ts', import.meta.url));
const NODE_FLAGS = ['--min-semi-space-size=32', '--single-threaded-gc', '--import=tsx/esm'];
const SEEDS_TO_CATCH_MAX = 1000;
const DIGEST_LINE = /^seed \d+ has digest .*\n/gm;

/** In a process of its own, since it takes over the clock. */
async function simulate(...args: (string | number)[]) {
  const child = startChild(process.execPath, [...NODE_FLAGS, MAIN, ...args.map(String)]);
  return { status: await child.ended, output: child.stdout + child.stderr };
}

const digestsIn = ({ output }: { output: string }) => output.match(DIGEST_LINE) ?? [];

const SCENARIOS = [
  { name: 'in one region', flags: [], seeds: 500, mutations: MUTATIONS },
  { name: 'in three regions', flags: ['--geo'], seeds: 100, mutations: GEO_MUTATIONS },
];

describe('the simulator', function () {
  this.timeout(20 * 60_000);

  for (const { name, flags, seeds, mutations } of SCENARIOS) {
    describe(name, () => {
      let allSeeds: ReturnType<typeof simulate>;
      let withoutRules: ReturnType<typeof simulate>;

      before(() => {
        allSeeds = simulate(...flags, '--digests', '--seeds', seeds);
        withoutRules = simulate(
          ...flags,
          '--bail',
          '--seeds',
          SEEDS_TO_CATCH_MAX,
          '--without',
          ...Object.keys(mutations),
        );
      });

      after(() => Promise.all([allSeeds, withoutRules]));

      it(`finds no promise broken in ${seeds} seeds, which between them reach every kind of happening`, async () => {
        const { status, output } = await allSeeds;
        assert.equal(status, 0, output.replace(DIGEST_LINE, ''));
        assert.match(output, new RegExp(`^${seeds} of ${seeds} seeds passed`, 'm'));
      });

      it('gives a seed the same trace in any process, whatever ran before it', async () => {
        const all = digestsIn(await allSeeds);
        assert.equal(new Set(all.map((line) => line.split(' ')[4])).size, seeds);
        const [some, replayed] = await Promise.all([
          simulate(...flags, '--digests', '--from', 11, '--seeds', 10),
          simulate(...flags, '--seed', 20),
        ]);
        assert.deepEqual(digestsIn(some), all.slice(10, 20));
        assert.deepEqual(digestsIn(replayed), all.slice(19, 20));
      });

      for (const [rule, { caughtBy }] of Object.entries(mutations)) {
        it(`fails without the rule ${rule}`, async () => {
          const { status, output } = await withoutRules;
          assert.equal(status, 1, output);
          assert.match(output, new RegExp(`^without ${rule}, seed \\d+ FAILED (${caughtBy.join('|')}):`, 'm'));
        });
      }
    });
  }

  it('refuses a patch whose text is not in the source exactly once', () => {
    const patch = { file: 'a.ts', find: 'sync();', replace: '' };
    assert.equal(applyPatch('write(); sync();', patch), 'write(); ');
    assert.throws(() => applyPatch('write();', patch), /a\.ts has sync\(\); 0 times/);
    assert.throws(() => applyPatch('sync(); sync();', patch), /2 times/);
  });
});
