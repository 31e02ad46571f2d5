import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { appendFile, mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { ClassicLevel } from 'classic-level';
import type { Region } from '../../lib/metadata/region.js';
import { messageOf } from '../../lib/runtime/errors.js';
import { syncPath } from '../../lib/runtime/files.js';
import { decodeCookie, encodeCookie } from './cookie.js';
import { DamageError, realFolder, type Disk } from './disk.js';
import { JOURNAL_FILES } from './journal-format.js';
import { JournalThread } from './journal-thread.js';
import { Storage } from './storage.js';

/*
 * A data folder holds cookie, index/, journal/ and entry-logs/. While it is first set up it has cookie.new, which is
 * made before the rest and renamed after it. So a set-up that was cut short is told from a folder that lost its cookie.
 */
const COOKIE = 'cookie';
const NEW_COOKIE = 'cookie.new';
const INDEX = 'index';
const JOURNAL = 'journal';
const ENTRY_LOGS = 'entry-logs';

type Index = ClassicLevel<Buffer, Buffer>;

export interface DataFolder {
  readonly bookieId: string;
  readonly disk: Disk;
  close(): Promise<void>;
}

/** Locks the folder. An empty one becomes a new bookie, which can never speak for the data of an earlier one. */
export async function openDataFolder(root: string, region: Region, writeCacheBytes: number): Promise<DataFolder> {
  if (!existsSync(path.join(root, COOKIE))) await setUp(root, region);
  const cookie = decodeCookie(await readFile(path.join(root, COOKIE), 'utf8'));
  if (cookie.regionIdentity !== region.identity) {
    throw new Error(
      `it belongs to region ${cookie.region} (${cookie.regionIdentity}), ` +
        `but this metadata store holds region ${region.name} (${region.identity})`,
    );
  }
  const journals = [path.join(JOURNAL, JOURNAL_FILES[0]), path.join(JOURNAL, JOURNAL_FILES[1])] as const;
  const missing = [INDEX, JOURNAL, ...journals, ENTRY_LOGS].find((part) => !existsSync(path.join(root, part)));
  if (missing) throw new DamageError(`${missing} is missing`);

  const index = await openIndex(root, false);
  try {
    // Left by a rival that lost the race to set the folder up.
    await rm(path.join(root, NEW_COOKIE), { force: true });
    const paths = [path.join(root, journals[0]), path.join(root, journals[1])] as const;
    const journalDevice = await JournalThread.start(paths, writeCacheBytes / 2);
    const journal = realFolder(path.join(root, JOURNAL));
    return {
      bookieId: cookie.bookieId,
      disk: { index, journal, journalDevice, entryLogs: realFolder(path.join(root, ENTRY_LOGS)) },
      async close(): Promise<void> {
        await journalDevice.stop();
        await index.close();
      },
    };
  } catch (error) {
    await index.close();
    throw error;
  }
}

async function setUp(root: string, region: Region): Promise<void> {
  const newCookie = path.join(root, NEW_COOKIE);
  if (!existsSync(newCookie) && [INDEX, JOURNAL, ENTRY_LOGS].some((part) => existsSync(path.join(root, part)))) {
    throw new DamageError(`${COOKIE} is missing`);
  }
  const firstMade = (await mkdir(root, { recursive: true })) ?? root;
  await appendFile(newCookie, '');
  await syncPath(root);
  for (let made = root; made.length >= firstMade.length && made !== path.dirname(made); made = path.dirname(made)) {
    await syncPath(path.dirname(made));
  }
  const index = await openIndex(root, true);
  try {
    if (existsSync(path.join(root, COOKIE))) return;
    const bookieId = randomUUID();
    for (const part of [JOURNAL, ENTRY_LOGS]) await mkdir(path.join(root, part), { recursive: true });
    await Storage.create(bookieId, { index, journal: realFolder(path.join(root, JOURNAL)) });
    await writeFile(newCookie, encodeCookie({ bookieId, region: region.name, regionIdentity: region.identity }));
    for (const written of [newCookie, path.join(root, INDEX), root]) await syncPath(written);
    await rename(newCookie, path.join(root, COOKIE));
    await syncPath(root);
  } finally {
    await index.close();
  }
}

async function openIndex(root: string, createIfMissing: boolean): Promise<Index> {
  const index: Index = new ClassicLevel(path.join(root, INDEX), {
    createIfMissing,
    keyEncoding: 'buffer',
    valueEncoding: 'buffer',
    compression: false,
    cacheSize: 4 << 20,
    writeBufferSize: 2 << 20,
  });
  try {
    await index.open();
    return index;
  } catch (error) {
    const cause = (error as Error).cause as NodeJS.ErrnoException | undefined;
    if (cause?.code === 'LEVEL_LOCKED') throw new Error('another bookie is using it', { cause: error });
    throw new Error(`the index does not open: ${messageOf(cause ?? error)}`, { cause: error });
  }
}
