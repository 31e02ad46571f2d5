import type { ProtoGrpcType } from './generated/replication.js';
import { loadProto, typesOf } from './load.js';

export const { BrokerReplication, Replicator } = typesOf<ProtoGrpcType>(loadProto('replication.proto')).geminga;

export const REGION_HEADER = 'geminga-region';
export const PEER_HEADER = 'geminga-peer';
/** Set by a replicator that takes a feed even if another has it, which is then ended with ABORTED. */
export const CLAIM_HEADER = 'geminga-claim';
