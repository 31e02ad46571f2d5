import type { RunningReplicator } from '../../services/replicator/replicator.js';
import type { Admin } from './admin.js';
import { eventually } from './eventually.js';

interface Side {
  readonly admin: Admin;
  readonly replicator: RunningReplicator;
}

/** Makes the regions named east and west peers, with `acme/geo` replicated between them. */
export async function peer(east: Side, west: Side): Promise<void> {
  await east.replicator.addPeer('west', west.replicator.address);
  await west.replicator.addPeer('east', east.replicator.address);
  await east.admin.write('PUT', 'tenants/acme', { allowedClusters: ['east', 'west'] });
  await east.admin.write('PUT', 'namespaces/acme/geo', { replication_clusters: ['east', 'west'] });
  await eventually(() => west.admin.get('namespaces/acme/geo'));
}
