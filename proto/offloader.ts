import type { ProtoGrpcType } from './generated/offloader.js';
import { loadProto, typesOf } from './load.js';

export const { Offloader } = typesOf<ProtoGrpcType>(loadProto('offloader.proto')).geminga;
