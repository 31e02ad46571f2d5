import { mkdir, readdir, rm, stat, statfs } from 'node:fs/promises';
import path from 'node:path';
import { ClassicLevel } from 'classic-level';
import { BulkFile } from '../../lib/runtime/bulk-file.js';
import { messageOf } from '../../lib/runtime/errors.js';
import { makeFolder, syncPath } from '../../lib/runtime/files.js';
import { DamageError, IndexDamageError, type DiskFile, type Drive, type Folder, type Space } from './disk.js';
import { placeJournal } from './journal-place.js';
import { JournalThread } from './journal-thread.js';

type Level = ClassicLevel<Buffer, Buffer>;

function realFile(file: BulkFile, name: string): DiskFile {
  const { handle } = file;
  return {
    size: async () => (await handle.stat()).size,
    async read(position, sizeBytes, into = Buffer.allocUnsafe(sizeBytes)): Promise<Buffer> {
      const bytesRead = await file.read(position, into);
      if (bytesRead < sizeBytes) throw new DamageError(`${name} ends before byte ${position + sizeBytes}`);
      return into;
    },
    write: file.write.bind(file),
    truncate: (sizeBytes) => handle.truncate(sizeBytes),
    sync: () => handle.datasync(),
    close: () => file.close(),
  };
}

function realFolder(folder: string): Folder {
  return {
    list: () => readdir(folder),
    open: async (name) => realFile(await BulkFile.open(path.join(folder, name), 'r+'), name),
    async create(name): Promise<DiskFile> {
      const file = realFile(await BulkFile.open(path.join(folder, name), 'w+'), name);
      await syncPath(folder);
      return file;
    },
    remove: (name) => rm(path.join(folder, name), { force: true }),
  };
}

async function openLevel(folder: string): Promise<Level> {
  const level: Level = new ClassicLevel(folder, {
    keyEncoding: 'buffer',
    valueEncoding: 'buffer',
    compression: false,
    cacheSize: 4 << 20,
    writeBufferSize: 2 << 20,
  });
  try {
    await level.open();
    return level;
  } catch (error) {
    const cause = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
    if (cause.code === 'LEVEL_LOCKED') throw new Error('another bookie is using it', { cause: error });
    // LevelDB has one code for a file that is gone and for one that is out of reach.
    const isOutOfReach = /no space left|quota exceeded|permission denied|too many open|read-only/i.test(cause.message);
    throw new (isOutOfReach ? Error : IndexDamageError)(`${path.basename(folder)} does not open: ${messageOf(cause)}`);
  }
}

/** A data folder holds cookie, lock/, index/, entry-logs/, at times a ballast, and journal/, which may be a link. */
export function realDrive(root: string, journalDir: string | undefined): Drive {
  const [lock, index, journal, entryLogs] = [
    path.join(root, 'lock'),
    path.join(root, 'index'),
    path.join(root, 'journal'),
    path.join(root, 'entry-logs'),
  ];
  return {
    root: realFolder(root),
    journal: realFolder(journal),
    entryLogs: realFolder(entryLogs),

    async lock(): Promise<() => Promise<void>> {
      await makeFolder(root);
      // An empty LevelDB, for its lock: the system lets go of that the moment that the process dies.
      const held = await openLevel(lock).catch(async (error: unknown) => {
        if (!(error instanceof DamageError)) throw error;
        await ClassicLevel.destroy(lock);
        return openLevel(lock);
      });
      try {
        await placeJournal(root, journal, journalDir);
        for (const folder of [index, entryLogs]) await mkdir(folder, { recursive: true });
        await syncPath(root);
      } catch (error) {
        await held.close();
        throw error;
      }
      return () => held.close();
    },

    openIndex: () => openLevel(index),

    async destroyIndex(): Promise<void> {
      await rm(index, { recursive: true, force: true });
      await makeFolder(index);
    },

    startJournal: (bufferBytes) => JournalThread.start(journal, bufferBytes),

    async space(): Promise<Space> {
      const { blocks, bavail, bsize } = await statfs(entryLogs);
      const space = { capacityBytes: blocks * bsize, freeBytes: bavail * bsize };
      if ((await stat(journal)).dev === (await stat(entryLogs)).dev) return space;
      const device = await statfs(journal);
      return { ...space, journalFreeBytes: device.bavail * device.bsize };
    },
  };
}
