import { DamageError, type DiskFile, type Folder, type JournalDevice } from '../../../services/bookie/disk.js';
import { JOURNAL_FILES } from '../../../services/bookie/journal-format.js';
import type { Directory, Disk } from './disk.js';
import { File } from './file.js';
import type { Process } from './kernel.js';

function fileIn({ files }: Directory, name: string): File {
  const file = files.get(name);
  if (!file) throw Object.assign(new Error(`ENOENT: no such file or directory, open '${name}'`), { code: 'ENOENT' });
  return file;
}

function handleOn(disk: Disk, process: Process, file: File, name: string): DiskFile {
  return {
    size: () => Promise.resolve(file.bytes.length),
    read: (position, sizeBytes) =>
      disk.later(process, () => {
        const end = position + sizeBytes;
        if (end > file.bytes.length) throw new DamageError(`${name} ends before byte ${end}`);
        return Buffer.from(file.bytes.subarray(position, end));
      }),
    write: (position, parts) =>
      disk.change(process, () => {
        file.write(position, Buffer.concat(parts));
      }),
    truncate: (sizeBytes) =>
      disk.change(process, () => {
        file.truncate(sizeBytes);
      }),
    sync: () =>
      disk.change(process, () => {
        disk.sync(file);
      }),
    close: () => Promise.resolve(),
  };
}

export function folderOn(disk: Disk, process: Process, directory: Directory): Folder {
  const { files, removed } = directory;
  return {
    list: () => disk.later(process, () => [...files.keys()]),
    open: (name) => disk.later(process, () => handleOn(disk, process, fileIn(directory, name), name)),
    create: (name) =>
      disk.change(process, () => {
        const file = files.get(name) ?? new File();
        file.truncate(0);
        files.set(name, file);
        removed.clear();
        return handleOn(disk, process, file, name);
      }),
    remove: (name) =>
      disk.change(process, () => {
        const file = files.get(name);
        if (!file) return;
        files.delete(name);
        removed.set(name, file);
        if (directory === disk.entryLogs) disk.world.count('entry log deleted');
      }),
  };
}

export function journalOn(disk: Disk, process: Process, bufferBytes: number): JournalDevice {
  const buffers = [Buffer.alloc(bufferBytes), Buffer.alloc(bufferBytes)] as const;
  const files = [fileIn(disk.journal, JOURNAL_FILES[0]), fileIn(disk.journal, JOURNAL_FILES[1])] as const;
  return {
    buffers,
    commit(side, start, end, zerosEnd, done) {
      if (!process.isAlive) return;
      const file = files[side];
      file.write(start, buffers[side].subarray(start, end));
      if (zerosEnd > end) file.write(end, new Uint8Array(zerosEnd - end));
      disk.world.kernel.after(process, disk.latencyMs(1), () => {
        try {
          disk.sync(file);
        } catch (error) {
          done(error as Error);
          return;
        }
        disk.lastBatch = { file, start, end, hasLostPower: false };
        done();
      });
    },
  };
}
