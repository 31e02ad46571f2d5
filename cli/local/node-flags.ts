import type { Role } from '../../lib/metadata/region.js';

/** What Node itself is started with, for each service of a local cluster. */
export const NODE_FLAGS: Record<Role, readonly string[]> = {
  broker: [],
  bookie: [],
  replicator: [],
  offloader: [],
};
