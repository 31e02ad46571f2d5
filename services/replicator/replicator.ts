import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { Mirror } from '../../lib/metadata/mirror.js';
import { createDefaultSettings, writeSetting } from '../../lib/metadata/settings.js';
import { ShardMap } from '../../lib/metadata/shard-map.js';
import { regionTag } from '../../lib/metadata/stamps.js';
import { SetupError } from '../../lib/runtime/errors.js';
import { serveGrpc } from '../../lib/runtime/grpc.js';
import type { RunningService, ServiceContext } from '../../lib/runtime/service.js';
import type { ReplicatorConfig } from './config.js';
import type { LocalRegion } from './local-region.js';
import { addPeerService } from './peer-service.js';
import { sendToPeer } from './sender.js';

export interface RunningReplicator extends RunningService {
  /** For a peer whose address was not known at the start. */
  addPeer(name: string, address: string): Promise<void>;
}

export async function startReplicator(
  config: ReplicatorConfig,
  { region, logger }: ServiceContext,
): Promise<RunningReplicator> {
  const stopping = new AbortController();
  const { signal } = stopping;
  setMaxListeners(0, signal);
  const [shardMap, settings] = await Promise.all([ShardMap.open(region, signal), Mirror.open(region.settings, signal)]);
  const local: LocalRegion = { region, shardMap, settings, logger, signal };
  const peers = new Set<string>();

  const addPeer = async (name: string, address: string): Promise<void> => {
    const namesake = [region.name, ...peers].find((other) => regionTag(other) === regionTag(name));
    if (namesake === name) throw new SetupError(`peer ${name} is this region, or is named twice`);
    if (namesake) throw new SetupError(`message ids cannot tell regions ${name} and ${namesake} apart: rename one`);
    peers.add(name);
    await writeSetting(region, 'clusters', name, () => ({ replicatorAddress: address }));
    await createDefaultSettings(region, [...peers]);
    await sendToPeer({ ...local, logger: logger.child({ peer: name }) }, name, address);
  };

  try {
    const grpc = await serveGrpc(config, config.port, (server) => {
      addPeerService(server, local, peers);
    });
    signal.addEventListener('abort', grpc.close.bind(grpc));
    for (const peer of config.peers) await addPeer(peer.slice(0, peer.indexOf('=')), peer.slice(peer.indexOf('=') + 1));
    const unregister = await region.register('replicator', randomUUID(), { address: grpc.address, zone: config.zone });
    const stop = async (): Promise<void> => {
      stopping.abort();
      await unregister();
    };
    return { address: grpc.address, addPeer, stop };
  } catch (error) {
    stopping.abort();
    throw error;
  }
}
