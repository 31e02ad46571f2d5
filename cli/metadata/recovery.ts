import { z } from 'zod';
import { checkBackup, rebuild, restore } from '../../lib/metadata/restore.js';
import { SetupError } from '../../lib/runtime/errors.js';
import type { MetadataSettings } from '../settings/schemas.js';
import { chooseRegion, identityOfBookie, needsRebuild, openOrSetAside, regionsIn } from './standalone-store.js';
import { withStore } from './with-store.js';

const IDENTITY_HINT = 'a bookie that refuses to start prints it, after "it belongs to region"';
const STATUS_ADVICE = '"geminga metadata status" says what they wait for, and what could not be brought back.';
const STANDALONE_ADVICE =
  'The standalone catches up with its bookie and its bucket when you start it.\n' +
  'Its log then says what could not be brought back, as does "geminga metadata status" once it has stopped.';
const RESTORE_ADVICE =
  'Start every bookie and an offloader, then the brokers: they bring back what was written since the backup.\n' +
  STATUS_ADVICE;
const REBUILD_ADVICE =
  'Start every bookie, and an offloader on the same bucket and prefix as before.\n' +
  'Every bookie must run before the first broker: nothing says which there were, so a late one is left out.\n' +
  `Then start the brokers. ${STATUS_ADVICE}`;

export async function restoreFrom(settings: MetadataSettings, file: string, force: boolean): Promise<void> {
  await withStore(
    settings,
    async (store, name) => {
      const { keyCount, takenAtMs } = await restore(store, name, file, { force });
      const takenAt = new Date(takenAtMs).toISOString();
      console.log(`Restored ${keyCount} keys of region ${name}, from the backup of ${takenAt}.`);
    },
    (dir, name) => openOrSetAside(dir, name, () => checkBackup(name, file)),
  );
  console.log(settings.dir ? STANDALONE_ADVICE : RESTORE_ADVICE);
}

function rebuildRegion(settings: MetadataSettings, identity: string, force: boolean): Promise<void> {
  return withStore(
    settings,
    async (store, name) => {
      await rebuild(store, name, identity, { force, isStandalone: Boolean(settings.dir) });
      console.log(`Region ${name} (${identity}) is ready to be rebuilt, with default settings.`);
    },
    openOrSetAside,
  );
}

async function regionsInNeed(dir: string): Promise<string[]> {
  const regions: string[] = [];
  for (const region of regionsIn(dir)) if (await needsRebuild(dir, region)) regions.push(region);
  if (regions.length > 0) return regions;
  throw new SetupError(`the metadata in ${dir} is sound: to rebuild a region all the same, give --region and --force`);
}

async function identityOf(dir: string, region: string, given: string | undefined): Promise<string> {
  const identity = (await identityOfBookie(dir, region)) ?? given;
  if (!identity) throw new SetupError(`the bookie of region ${region} has no sound cookie: give the region's identity`);
  if (given && given !== identity) throw new SetupError(`the bookie of ${region} belongs to ${identity}, not ${given}`);
  return identity;
}

export async function rebuildAs(settings: MetadataSettings, text: string | undefined, force: boolean): Promise<void> {
  if (text !== undefined && !z.uuid().safeParse(text).success) {
    throw new SetupError(`${JSON.stringify(text)} is not a region's identity: ${IDENTITY_HINT}`);
  }
  const given = text?.toLowerCase();
  const { dir } = settings;
  if (dir) {
    const regions = (settings.region ?? given) ? [chooseRegion(dir, settings.region)] : await regionsInNeed(dir);
    for (const region of regions)
      await rebuildRegion({ ...settings, region }, await identityOf(dir, region, given), force);
  } else {
    if (!given) throw new SetupError(`the region's identity is required: ${IDENTITY_HINT}`);
    await rebuildRegion(settings, given, force);
  }
  console.log(dir ? STANDALONE_ADVICE : REBUILD_ADVICE);
}
