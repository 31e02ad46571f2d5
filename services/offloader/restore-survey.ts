import { attemptOf, headName, keyPart, lifeFolder, regionFolder } from '../../lib/archive/keys.js';
import { decodePage, newestSegments, type Page } from '../../lib/archive/manifest.js';
import { readFooter } from '../../lib/archive/segment-reader.js';
import { ObjectError, type ObjectStore } from '../../lib/archive/store.js';
import { TopicName } from '../../lib/log/names.js';
import { Batch, GuardFailedError } from '../../lib/metadata/batch.js';
import { Restoration } from '../../lib/metadata/restoration.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { MetadataUnavailableError } from '../../lib/metadata/store.js';
import { backoffMs, mapConcurrently, pause } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { ArchivedLife } from '../../proto/generated/geminga/ArchivedLife.js';
import type { Parts } from './parts.js';

type SurveyParts = Pick<Parts, 'region' | 'logger' | 'store' | 'marker' | 'stopping'>;

interface ListedLife {
  readonly folder: string;
  /** Relative to the folder. */
  readonly names: Set<string>;
}

const LIVES_AT_ONCE = 16;
const RETRY_MS_MAX = 10_000;
const OBJECT_IN_LIFE = /^(.*\/\d{16}\/([^/]+)\/)(\d{16}\/[^/]+)$/;

/** A few lives at a time. A listing is sorted, so it has each one's objects together. */
async function* listLives(store: ObjectStore, folder: string, identity: string): AsyncGenerator<ListedLife[]> {
  const lives: ListedLife[] = [];
  for await (const { key } of store.list(folder)) {
    const [, life = '', owner, name = ''] = OBJECT_IN_LIFE.exec(key) ?? [];
    if (owner !== keyPart(identity)) continue;
    if (lives.at(-1)?.folder !== life) {
      if (lives.length === LIVES_AT_ONCE) yield lives.splice(0);
      lives.push({ folder: life, names: new Set() });
    }
    lives.at(-1)?.names.add(name);
  }
  yield lives;
}

/** Undefined if it, or something that it leads to, is missing or damaged. */
async function readHead(store: ObjectStore, folder: string, page: string): Promise<ArchivedLife | undefined> {
  const load = async (name: string): Promise<Page> => decodePage(folder + name, await store.read(folder + name));
  try {
    const segments = await newestSegments(load, page, Infinity);
    const last = segments.at(-1);
    if (!last) return undefined;
    const range = { at: last.blocksBytes, sizeBytes: last.footerBytes };
    const { topic, origin } = await readFooter(store, folder + last.name, range);
    const sizeBytes = segments.reduce((sum, { blocksBytes }) => sum + blocksBytes, 0);
    const root = { end: last.end, lastLedgerId: last.ledgerId, sizeBytes, segmentCount: segments.length, page };
    return { topic, origin, root };
  } catch (error) {
    if (error instanceof ObjectError && (error.code === 'missing' || error.code === 'damaged')) return undefined;
    throw error;
  }
}

/**
 * The head that lists the newest ledger. It need not have been committed: a head is written only after its segment has
 * been verified, and on top of one that was.
 */
async function newestHead(store: ObjectStore, { folder, names }: ListedLife): Promise<ArchivedLife | undefined> {
  let newest: ArchivedLife | undefined;
  for (const name of names) {
    const life = name === headName(attemptOf(name)) ? await readHead(store, folder, name) : undefined;
    if ((life?.root?.lastLedgerId ?? 0) > (newest?.root?.lastLedgerId ?? 0)) newest = life;
  }
  return newest;
}

async function survey({ region, logger, store, marker }: SurveyParts, prefix: string): Promise<void> {
  const restoration = new Restoration(region);
  const state = await restoration.state.get('');
  if (!state || state.value.isBucketRead) return;
  logger.info('the metadata has been restored: reading the bucket');
  await marker.check();
  const batch = new Batch(region.store, state);
  let count = 0;
  for await (const listed of listLives(store, regionFolder(prefix, region.name), region.identity)) {
    const lives = await mapConcurrently(listed, LIVES_AT_ONCE, (one) => newestHead(store, one));
    for (const [index, { folder }] of listed.entries()) {
      const life = lives[index];
      if (life && folder === lifeFolder(prefix, region, TopicName.parse(life.topic), life.origin)) {
        await batch.put(restoration.archivedLives.put(stampName(life.origin), life));
        count++;
      } else {
        const text = `the objects under ${folder} have no sound manifest, and are left as they are`;
        logger.warn(text);
        await batch.put(restoration.notes.put(`objects/${folder}`, { text }));
      }
    }
  }
  await batch.flush();
  // The backup may be from before the first upload.
  if (count > 0) await marker.claim();
  await restoration.update(state, { isBucketRead: true });
  logger.info({ topics: count }, 'the bucket has been read');
}

/** After a restore, records where each topic's archive really ends. Several offloaders may do so at once. */
export async function surveyAfterRestore(parts: SurveyParts, prefix: string): Promise<void> {
  const { region, logger, stopping } = parts;
  if (!region.restoreId) return;
  for (let failures = 0; ; failures++) {
    try {
      await survey(parts, prefix);
      return;
    } catch (error) {
      const isOutage =
        error instanceof MetadataUnavailableError || (error instanceof ObjectError && error.code === 'unavailable');
      if (region.store.closed.aborted || !(isOutage || error instanceof GuardFailedError)) throw error;
      if (isOutage) logger.warn(`the restore is waiting to read the bucket: ${messageOf(error)}`);
      await pause(backoffMs(failures, RETRY_MS_MAX), stopping);
    }
  }
}
