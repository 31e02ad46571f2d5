import { existsSync } from 'node:fs';
import { copyFile, readFile, readlink, realpath, rename, rm, symlink, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { makeFolder, syncPath } from '../../lib/runtime/files.js';
import { COOKIE } from './cookie.js';
import { JOURNAL_FILES, MARK_FILE } from './journal-format.js';

/** In a journal folder of its own: the path of the data folder that it serves. */
const OWNER = 'data-dir';
const FILES = [COOKIE, MARK_FILE, ...JOURNAL_FILES];

/** Makes `link` lead to the journal. If that is wanted somewhere new, it is copied there first. */
export async function placeJournal(root: string, link: string, wanted: string | undefined): Promise<void> {
  const linked = await readlink(link).catch(() => undefined);
  await makeFolder(wanted ?? path.resolve(root, linked ?? link));
  if (wanted === undefined) return;

  const [source, target] = [existsSync(link) ? await realpath(link) : undefined, await realpath(wanted)];
  const ownerFile = path.join(target, OWNER);
  const owner = existsSync(ownerFile) ? await readFile(ownerFile, 'utf8') : undefined;
  if (source !== target && owner !== root && FILES.some((name) => existsSync(path.join(target, name)))) {
    throw new Error(
      `${wanted} holds the journal of ${owner ?? 'another bookie'}: give each bookie a folder of its own`,
    );
  }
  if (owner !== root) await writeFile(ownerFile, root, { flush: true });
  if (source === target) return;

  for (const name of FILES) {
    if (source === undefined || !existsSync(path.join(source, name))) continue;
    await copyFile(path.join(source, name), path.join(target, name));
    await syncPath(path.join(target, name));
  }
  await syncPath(target);
  // In one step, so that a crash never leaves a part of the old journal to be copied over the new one.
  const old = `${link}.old`;
  await rm(old, { recursive: true, force: true });
  if (source ?? linked) await rename(link, old);
  await symlink(target, link);
  await syncPath(root);
  await rm(old, { recursive: true, force: true });
}
