import type { ProtoGrpcType } from './generated/compaction.js';
import { loadProto, typesOf } from './load.js';

export const compactionRecords = typesOf<ProtoGrpcType>(loadProto('compaction.proto')).geminga;
