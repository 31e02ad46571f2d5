import { randomUUID } from 'node:crypto';
import type { Region } from '../../lib/metadata/region.js';
import { bookieIdOf, folderOf, lifeOf } from '../../lib/metadata/roster.js';
import { messageOf } from '../../lib/runtime/errors.js';
import { readCookie, writeCookie, type Cookie } from './cookie.js';
import { DamageError, isDamage, isIndexDamage, type Drive } from './disk.js';
import { listLogs } from './entry-logs.js';
import { salvage } from './salvage.js';
import { Storage, type StorageOptions } from './storage.js';

type FolderOptions = Omit<StorageOptions, 'folderId'>;

interface Life {
  readonly cookie: Cookie;
  readonly storage: Storage;
}

export interface OpenFolder {
  readonly bookieId: string;
  readonly storage: Storage;
}

/**
 * Opens a locked folder. An empty one becomes a new bookie. One that may have lost something without a trace starts its
 * next life, so that no bookie ever speaks for data that it cannot vouch for.
 */
export async function openDataFolder(region: Region, options: FolderOptions, indexDamage?: Error): Promise<OpenFolder> {
  const { cookie, storage } = await openLife(region, options, indexDamage);
  try {
    if (cookie.restoreId !== region.restoreId) await keepAll(storage, options.drive, cookie, region.restoreId);
    return { bookieId: cookie.bookieId, storage };
  } catch (error) {
    await storage.close();
    throw error;
  }
}

/** The metadata may be older than any of the ledgers, or another region's. */
async function keepAll(storage: Storage, drive: Drive, cookie: Cookie, restoreId: string): Promise<void> {
  let keptThrough = 0;
  for (const ledger of storage.ledgers.byId.values()) {
    ledger.isKept = true;
    storage.touch(ledger);
    keptThrough = Math.max(keptThrough, ledger.id);
  }
  storage.ledgers.storeRevision = 0;
  await storage.ledgers.noteReport(storage.index, 0);
  await storage.checkpoint();
  await writeCookie(drive, { ...cookie, restoreId, keptThrough });
}

async function openLife(region: Region, options: FolderOptions, indexDamage: Error | undefined): Promise<Life> {
  const { drive, logger } = options;
  const cookie = await readCookie(drive);
  if (!cookie) return adopt(region, options);
  if (cookie.regionIdentity !== region.identity) {
    throw new Error(
      `it belongs to region ${cookie.region} (${cookie.regionIdentity}), ` +
        `but this metadata store holds region ${region.name} (${region.identity}); nothing was deleted. ` +
        'Check --etcd and --region; if the metadata is lost, see "geminga metadata restore" and "geminga metadata rebuild"',
    );
  }
  await writeCookie(drive, cookie);

  const folderId = folderOf(cookie.bookieId);
  const storageOptions = { ...options, folderId };
  const known = (await region.bookies.get(folderId))?.value;
  const [life, knownLife] = [lifeOf(cookie.bookieId), lifeOf(known?.id ?? '')];
  try {
    if (indexDamage) throw indexDamage;
    if (life < knownLife) throw new DamageError('the folder is an older copy of itself');
    const storage = await Storage.open(storageOptions, life === knownLife ? (known?.generation ?? 0) : 0);
    return { cookie, storage };
  } catch (damage) {
    if (!isDamage(damage)) throw damage;
    const bookieId = bookieIdOf(folderId, Math.max(life, knownLife) + 1);
    logger.error(
      { bookieId, formerId: cookie.bookieId },
      `${messageOf(damage)}: the bookie goes on under a new id, and its ledgers are in limbo until they are repaired`,
    );
    await writeCookie(drive, { ...cookie, bookieId });
    if (isIndexDamage(damage)) await drive.destroyIndex();
    await salvage(storageOptions, cookie.keptThrough);
    return { cookie: { ...cookie, bookieId }, storage: await Storage.open(storageOptions) };
  }
}

async function adopt(region: Region, options: FolderOptions): Promise<Life> {
  const { drive, logger } = options;
  const isStray = await holdsData(drive);
  if (isStray && !(await region.bookies.first(''))) {
    throw new Error(
      `its cookie is missing or damaged, and region ${region.name} has had no bookie; nothing was deleted`,
    );
  }
  const bookieId = randomUUID();
  if (isStray) logger.error({ bookieId }, 'both cookies are missing or damaged: the data goes to a new bookie');
  await drive.destroyIndex();
  const restoreId = isStray ? null : region.restoreId;
  const cookie = { bookieId, region: region.name, regionIdentity: region.identity, restoreId, keptThrough: 0 };
  await writeCookie(drive, cookie);
  const storageOptions = { ...options, folderId: bookieId };
  await salvage(storageOptions, 0);
  return { cookie, storage: await Storage.open(storageOptions) };
}

async function holdsData(drive: Drive): Promise<boolean> {
  return (await listLogs(drive.entryLogs)).length > 0 || (await drive.journal.list()).includes('0');
}
