import { attemptOf, headName, SEGMENT_SUFFIX, segmentFolder } from '../../lib/archive/keys.js';
import { findFooter } from '../../lib/archive/segment-reader.js';
import { ObjectError, type ListedObject, type ObjectStore } from '../../lib/archive/store.js';
import type { ManifestEntry } from '../../proto/generated/geminga/ManifestEntry.js';
import type { Catalog, Life } from './catalog.js';

/** A log that a restore cut short uses its offsets again, and what was stored at them before is no spare copy. */
async function holdsOtherEntries(store: ObjectStore, object: ListedObject, recorded: ManifestEntry): Promise<boolean> {
  if (!object.key.endsWith(SEGMENT_SUFFIX)) return false;
  try {
    const { ledgerId, end } = await findFooter(store, object);
    return ledgerId !== recorded.ledgerId || end?.offset !== recorded.end?.offset;
  } catch (error) {
    if (error instanceof ObjectError && (error.code === 'missing' || error.code === 'damaged')) return false;
    throw error;
  }
}

/**
 * If the manifest lists the segment that starts at this offset: checks that its object is there, and removes what no
 * root can come to need, namely other attempts at the segment and the head that it superseded. Otherwise false.
 */
export async function tidySegment(
  store: ObjectStore,
  catalog: Catalog,
  life: Life,
  startOffset: number,
): Promise<boolean> {
  const recorded = await catalog.findSegment(life, { kind: 'offset', value: startOffset });
  if (!recorded) return false;
  const key = life.folder + recorded.name;
  const garbage: string[] = [];
  const foreignAttempts = new Set<string>();
  let storedBytes: number | undefined;
  for await (const object of store.list(life.folder + segmentFolder(startOffset))) {
    if (object.key === key) storedBytes = object.sizeBytes;
    if (attemptOf(object.key) === attemptOf(key)) continue;
    garbage.push(object.key);
    if (await holdsOtherEntries(store, object, recorded)) foreignAttempts.add(attemptOf(object.key));
  }
  if (storedBytes === undefined) throw new ObjectError('missing', key, 'the bucket does not list it');
  const sizeBytes = recorded.blocksBytes + recorded.footerBytes;
  if (storedBytes !== sizeBytes) throw new ObjectError('damaged', key, `it has ${storedBytes} of ${sizeBytes} bytes`);

  const previous = await catalog.segmentBefore(life, startOffset);
  if (previous) garbage.push(life.folder + headName(attemptOf(previous.name)));
  for (const unneeded of garbage) if (!foreignAttempts.has(attemptOf(unneeded))) await store.remove(unneeded);
  return true;
}
