import type { Logger } from 'pino';
import type { SettingRecord } from '../../proto/generated/geminga/SettingRecord.js';
import type { Mirror } from '../../lib/metadata/mirror.js';
import type { Region } from '../../lib/metadata/region.js';
import { replicationPeers, settingName } from '../../lib/metadata/settings.js';
import type { ShardMap } from '../../lib/metadata/shard-map.js';

/** The replicator's view of its own region. */
export interface LocalRegion {
  readonly region: Region;
  readonly shardMap: ShardMap;
  readonly settings: Mirror<SettingRecord>;
  readonly logger: Logger;
  /** Aborts when the replicator stops. */
  readonly signal: AbortSignal;
}

export function isReplicatedWith({ region, settings }: LocalRegion, namespace: string, peer: string): boolean {
  return replicationPeers(region.name, settings.get(settingName('namespaces', namespace))?.value).includes(peer);
}

/** The namespace of a topic's path. */
export function namespaceOf(path: string): string {
  return path.slice(0, path.lastIndexOf('/'));
}
