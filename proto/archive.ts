import type { ProtoGrpcType } from './generated/archive.js';
import { loadProto, typesOf } from './load.js';

export const archiveRecords = typesOf<ProtoGrpcType>(loadProto('archive.proto')).geminga;
