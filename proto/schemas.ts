import type { ProtoGrpcType } from './generated/schemas.js';
import { loadProto, typesOf } from './load.js';

export const schemaProto = typesOf<ProtoGrpcType>(loadProto('schemas.proto')).geminga;
