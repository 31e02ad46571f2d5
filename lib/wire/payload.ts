import { crc32c } from '@node-rs/crc32';
import { payloadCodec } from './payload-codec.js';

export { hasChecksum, METADATA_AT, metadataEnd } from './payload-codec.js';
export const { isChecksumRight, withChecksum, encodePayload, decodePayload } = payloadCodec(crc32c);
