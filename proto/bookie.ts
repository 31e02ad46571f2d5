import type { ProtoGrpcType } from './generated/bookie.js';
import { loadProto, typesOf } from './load.js';

export const { Bookie } = typesOf<ProtoGrpcType>(loadProto('bookie.proto')).geminga;

export const BOOKIE_HEADER = 'geminga-bookie';
