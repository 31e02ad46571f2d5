import { crc32c } from '@node-rs/crc32';
import { borrowBuffer, returnBuffer } from '../runtime/spare-buffers.js';
import { ObjectError, type ObjectContent, type ObjectStore, type PutOptions } from './store.js';

const READ_BACK_BYTES = 4 << 20;

/** Reads the whole object back: a checksum header proves nothing on a server that ignores it. */
export async function putVerified(
  store: ObjectStore,
  key: string,
  content: ObjectContent,
  options?: PutOptions,
): Promise<void> {
  let written = 0;
  let sizeBytes = 0;
  async function* measured(): AsyncGenerator<Buffer> {
    for await (const bytes of content) {
      written = crc32c(bytes, written);
      sizeBytes += bytes.length;
      yield bytes;
    }
  }
  await store.put(key, measured(), options);

  let stored = 0;
  const room = borrowBuffer(Math.min(READ_BACK_BYTES, sizeBytes));
  for (let at = 0; at < sizeBytes; at += room.length) {
    const into = room.subarray(0, sizeBytes - at);
    stored = crc32c(await store.read(key, { at, sizeBytes: into.length, into }), stored);
  }
  returnBuffer(room);
  if (stored !== written) {
    throw new ObjectError('damaged', key, 'it reads back differently from how it was written');
  }
}
