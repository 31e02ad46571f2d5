import assert from 'node:assert/strict';
import type { Producer } from '../../client/index.js';
import { pause } from '../../lib/runtime/async.js';
import { elapsedMs, judge, percentile, spread } from '../../test/support/figures.js';
import { SCRAPERS, startScrapers } from '../metrics/scrapers.js';
import { REGION } from '../reliability/with-cluster.js';
import type { Rig } from './rig.js';

const SPAN_MS = 15_000;
const SCRAPE_PAUSE_MS = 1000;
const SEND_PAUSE_MS = 5;
const SCRAPE_MS_MAX = 1000;
const STEADY_FACTOR = 2;

async function repeat(pauseMs: number, work: () => Promise<unknown>): Promise<number[]> {
  const timesMs: number[] = [];
  for (const endMs = performance.now() + SPAN_MS; performance.now() < endMs;) {
    timesMs.push(await elapsedMs(work));
    await pause(pauseMs);
  }
  return timesMs;
}

/** Times one producer's sends, first alone and then while many scrape the broker. */
export async function measureScrapes(rig: Rig, producer: Producer): Promise<void> {
  const url = rig.cluster.processes(REGION, 'broker')[0]?.metricsUrl ?? assert.fail();
  const scrapers = await startScrapers(url);
  let pageBytes = 0;
  async function scrape(): Promise<void> {
    pageBytes = Math.max(pageBytes, await scrapers.scrape());
  }
  const send = (): Promise<number[]> => repeat(SEND_PAUSE_MS, () => producer.send({ data: 'paced' }));
  const aloneMs = await send();
  console.log(`Sends with no scraper: ${spread(aloneMs)}`);
  const [sendsMs, scrapesMs] = await Promise.all([send(), repeat(SCRAPE_PAUSE_MS, scrape)]).finally(() => {
    scrapers.stop();
  });
  console.log(`Sends beside ${SCRAPERS} scrapers: ${spread(sendsMs)}`);
  console.log(
    `The slowest of each round's scrapes, of at most ${(pageBytes / 2 ** 20).toFixed(1)} MB: ${spread(scrapesMs)}`,
  );
  judge(`every scrape ends within ${SCRAPE_MS_MAX} ms`, percentile(scrapesMs, 1) <= SCRAPE_MS_MAX);
  const isSteady = percentile(sendsMs, 0.99) <= STEADY_FACTOR * percentile(aloneMs, 0.99);
  judge(`the scrapers at most multiply the sends' p99 by ${STEADY_FACTOR}`, isSteady);
}
