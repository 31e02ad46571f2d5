import type { ProtoGrpcType } from './generated/link.js';
import { loadProto, typesOf } from './load.js';

export const linkProto = typesOf<ProtoGrpcType>(loadProto('link.proto')).geminga;
