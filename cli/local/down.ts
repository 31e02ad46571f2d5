import { existsSync, realpathSync } from 'node:fs';
import { SetupError } from '../../lib/runtime/errors.js';
import { clusterFile, processesOf, readCluster, withClusterLock } from './cluster-file.js';
import { stopProcesses } from './processes.js';

/** Resolves to how many processes were running. */
export async function down(folder: string): Promise<number> {
  if (!existsSync(clusterFile(folder)))
    throw new SetupError(`${folder} holds no local cluster: it has no cluster.json`);
  const dir = realpathSync(folder);
  return withClusterLock(dir, () => stopProcesses(processesOf(dir, readCluster(dir))));
}
