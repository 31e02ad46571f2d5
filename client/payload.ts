import { createRequire } from 'node:module';
import { payloadCodec } from '../lib/wire/payload-codec.js';

// The package declares types only for its main module, which has the same shape.
const crc32c = createRequire(import.meta.url)('crc-32/crc32c.js') as typeof import('crc-32');

export const { encodePayload, decodePayload } = payloadCodec((bytes) => crc32c.buf(bytes) >>> 0);
