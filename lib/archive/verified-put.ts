import { createHash } from 'node:crypto';
import { ObjectError, type ObjectContent, type ObjectStore } from './store.js';

const READ_BACK_BYTES = 8 << 20;

/** Reads the whole object back: a checksum header proves nothing on a server that ignores it. */
export async function putVerified(store: ObjectStore, key: string, content: ObjectContent): Promise<void> {
  const written = createHash('sha256');
  let sizeBytes = 0;
  async function* measured(): AsyncGenerator<Buffer> {
    for await (const bytes of content) {
      written.update(bytes);
      sizeBytes += bytes.length;
      yield bytes;
    }
  }
  await store.put(key, measured());

  const stored = createHash('sha256');
  for (let at = 0; at < sizeBytes; at += READ_BACK_BYTES) {
    stored.update(await store.read(key, { at, sizeBytes: Math.min(READ_BACK_BYTES, sizeBytes - at) }));
  }
  if (!stored.digest().equals(written.digest())) {
    throw new ObjectError('damaged', key, 'it reads back differently from how it was written');
  }
}
