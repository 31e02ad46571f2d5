import { setMaxListeners } from 'node:events';
import { regionPrefix, type Region } from '../../lib/metadata/region.js';
import { pause } from '../../lib/runtime/async.js';
import { judge } from '../../test/support/figures.js';
import { REGION } from '../reliability/with-cluster.js';
import { runMixedLoad } from './mixed-load.js';
import { ROLES, type Rig } from './rig.js';

const SAMPLES = 60;
/** Collections and the audit spool draw saw teeth, so flat is a peak that rises by no more than this from third to third. */
const RISE_SHARE_MAX = 0.1;

async function sample(rig: Rig, { store, ledgers, segments }: Region): Promise<Map<string, number>> {
  const figures = new Map<string, number>();
  for (const role of ROLES) figures.set(`${role} MB`, await rig.megabytes(role));
  for (const role of ROLES) figures.set(`${role} fds`, await rig.descriptors(role));
  const [all = 0, ...ofLedgers] = await Promise.all(
    [regionPrefix(REGION), ledgers.prefix, segments.prefix].map((prefix) => store.count(prefix)),
  );
  // These may grow for as long as the deletion lag, which would hide a leak of others.
  const ledgerKeys = ofLedgers.reduce((sum, count) => sum + count);
  return figures.set("ledgers' keys", ledgerKeys).set('other keys', all - ledgerKeys);
}

export async function measureSoak(rig: Rig, minutes: number): Promise<void> {
  const region = await rig.cluster.openMetadata(REGION);
  const ending = new AbortController();
  setMaxListeners(0, ending.signal);
  const series = new Map<string, number[]>();

  async function watch(): Promise<void> {
    const startMs = performance.now();
    for (let count = 1; count <= SAMPLES; count++) {
      await pause(Math.max(0, startMs + (count * minutes * 60_000) / SAMPLES - performance.now()), ending.signal);
      if (ending.signal.aborted) return;
      const minute = (performance.now() - startMs) / 60_000;
      const figures = [...(await sample(rig, region))];
      console.log(`Minute ${minute.toFixed(1)}: ${figures.map((pair) => pair.join(' ')).join(', ')}`);
      if (count <= SAMPLES / 3) continue;
      for (const [name, value] of figures) series.set(name, [...(series.get(name) ?? []), value]);
    }
    ending.abort();
  }

  try {
    const [sent] = await Promise.all([runMixedLoad(rig, ending.signal), watch()]);
    console.log(`${sent} messages were sent, and every subscription has had all of its topic's`);
  } finally {
    ending.abort();
    await region.store.close();
  }
  for (const [name, values] of series) {
    const [middle, last] = [Math.max(...values.slice(0, SAMPLES / 3)), Math.max(...values.slice(SAMPLES / 3))];
    judge(
      `flat ${name}: at most ${middle} in the middle third, and ${last} in the last`,
      last <= (1 + RISE_SHARE_MAX) * middle,
    );
  }
}
