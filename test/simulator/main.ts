import { register } from 'node:module';
import { Command, InvalidArgumentError, Option } from 'commander';
import { GEO_MUTATIONS } from './geo/mutations.js';
import { GEO_HAPPENINGS, HAPPENINGS } from './happenings.js';
import { MUTATIONS, takeOut, toPatch, type Mutation } from './loader/mutations.js';
import { SCALING } from './loader/patches.js';

/** With fewer seeds than these, a rare happening may well not occur. */
const ONE_REGION = { happenings: HAPPENINGS, mutations: MUTATIONS, seeds: 500 };
const THREE_REGIONS = { happenings: GEO_HAPPENINGS, mutations: GEO_MUTATIONS, seeds: 100 };
const SEEDS_PER_PROGRESS_LINE = 1000;

function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

const command: Command = new Command('npm run simulate --')
  .description('Runs the ledger, bookie, broker and replication code under simulated faults.')
  .option('--geo', 'run three regions, not one')
  .option('--seeds <count>', `how many to run (default: ${ONE_REGION.seeds}, or ${THREE_REGIONS.seeds})`, wholeNumber)
  .option('--from <seed>', 'the first of them', wholeNumber, 1)
  .addOption(
    new Option('--seed <seed>', 'replay one, with its trace').argParser(wholeNumber).conflicts(['seeds', 'from']),
  )
  .option('--digests', "print the hash of each seed's trace")
  .option('--bail', 'stop at the first seed that fails')
  .option('--without <rules...>', 'take out each of these safety rules in turn');
const options = command
  .parse()
  .opts<{ geo?: true; seeds?: number; from: number; seed?: number; digests?: true; bail?: true; without?: string[] }>();

const { geo: isGeo = false, without = [] } = options;
const { happenings, mutations, seeds: seedsForEveryHappening } = isGeo ? THREE_REGIONS : ONE_REGION;
const mutationOf = (rule: string): Mutation =>
  mutations[rule] ?? command.error(`error: there is no rule ${rule}. There are: ${Object.keys(mutations).join(', ')}.`);
const patches = [...SCALING, ...without.map((rule) => toPatch(rule, mutationOf(rule)))];
register('./loader/hooks.ts', import.meta.url, { data: patches });
const { simulate } = await import('./simulate.js');

const isReplay = options.seed !== undefined;
const [firstSeed, seedCount] =
  options.seed === undefined ? [options.from, options.seeds ?? seedsForEveryHappening] : [options.seed, 1];
// Most errors are expected ones, and their stacks would take much of the time.
if (!isReplay) Error.stackTraceLimit = 0;

const counts = new Map<string, number>(happenings.map((happening) => [happening, 0]));
const totals = { seeds: 0, failures: 0, steps: 0, simulatedMs: 0 };

async function runSeeds(faults?: readonly string[], prefix = ''): Promise<void> {
  for (let seed = firstSeed; seed < firstSeed + seedCount; seed++) {
    const world = await simulate(seed, { isGeo, faults, print: isReplay ? console.log : undefined });
    for (const [happening, count] of world.counts) counts.set(happening, (counts.get(happening) ?? 0) + count);
    totals.steps += world.kernel.steps;
    totals.simulatedMs += world.kernel.nowMs;
    if (options.digests ?? isReplay)
      console.log(`seed ${seed} has digest ${world.digest} after ${world.kernel.steps} steps`);
    if (world.failure) {
      totals.failures++;
      console.log(`${prefix}seed ${seed} FAILED ${world.failure.check}: ${world.failure.message}`);
    }
    if (++totals.seeds % SEEDS_PER_PROGRESS_LINE === 0) console.log(`${totals.seeds} seeds, ${totals.failures} failed`);
    if (world.failure && options.bail) return;
  }
}

const cpuAtStart = process.cpuUsage();
if (without.length === 0) await runSeeds();
for (const rule of without) {
  takeOut(rule);
  await runSeeds(mutationOf(rule).faults, `without ${rule}, `);
}

const { user, system } = process.cpuUsage(cpuAtStart);
const perSeed = (total: number) => Math.round(total / Math.max(1, totals.seeds));
for (const [happening, count] of counts) console.log(`${String(count).padStart(10)}  ${happening}`);
const isWholeRun = totals.seeds >= seedsForEveryHappening && without.length === 0;
const missed = isWholeRun ? happenings.filter((name) => counts.get(name) === 0) : [];
if (missed.length > 0) console.log(`FAILED: these never happened: ${missed.join(', ')}`);
console.log(
  `${totals.seeds - totals.failures} of ${totals.seeds} seeds passed. The mean seed took ${perSeed(totals.steps)} steps, ` +
    `${perSeed(totals.simulatedMs / 1000)} simulated seconds and ${perSeed((user + system) / 1000)} ms of CPU.`,
);
process.exitCode = totals.failures > 0 || missed.length > 0 ? 1 : 0;
