import { crc32c } from '@node-rs/crc32';
import { z } from 'zod';
import { DamageError } from './disk.js';

/*
 * The cookie is two lines of UTF-8. The first is JSON: {"formatVersion":1,"bookieId":…,"region":…,"regionIdentity":…}.
 * The second is the CRC32C of the first, without its newline, in decimal. The version covers the folder's layout too.
 */
const FORMAT_VERSION = 1;

const cookieSchema = z.object({ bookieId: z.string(), region: z.string(), regionIdentity: z.string() });
const versionSchema = z.object({ formatVersion: z.number() });

export type Cookie = z.infer<typeof cookieSchema>;

export function encodeCookie(cookie: Cookie): string {
  const json = JSON.stringify({ formatVersion: FORMAT_VERSION, ...cookie });
  return `${json}\n${crc32c(json)}\n`;
}

export function decodeCookie(text: string): Cookie {
  const [json = '', checksum] = text.split('\n');
  if (checksum !== String(crc32c(json))) throw new DamageError('the cookie is damaged');
  const fields: unknown = JSON.parse(json);
  const { formatVersion } = versionSchema.parse(fields);
  if (formatVersion !== FORMAT_VERSION) throw new DamageError(`it has format ${formatVersion}: upgrade Geminga`);
  return cookieSchema.parse(fields);
}
