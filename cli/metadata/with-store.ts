import { existsSync } from 'node:fs';
import { pino } from 'pino';
import { EmbeddedStore } from '../../lib/metadata/embedded-store.js';
import type { DumpableStore } from '../../lib/metadata/store.js';
import { SetupError } from '../../lib/runtime/errors.js';
import { connectToEtcd } from '../service/run-service.js';
import type { MetadataSettings } from '../settings/schemas.js';
import { metadataFolder, readRegions, regionFolder } from '../standalone/folder.js';

async function openStandalone(dir: string, asked: string | undefined): Promise<[DumpableStore, string]> {
  const regions = readRegions(dir);
  if (regions.length === 0) throw new SetupError(`${dir} is not a standalone's folder: it has no standalone.json`);
  const region = asked ?? (regions.length === 1 ? regions[0] : undefined);
  if (!region || !regions.includes(region) || !existsSync(regionFolder(dir, region))) {
    throw new SetupError(`--region must name one of the regions in ${dir}: ${regions.join(', ')}`);
  }
  return [await EmbeddedStore.open(metadataFolder(dir, region)), region];
}

async function openEtcd(settings: MetadataSettings): Promise<[DumpableStore, string]> {
  if (!settings.region) throw new SetupError('--region is required, or GEMINGA_REGION');
  return [await connectToEtcd(settings, pino({ enabled: false })), settings.region];
}

export async function withStore(
  settings: MetadataSettings,
  work: (store: DumpableStore, region: string) => Promise<void>,
): Promise<void> {
  const [store, region] = await (settings.dir ? openStandalone(settings.dir, settings.region) : openEtcd(settings));
  try {
    await work(store, region);
  } finally {
    await store.close();
  }
}
