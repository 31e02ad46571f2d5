import { setMaxListeners } from 'node:events';
import { Mirror } from '../../../lib/metadata/mirror.js';
import { createDefaultSettings, writeSetting } from '../../../lib/metadata/settings.js';
import { ShardMap } from '../../../lib/metadata/shard-map.js';
import type { ServiceContext } from '../../../lib/runtime/service.js';
import type { LocalRegion } from '../../../services/replicator/local-region.js';
import { Node } from '../nodes/node.js';
import { NAMESPACE, type Globe } from './globe.js';
import { receive } from './receiving.js';
import type { GeoRegion } from './region.js';
import { Sender } from './sending.js';
import type { ReplyingEnd } from './link.js';

export interface Replicator {
  receive(peer: string, call: ReplyingEnd): void;
  stop(): Promise<void>;
}

/** Stands in for services/replicator, but for its real waker. It is handed the settings that the real one would share. */
export class ReplicatorNode extends Node<Replicator> {
  constructor(
    private readonly home: GeoRegion,
    private readonly globe: Globe,
  ) {
    super(home, `${home.name}-replicator`);
  }

  protected async startService({ region, logger }: ServiceContext): Promise<Replicator> {
    const { globe, home } = this;
    const { signal } = new AbortController();
    setMaxListeners(0, signal);
    const peers = globe.peersOf(home.name);
    await createDefaultSettings(region, peers);
    await writeSetting(region, 'namespaces', NAMESPACE, (current) => (current ? {} : globe.settings));
    const [shardMap, settings] = await Promise.all([
      ShardMap.open(region, signal),
      Mirror.open(region.settings, signal),
    ]);
    const local: LocalRegion = { region, shardMap, settings, logger, signal };
    for (const peer of peers) new Sender(globe, home, local, peer).start();
    return {
      receive: receive.bind(undefined, home, shardMap),
      stop: () => Promise.resolve(),
    };
  }
}
