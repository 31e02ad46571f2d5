import { register } from 'node:module';
import { Command, InvalidArgumentError, Option } from 'commander';
import { GEO_MUTATIONS } from './geo/mutations.js';
import { GEO_HAPPENINGS, HAPPENINGS } from './happenings.js';
import { MUTATIONS } from './loader/mutations.js';
import { SCALING } from './loader/patches.js';

/** With fewer seeds than these, a rare happening may well not occur. */
const ONE_REGION = { happenings: HAPPENINGS, seeds: 500 };
const THREE_REGIONS = { happenings: GEO_HAPPENINGS, seeds: 100 };
const ALL_MUTATIONS = { ...MUTATIONS, ...GEO_MUTATIONS };
const SEEDS_PER_PROGRESS_LINE = 1000;

function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

const options = new Command('npm run simulate --')
  .description('Runs the ledger, bookie, broker and replication code under simulated faults.')
  .option('--geo', 'run three regions, not one')
  .option(
    '--seeds <count>',
    `how many seeds to run (default: ${ONE_REGION.seeds}, or ${THREE_REGIONS.seeds} with --geo)`,
    wholeNumber,
  )
  .option('--from <seed>', 'the first of them', wholeNumber, 1)
  .addOption(
    new Option('--seed <seed>', 'replay one, with its trace').argParser(wholeNumber).conflicts(['seeds', 'from']),
  )
  .option('--digests', "print the hash of each seed's trace")
  .option('--bail', 'stop at the first seed that fails')
  .addOption(new Option('--without <rule>', 'take out a safety rule').choices(Object.keys(ALL_MUTATIONS)))
  .parse()
  .opts<{ geo?: true; seeds?: number; from: number; seed?: number; digests?: true; bail?: true; without?: string }>();

const { geo: isGeo = false, without = '' } = options;
const { happenings, seeds: seedsForEveryHappening } = isGeo ? THREE_REGIONS : ONE_REGION;
const mutation = ALL_MUTATIONS[without];
register('./loader/hooks.ts', import.meta.url, { data: mutation ? [...SCALING, mutation] : SCALING });
const { simulate } = await import('./simulate.js');

const isReplay = options.seed !== undefined;
const [firstSeed, seedCount] =
  options.seed === undefined ? [options.from, options.seeds ?? seedsForEveryHappening] : [options.seed, 1];
// Most errors are expected ones, and their stacks would take much of the time.
if (!isReplay) Error.stackTraceLimit = 0;

const counts = new Map<string, number>(happenings.map((happening) => [happening, 0]));
const totals = { seeds: 0, failures: 0, steps: 0, simulatedMs: 0 };
const cpuAtStart = process.cpuUsage();
while (totals.seeds < seedCount && !(options.bail && totals.failures > 0)) {
  const seed = firstSeed + totals.seeds++;
  const world = await simulate(seed, isGeo, isReplay ? console.log : undefined);
  for (const [happening, count] of world.counts) counts.set(happening, (counts.get(happening) ?? 0) + count);
  totals.steps += world.kernel.steps;
  totals.simulatedMs += world.kernel.nowMs;
  if (options.digests ?? isReplay)
    console.log(`seed ${seed} has digest ${world.digest} after ${world.kernel.steps} steps`);
  if (world.failure) {
    totals.failures++;
    console.log(`seed ${seed} FAILED ${world.failure.check}: ${world.failure.message}`);
  }
  if (totals.seeds % SEEDS_PER_PROGRESS_LINE === 0) console.log(`${totals.seeds} seeds, ${totals.failures} failed`);
}

const { user, system } = process.cpuUsage(cpuAtStart);
const perSeed = (total: number) => Math.round(total / Math.max(1, totals.seeds));
for (const [happening, count] of counts) console.log(`${String(count).padStart(10)}  ${happening}`);
const missed = totals.seeds < seedsForEveryHappening ? [] : happenings.filter((name) => counts.get(name) === 0);
if (missed.length > 0) console.log(`FAILED: these never happened: ${missed.join(', ')}`);
console.log(
  `${totals.seeds - totals.failures} of ${totals.seeds} seeds passed. The mean seed took ${perSeed(totals.steps)} steps, ` +
    `${perSeed(totals.simulatedMs / 1000)} simulated seconds and ${perSeed((user + system) / 1000)} ms of CPU.`,
);
process.exitCode = totals.failures > 0 || missed.length > 0 ? 1 : 0;
