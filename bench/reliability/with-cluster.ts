import { rm } from 'node:fs/promises';
import { LocalCluster, type LocalClusterOptions } from '../../test/support/local-cluster.js';

export const REGION = 'east';

/** One region, whose data is removed before the next figure is measured. */
export async function withCluster<Result>(
  options: LocalClusterOptions,
  work: (cluster: LocalCluster) => Promise<Result>,
): Promise<Result> {
  const cluster = await LocalCluster.up({ regions: [REGION], ...options });
  try {
    return await work(cluster);
  } finally {
    await cluster.down();
    await rm(cluster.dir, { recursive: true });
  }
}
