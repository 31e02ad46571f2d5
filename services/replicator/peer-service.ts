import { status, type Metadata, type Server } from '@grpc/grpc-js';
import type { ReplicatorHandlers } from '../../proto/generated/geminga/Replicator.js';
import type { SchemaSharingHandlers } from '../../proto/generated/geminga/SchemaSharing.js';
import { PEER_HEADER, REGION_HEADER, Replicator } from '../../proto/replication.js';
import { schemaProto } from '../../proto/schemas.js';
import { SchemaStore } from '../../lib/metadata/schema-store.js';
import { headerOf, RpcError, unaryHandler } from '../../lib/runtime/grpc.js';
import type { LocalRegion } from './local-region.js';
import { Receiver } from './receiver.js';
import { acceptSchemas } from './schema-sharing.js';
import { acceptSettings } from './settings-sharing.js';

/** What other regions' replicators call. */
export function addPeerService(server: Server, local: LocalRegion, peers: ReadonlySet<string>): void {
  const { name } = local.region;

  /** Catches an address that was mistyped in either region's settings. */
  const refusalOf = (call: { metadata: Metadata }): RpcError | undefined => {
    const [caller, callee] = [headerOf(call, REGION_HEADER), headerOf(call, PEER_HEADER)];
    if (callee !== name) return new RpcError(status.FAILED_PRECONDITION, `this is region ${name}, not ${callee}`);
    if (!peers.has(caller))
      return new RpcError(status.FAILED_PRECONDITION, `${caller} is not among the peers of ${name}`);
    return undefined;
  };

  server.addService(Replicator.service, {
    Replicate: (call) => {
      const refusal = refusalOf(call);
      if (refusal) call.emit('error', refusal);
      else new Receiver(local, headerOf(call, REGION_HEADER), call);
    },
    Attend: (call) => {
      const refusal = refusalOf(call);
      if (refusal) call.emit('error', refusal);
      else call.write({});
    },
    ShareSettings: unaryHandler(async ({ settings }, call) => {
      const refusal = refusalOf(call);
      if (refusal) throw refusal;
      await acceptSettings(local.region, settings);
      return {};
    }),
  } satisfies ReplicatorHandlers);

  const schemas = new SchemaStore(local.region);
  server.addService(schemaProto.SchemaSharing.service, {
    Offer: unaryHandler(async ({ offers }, call) => {
      const refusal = refusalOf(call);
      if (refusal) throw refusal;
      return { versions: await Promise.all(offers.map((offer) => acceptSchemas(schemas, offer))) };
    }),
  } satisfies SchemaSharingHandlers);
}
