import { randomBytes } from 'node:crypto';
import { archiveRecords } from '../../proto/archive.js';
import { countRemoved, gapsFromRecords, gapsToRecords, type Gap } from '../log/gaps.js';
import { stampName } from '../metadata/stamps.js';
import { unwrap, wrap } from './envelope.js';
import { GAPS_FOLDER } from './keys.js';
import type { ObjectStore } from './store.js';
import { putVerified } from './verified-put.js';

/** What retention has removed, so that the bucket alone tells that from what is lost. The last one listed counts. */
export async function readGapList(store: ObjectStore, lifeFolder: string): Promise<Gap[]> {
  let newest: string | undefined;
  for await (const { key } of store.list(lifeFolder + GAPS_FOLDER)) newest = key;
  if (!newest) return [];
  return gapsFromRecords(archiveRecords.GapList.deserialize(unwrap('gap list', newest, await store.read(newest))).gaps);
}

/** Then removes all but the last one listed, which may be a rival's. */
export async function writeGapList(store: ObjectStore, lifeFolder: string, gaps: readonly Gap[]): Promise<void> {
  const folder = lifeFolder + GAPS_FOLDER;
  const written = `${folder}${stampName(countRemoved(gaps))}-${randomBytes(12).toString('hex')}.gaps`;
  await putVerified(store, written, [
    wrap('gap list', archiveRecords.GapList.serialize({ gaps: gapsToRecords(gaps) })),
  ]);
  let previous: string | undefined;
  for await (const { key } of store.list(folder)) {
    if (previous) await store.remove(previous);
    previous = key;
  }
}
