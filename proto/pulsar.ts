import type { ProtoGrpcType } from './generated/pulsar.js';
import { loadProto, typesOf } from './load.js';

export const { pulsar } = typesOf<ProtoGrpcType>(loadProto('pulsar.proto', String));
