import type { ProtoGrpcType as CursorTypes } from './generated/cursor.js';
import type { ProtoGrpcType as MetadataTypes } from './generated/metadata.js';
import { loadProto, typesOf } from './load.js';

/** Codecs for everything in log.proto, metadata.proto and cursor.proto. */
export const records = typesOf<CursorTypes & MetadataTypes>(loadProto(['metadata.proto', 'cursor.proto'])).geminga;
