import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '../../client/index.js';
import { lastFragment } from '../../lib/ledger/fragments.js';
import type { Region } from '../../lib/metadata/region.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { REGION, withCluster } from './with-cluster.js';

const TICK_MS = 5;
const WARM_UP_MS = 2000;
/** Long enough to take in the replacement of a silent bookie, and the start of repair. */
const WATCH_MS = 15_000;

/** The address of a bookie that the ledger is being written to. */
async function memberOf(region: Region, ledgerId: number, turn: number): Promise<string> {
  const ledger = (await region.ledgers.get(stampName(ledgerId))) ?? assert.fail('the ledger has no record');
  const { ensemble } = lastFragment(ledger.value);
  const node = await region.nodes('bookie').get(ensemble[turn % ensemble.length] ?? '');
  return node?.value.address ?? assert.fail('the bookie is not listed');
}

/** The longest time from any send to its receipt, in the 15 s after a bookie of its ledger gets the signal. */
export function measureBookieLoss(run: {
  signal: 'none' | 'SIGKILL' | 'SIGSTOP';
  rate: number;
  rounds: number;
}): Promise<number[]> {
  return withCluster({ bookies: 4 }, async (cluster) => {
    const region = await cluster.openMetadata(REGION);
    const client = new Client({ serviceUrl: cluster.region(REGION).serviceUrl });
    const producer = await client.createProducer({ topic: 'loaded' });
    const data = Buffer.alloc(1024);
    /** Sends on schedule, whether or not receipts come. */
    const longestWaitMs = async (durationMs: number): Promise<number> => {
      const startMs = performance.now();
      const ticks: Promise<number>[] = [];
      for (let sent = 0, nowMs = startMs; nowMs - startMs < durationMs; nowMs = await sleep(TICK_MS).then(clock)) {
        const due = Math.floor(((nowMs - startMs) * run.rate) / 1000) - sent;
        sent += due;
        const sentAtMs = nowMs;
        ticks.push(
          Promise.all(Array.from({ length: due }, () => producer.send({ data }))).then(() => clock() - sentAtMs),
        );
      }
      return Math.max(...(await Promise.all(ticks)));
    };
    const timesMs: number[] = [];
    try {
      for (let round = 0; round < run.rounds; round++) {
        await longestWaitMs(WARM_UP_MS);
        const { ledgerId } = await producer.send({ data });
        const { name } = cluster.processAt(await memberOf(region, Number(ledgerId), round));
        const pid = cluster.pid(REGION, name) ?? assert.fail(`${name} is not running`);
        const watching = longestWaitMs(WATCH_MS + 200);
        await sleep(200);
        if (run.signal !== 'none') process.kill(pid, run.signal);
        timesMs.push(await watching);
        await cluster.up();
      }
    } finally {
      await client.close();
      await region.store.close();
    }
    return timesMs;
  });
}

function clock(): number {
  return performance.now();
}
