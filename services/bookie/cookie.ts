import { isDeepStrictEqual } from 'node:util';
import { crc32c } from '@node-rs/crc32';
import { z } from 'zod';
import { folderOf, lifeOf } from '../../lib/metadata/roster.js';
import { readWhole, withFile, type Drive, type Folder } from './disk.js';

/*
 * The cookie is two lines of UTF-8. The first is JSON, with "formatVersion" and the fields below.
 * The second is the CRC32C of the first, without its newline, in decimal. The version covers the folder's layout too.
 * The journal's folder has a copy. The two are written one after the other, so that one is always whole.
 */
const FORMAT_VERSION = 1;
export const COOKIE = 'cookie';

const cookieSchema = z.object({
  bookieId: z.string(),
  region: z.string(),
  regionIdentity: z.string(),
  /** The restore of the metadata for which the ledgers were last marked as kept; null if they have yet to be. */
  restoreId: z.string().nullable().default(''),
  /** The highest of those, so that a rebuilt index can mark them again. */
  keptThrough: z.number().default(0),
});
const versionSchema = z.object({ formatVersion: z.number() });

export type Cookie = z.infer<typeof cookieSchema>;

async function readCopy(folder: Folder): Promise<Cookie | undefined> {
  const [json = '', checksum] = (await readWhole(folder, COOKIE))?.toString().split('\n') ?? [];
  if (json === '' || checksum !== String(crc32c(json))) return undefined;
  const fields: unknown = JSON.parse(json);
  const { formatVersion } = versionSchema.parse(fields);
  if (formatVersion !== FORMAT_VERSION) throw new Error(`it has format ${formatVersion}: upgrade Geminga`);
  return cookieSchema.parse(fields);
}

/** Undefined if neither copy is whole. */
export async function readCookie(drive: Drive): Promise<Cookie | undefined> {
  const [main, copy] = [await readCopy(drive.root), await readCopy(drive.journal)];
  if (!main || !copy) return main ?? copy;
  if (folderOf(main.bookieId) !== folderOf(copy.bookieId)) {
    throw new Error(`it belongs to bookie ${main.bookieId}, but its journal belongs to bookie ${copy.bookieId}`);
  }
  return lifeOf(main.bookieId) >= lifeOf(copy.bookieId) ? main : copy;
}

/** Rewrites the copies that differ. Mend a damaged one with the old cookie before writing a new one. */
export async function writeCookie(drive: Drive, cookie: Cookie): Promise<void> {
  const json = JSON.stringify({ formatVersion: FORMAT_VERSION, ...cookie });
  for (const folder of [drive.root, drive.journal]) {
    if (isDeepStrictEqual(await readCopy(folder), cookie)) continue;
    await withFile(folder.create(COOKIE), async (file) => {
      await file.write(0, [Buffer.from(`${json}\n${crc32c(json)}\n`)]);
      await file.sync();
    });
  }
}
