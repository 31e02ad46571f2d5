import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { judge, megabyteRate, percentile, spread } from '../../test/support/figures.js';
import { sendTimesDuring } from '../../test/support/prober.js';
import { STRETCHES, type History } from './history.js';
import type { PlainGets } from './plain-gets.js';
import type { Rig } from './rig.js';

const PEER_SHARE_MIN = 0.8;
const PREFETCH_GAIN_MIN = 5;
/** The broker's cache keeps a few megabytes of earlier readings. */
const FETCHED_SHARE_MIN = 0.98;
const QUIET_MS = 3000;
const ROUNDS = 3;

/** One reader: from the bookies, from the bucket, and from there without prefetch. It leaves the history cold. */
export async function measureReplay(rig: Rig, history: History, gets: PlainGets): Promise<void> {
  const { topic } = history;
  // The last stretches, so that the code is compiled and the caches hold nothing that is about to be read.
  const warmUp = (): Promise<unknown> => history.read((3 * STRETCHES) / 4, STRETCHES / 4);
  await rig.unload(topic);
  await rig.until('offloaded', topic);
  const prefer = async (source: 'BOOKKEEPER_FIRST' | 'TIERED_STORAGE_FIRST'): Promise<void> => {
    await rig.admin.write('POST', 'namespaces/public/default/offloadPolicies', {
      managedLedgerOffloadedReadPriority: source,
    });
    await warmUp();
  };
  // Not counted: the disk is still busy with what was written, which would flatter the bucket.
  await history.read();

  // In turns, since a machine's speed drifts.
  const [hotRates, coldRates]: [number[], number[]] = [[], []];
  for (let round = 1; round <= ROUNDS; round++) {
    await prefer('BOOKKEEPER_FIRST');
    const hot = await history.read();
    await prefer('TIERED_STORAGE_FIRST');
    const carriedBefore = await rig.proxy.carriedBytes();
    const cold = await history.read();
    const fetchedShare = ((await rig.proxy.carriedBytes()) - carriedBefore) / cold.bytes;
    assert(
      fetchedShare >= FETCHED_SHARE_MIN,
      `only ${fetchedShare.toFixed(3)} of the history came from the bucket, and the rest from a cache or the bookies`,
    );
    hotRates.push(hot.megabytesPerSecond);
    coldRates.push(cold.megabytesPerSecond);
    console.log(
      `Round ${round}: ${megabyteRate(hot.megabytesPerSecond)} from the bookies, ` +
        `${megabyteRate(cold.megabytesPerSecond)} from the bucket, its first message after ${cold.firstMs.toFixed(0)} ms, ` +
        `${fetchedShare.toFixed(3)} bytes fetched for each one delivered`,
    );
  }
  const [hotRate, coldRate] = [percentile(hotRates, 0.5), percentile(coldRates, 0.5)];
  console.log(`Medians: ${megabyteRate(hotRate)} from the bookies, ${megabyteRate(coldRate)} from the bucket`);
  await prefer('BOOKKEEPER_FIRST');
  const besideHot = await sendTimesDuring(rig.serviceUrl, () => history.read(0, STRETCHES / 4));

  await rig.admin.write('PUT', 'namespaces/public/default/offloadDeletionLagMs', 0);
  await rig.until('bookkeeperDeleted', topic);
  const plain = Math.max(await gets.megabytesPerSecond(1 << 20, 32), await gets.megabytesPerSecond(8 << 20, 16));
  console.log(`Plain GETs: ${megabyteRate(plain)}`);
  await warmUp();
  console.log(`Sends with no reader: ${spread(await sendTimesDuring(rig.serviceUrl, () => sleep(QUIET_MS)))}`);
  console.log(`Sends beside a reader of the bookies: ${spread(besideHot)}`);
  console.log(
    `Sends beside a reader of the bucket: ${spread(await sendTimesDuring(rig.serviceUrl, () => history.read(0, STRETCHES / 4)))}`,
  );

  await rig.restartOffloader({ GEMINGA_READ_AHEAD_MEGABYTES: '0' });
  await history.read(0, STRETCHES / 20);
  const unfetched = await history.read(STRETCHES / 2, STRETCHES / 10);
  console.log(`With prefetch off, over a tenth of the history: ${megabyteRate(unfetched.megabytesPerSecond)}`);

  const share = coldRate / Math.min(plain, hotRate);
  judge(`${(100 * share).toFixed(0)}% of the slower peer, against ${100 * PEER_SHARE_MIN}%`, share >= PEER_SHARE_MIN);
  const gain = coldRate / unfetched.megabytesPerSecond;
  judge(`${gain.toFixed(1)} times the rate with prefetch off, against ${PREFETCH_GAIN_MIN}`, gain >= PREFETCH_GAIN_MIN);
}
