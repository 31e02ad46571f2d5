import { existsSync, realpathSync } from 'node:fs';
import { SetupError } from '../../lib/runtime/errors.js';
import { clusterFile, processesOf, readCluster, withClusterLock } from './cluster-file.js';
import { stopProcesses } from './processes.js';

/** Resolves to how many processes were running. */
export async function down(folder: string): Promise<number> {
  const dir = realpathSync(folder);
  return withClusterLock(dir, () => {
    if (!existsSync(clusterFile(dir))) throw new SetupError(`${dir} holds no local cluster: it has no cluster.json`);
    return stopProcesses(processesOf(dir, readCluster(dir)));
  });
}
