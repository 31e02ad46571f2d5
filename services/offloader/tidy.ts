import { attemptOf, headName, segmentFolder } from '../../lib/archive/keys.js';
import { ObjectError, type ObjectStore } from '../../lib/archive/store.js';
import type { Catalog, Life } from './catalog.js';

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
  let storedBytes: number | undefined;
  for await (const object of store.list(life.folder + segmentFolder(startOffset))) {
    if (object.key === key) storedBytes = object.sizeBytes;
    if (attemptOf(object.key) !== attemptOf(key)) garbage.push(object.key);
  }
  if (storedBytes === undefined) throw new ObjectError('missing', key, 'the bucket does not list it');
  const sizeBytes = recorded.blocksBytes + recorded.footerBytes;
  if (storedBytes !== sizeBytes) throw new ObjectError('damaged', key, `it has ${storedBytes} of ${sizeBytes} bytes`);

  const previous = await catalog.findSegment(life, { kind: 'offset', value: startOffset - 1 });
  if (previous && previous.startOffset < startOffset) garbage.push(life.folder + headName(attemptOf(previous.name)));
  for (const unneeded of garbage) await store.remove(unneeded);
  return true;
}
