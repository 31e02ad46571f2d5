import { existsSync } from 'node:fs';
import { rename } from 'node:fs/promises';
import { DamagedStoreError, EmbeddedStore } from '../../lib/metadata/embedded-store.js';
import { regionRecords } from '../../lib/metadata/region.js';
import { messageOf, SetupError } from '../../lib/runtime/errors.js';
import { syncPath } from '../../lib/runtime/files.js';
import { readCookie } from '../../services/bookie/cookie.js';
import { realDrive } from '../../services/bookie/real-drive.js';
import { bookieFolder, metadataFolder, readRegions, regionFolder } from '../standalone/folder.js';

export function regionsIn(dir: string): string[] {
  const regions = readRegions(dir);
  if (regions.length === 0) throw new SetupError(`${dir} is not a standalone's folder: it has no standalone.json`);
  return regions;
}

export function chooseRegion(dir: string, asked: string | undefined): string {
  const regions = regionsIn(dir);
  const region = asked ?? (regions.length === 1 ? regions[0] : undefined);
  if (region && regions.includes(region) && existsSync(regionFolder(dir, region))) return region;
  throw new SetupError(`--region must name one of the regions in ${dir}: ${regions.join(', ')}`);
}

/** Undefined if the store is damaged. */
function openSound(dir: string, region: string): Promise<EmbeddedStore | undefined> {
  return EmbeddedStore.open(metadataFolder(dir, region)).catch((error: unknown) => {
    if (error instanceof DamagedStoreError) return undefined;
    throw error;
  });
}

/** Puts an empty store in the place of a damaged one, unless `check` throws. */
export async function openOrSetAside(dir: string, region: string, check?: () => Promise<void>): Promise<EmbeddedStore> {
  const sound = await openSound(dir, region);
  if (sound) return sound;
  await check?.();
  const folder = metadataFolder(dir, region);
  const aside = `${folder}.damaged-${new Date().toISOString().replace(/[-:.]/g, '')}`;
  await rename(folder, aside).catch((error: unknown) => {
    throw new SetupError(`cannot set the damaged ${folder} aside: ${messageOf(error)}`);
  });
  await syncPath(regionFolder(dir, region));
  console.log(`The damaged metadata of region ${region} is set aside in ${aside}.`);
  return EmbeddedStore.open(folder);
}

/** That of the region which the bookie belongs to. Undefined if it has no sound cookie. */
export async function identityOfBookie(dir: string, region: string): Promise<string | undefined> {
  const folder = bookieFolder(dir, region);
  const cookie = await readCookie(realDrive(folder, undefined)).catch((error: unknown) => {
    throw new SetupError(`cannot read the cookie in ${folder}: ${messageOf(error)}`);
  });
  return cookie?.regionIdentity;
}

/** Whether the store is damaged, empty, half restored, or not the one that the bookie knows. */
export async function needsRebuild(dir: string, region: string): Promise<boolean> {
  if (!existsSync(regionFolder(dir, region))) return false;
  const store = await openSound(dir, region);
  if (!store) return true;
  const row = await regionRecords(store, region)
    .get('')
    .finally(() => store.close());
  if (!row || row.value.isHalfRestored) return true;
  const identity = await identityOfBookie(dir, region);
  return identity !== undefined && identity !== row.value.identity;
}
