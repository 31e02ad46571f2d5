// How long a scrape holds a broker's event loop. The region and its clients run in this process, where turns can be timed.
import { PerformanceObserver, type PerformanceEntry } from 'node:perf_hooks';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { Client } from '../../client/index.js';
import { PARTITIONS_MAX } from '../../lib/log/names.js';
import { mapConcurrently } from '../../lib/runtime/async.js';
import { describeMachine, elapsedMs, judge, percentile } from '../../test/support/figures.js';
import { exitOnSignals, positiveNumber } from '../../test/support/scripts.js';
import { TestRegion } from '../../test/support/test-region.js';
import { SCRAPERS, startScrapers } from './scrapers.js';

const TURN_MS_MAX = 10;
const PARTITIONS_A_TOPIC = Math.min(PARTITIONS_MAX, 1000);

const { partitions, rounds } = new Command()
  .option('--partitions <count>', 'each with a producer, a consumer and a backlog', positiveNumber, 30_000)
  .option('--rounds <count>', `of ${SCRAPERS} scrapes at once`, positiveNumber, 10)
  .parse()
  .opts<{ partitions: number; rounds: number }>();

const collections: PerformanceEntry[] = [];
new PerformanceObserver((list) => collections.push(...list.getEntries())).observe({ entryTypes: ['gc'] });

interface Turns {
  readonly longestMs: number;
  /** Without the garbage collector's pauses, which this process's clients make longer. */
  readonly longestOwnMs: number;
}

/** By the clock, which is no less than the CPU time. */
async function timeTurns(work: Promise<unknown>): Promise<Turns> {
  const state = { isOver: false };
  const ended = work.finally(() => (state.isOver = true));
  const long: { startMs: number; endMs: number }[] = [];
  while (!state.isOver) {
    const startMs = performance.now();
    await nextTurn();
    const endMs = performance.now();
    if (endMs - startMs > 1) long.push({ startMs, endMs });
  }
  await ended;
  await sleep(100);
  const pauses = collections.splice(0);
  const ownMs = long.map(({ startMs, endMs }) =>
    pauses.reduce(
      (restMs, { startTime, duration }) => (startTime >= startMs && startTime < endMs ? restMs - duration : restMs),
      endMs - startMs,
    ),
  );
  return {
    longestMs: Math.max(0, ...long.map(({ startMs, endMs }) => endMs - startMs)),
    longestOwnMs: Math.max(0, ...ownMs),
  };
}

exitOnSignals();
const region = await TestRegion.start();
const broker = await region.startBroker({ doctorIntervalSeconds: 86_400 });
// Its look for new partitions would be timed as the broker's work.
const client = new Client({ serviceUrl: broker.serviceUrl, discoveryIntervalMs: 86_400_000 });
for (let made = 0; made < partitions; made += PARTITIONS_A_TOPIC) {
  const [topic, count] = [`t${made}`, Math.min(PARTITIONS_A_TOPIC, partitions - made)];
  await broker.admin.write('PUT', `persistent/public/default/${topic}/partitions`, count);
  await client.subscribe({ topic, subscription: 'work', type: 'Shared' });
  const producer = await client.createProducer({ topic, batching: false });
  await mapConcurrently(Array<string>(count).fill('x'), 256, (data) => producer.send({ data }));
}
await sleep(10_000);

// They are started once, since a fork of this process is a long turn.
const scrapers = await startScrapers(`${broker.adminUrl}/metrics`);
let sizeBytes = 0;
async function scrape(): Promise<void> {
  sizeBytes = await scrapers.scrape();
}

const [scraped, idle, scrapesMs]: [Turns[], Turns[], number[]] = [[], [], []];
for (let round = -1; round < rounds; round++) {
  const scraping = elapsedMs(scrape);
  const turns = await timeTurns(scraping);
  await sleep(1100);
  const idleTurns = await timeTurns(sleep(await scraping));
  // The first round loads and compiles code.
  if (round < 0) continue;
  scraped.push(turns);
  idle.push(idleTurns);
  scrapesMs.push(await scraping);
}

const shown = (timesMs: number[]): string =>
  `median ${percentile(timesMs, 0.5).toFixed(1)} ms, most ${percentile(timesMs, 1).toFixed(1)} ms`;
const ownMs = scraped.map(({ longestOwnMs }) => longestOwnMs);
console.log(`${describeMachine()}; ${partitions} partitions; ${(sizeBytes / 2 ** 20).toFixed(1)} MiB a scrape`);
console.log(`${SCRAPERS} scrapes at once: ${shown(scrapesMs)}`);
console.log(`Longest turn of a round, with garbage collection: ${shown(scraped.map(({ longestMs }) => longestMs))}`);
console.log(`The same, in as long a time with no scrape: ${shown(idle.map(({ longestMs }) => longestMs))}`);
judge(`without garbage collection: ${shown(ownMs)}, against ${TURN_MS_MAX} ms`, percentile(ownMs, 1) <= TURN_MS_MAX);
process.exit();
