import type { ReplicatorLinks } from '../../proto/generated/geminga/ReplicatorLinks.js';
import { linkProto } from '../../proto/link.js';
import { regionPrefix, type Region } from './region.js';
import { Table } from './table.js';

/** By the id of a running replicator. */
export function linkStates({ store, name }: Region): Table<ReplicatorLinks> {
  return new Table<ReplicatorLinks>(store, `${regionPrefix(name)}nodes/links/`, linkProto.ReplicatorLinks, true);
}
