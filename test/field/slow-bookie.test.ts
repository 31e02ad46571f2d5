import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { Client } from '../../client/index.js';
import { lastFragment } from '../../lib/ledger/fragments.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { pause } from '../../lib/runtime/async.js';
import { LocalCluster } from '../support/local-cluster.js';
import { peakMegabytesDuring } from '../support/memory.js';

const MESSAGE_BYTES = 1 << 20;
const SENDS_AT_ONCE = 8;

/** Lets the process run for one part in a hundred: slow, but never silent for long enough to lose its lease. */
async function throttle(pid: number, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    process.kill(pid, 'SIGSTOP');
    await pause(500, signal);
    process.kill(pid, 'SIGCONT');
    await pause(5, signal);
  }
}

describe('a throttled bookie', function () {
  this.timeout(180_000);

  it("is replaced under full load, while the broker's memory stays flat", async () => {
    const cluster = await LocalCluster.up({ regions: ['east'], bookies: 4 });
    // It would only put another copy on this disk.
    await cluster.kill('east', 'offloader-1');
    const region = await cluster.openMetadata('east');
    const client = new Client({ serviceUrl: cluster.region('east').serviceUrl });
    const done = new AbortController();
    try {
      const producer = await client.createProducer({ topic: 't', sendTimeoutMs: 120_000 });
      const data = randomBytes(MESSAGE_BYTES);
      const flood = (megabytes: number) =>
        Promise.all(
          Array.from({ length: SENDS_AT_ONCE }, async () => {
            for (let sent = 0; sent < megabytes / SENDS_AT_ONCE; sent++) await producer.send({ data });
          }),
        );
      const recordOf = async (ledgerId: bigint) =>
        (await region.ledgers.get(stampName(Number(ledgerId))))?.value ?? assert.fail('the ledger has no record');
      const brokerPid = cluster.pid('east', 'broker-1') ?? assert.fail();
      const healthyPeak = await peakMegabytesDuring(brokerPid, () => flood(48));

      const { ledgerId } = await producer.send({ data: 'which ledger?' });
      const [slow = ''] = lastFragment(await recordOf(ledgerId)).ensemble;
      const { name } = cluster.processAt((await region.nodes('bookie').get(slow))?.value.address ?? '');
      const throttling = throttle(cluster.pid('east', name) ?? assert.fail(), done.signal);
      const peak = await peakMegabytesDuring(brokerPid, () => flood(256));
      const { ensemble } = lastFragment(await recordOf(ledgerId));
      done.abort();
      await throttling;

      assert.equal(ensemble.length, 3);
      assert(!ensemble.includes(slow), 'the slow bookie was not replaced');
      assert(peak - healthyPeak < 180, `the broker grew from ${healthyPeak} to ${peak} MB`);
    } finally {
      done.abort();
      await client.close();
      await region.store.close();
      await cluster.down();
    }
  });
});
