import { randomBytes } from 'node:crypto';
import { readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { Client } from '../../client/index.js';
import { mapConcurrently } from '../../lib/runtime/async.js';
import { REGION, withCluster } from './with-cluster.js';

const TOPICS = 64;
const MESSAGE_BYTES = 16 << 10;
const SENDS_AT_ONCE = 16;
/** Sent just before each kill, so that the start has a journal to replay. */
const TOP_UP_BYTES = 48e6;

function bytesIn(folder: string): number {
  const names = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  return names.reduce(
    (sum, name) => sum + (statSync(path.join(folder, name), { throwIfNoEntry: false })?.size ?? 0),
    0,
  );
}

/** From the start of the process until it logs that it is ready. The page cache is as the kill left it. */
export function measureBookieRestart(run: {
  gigabytes: number;
  rounds: number;
}): Promise<{ heldBytes: number; timesMs: number[] }> {
  return withCluster({ bookies: 1 }, async (cluster) => {
    // It would only put a second copy on this disk.
    await cluster.kill(REGION, 'offloader-1');
    const client = new Client({ serviceUrl: cluster.region(REGION).serviceUrl });
    const names = Array.from({ length: TOPICS }, (_, index) => `topic-${index}`);
    const producers = await mapConcurrently(names, 8, (topic) => client.createProducer({ topic }));
    const data = randomBytes(MESSAGE_BYTES);
    const fill = (bytes: number): Promise<unknown> =>
      mapConcurrently(producers, TOPICS, async (producer) => {
        for (let sent = 0; sent < bytes / TOPICS; sent += SENDS_AT_ONCE * MESSAGE_BYTES) {
          await Promise.all(Array.from({ length: SENDS_AT_ONCE }, () => producer.send({ data })));
        }
      });
    const timesMs: number[] = [];
    try {
      await fill(run.gigabytes * 1e9);
      const heldBytes = bytesIn(cluster.process(REGION, 'bookie-1').dataDir);
      for (let round = 0; round < run.rounds; round++) {
        await fill(TOP_UP_BYTES);
        await cluster.kill(REGION, 'bookie-1');
        const startMs = performance.now();
        await cluster.restartAndWait(REGION, 'bookie-1');
        timesMs.push(performance.now() - startMs);
      }
      return { heldBytes, timesMs };
    } finally {
      await client.close();
    }
  });
}
