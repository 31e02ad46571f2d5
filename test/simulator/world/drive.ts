import {
  DamageError,
  IndexDamageError,
  type DiskFile,
  type Drive,
  type Folder,
  type JournalDevice,
  type Side,
} from '../../../services/bookie/disk.js';
import { JOURNAL_FILES, MARK_BYTES, MARK_FILE } from '../../../services/bookie/journal-format.js';
import { CAPACITY_BYTES, type Directory, type Disk } from './disk.js';
import { File } from './file.js';
import { IndexState, IndexStore } from './index-store.js';
import type { Process } from './kernel.js';

function fileIn({ files }: Directory, name: string): File {
  const file = files.get(name);
  if (!file) throw Object.assign(new Error(`ENOENT: no such file or directory, open '${name}'`), { code: 'ENOENT' });
  return file;
}

function handleOn(disk: Disk, process: Process, file: File, name: string): DiskFile {
  return {
    size: () => Promise.resolve(file.bytes.length),
    read: (position, sizeBytes, into = Buffer.alloc(sizeBytes)) =>
      disk.later(process, () => {
        const end = position + sizeBytes;
        if (end > file.bytes.length) throw new DamageError(`${name} ends before byte ${end}`);
        into.set(file.bytes.subarray(position, end));
        return into;
      }),
    write: (position, parts) =>
      disk.change(process, () => {
        const bytes = Buffer.concat([...parts]);
        disk.needRoom(position + bytes.length - file.bytes.length);
        file.write(position, bytes);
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

function folderOn(disk: Disk, process: Process, directory: Directory): Folder {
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

function journalOn(disk: Disk, process: Process, bufferBytes: number): JournalDevice {
  const buffers = [Buffer.alloc(bufferBytes), Buffer.alloc(bufferBytes)] as const;
  const files = [fileIn(disk.journal, JOURNAL_FILES[0]), fileIn(disk.journal, JOURNAL_FILES[1])] as const;
  const [mark, markFile] = [Buffer.alloc(MARK_BYTES), fileIn(disk.journal, MARK_FILE)];
  let committing: Promise<void> | undefined;
  const commit = async (side: Side, start: number, end: number, zerosEnd: number) => {
    const [file, buffer] = [files[side], buffers[side]];
    disk.needRoom(Math.max(end, zerosEnd) - file.bytes.length);
    file.write(start, buffer.subarray(start, end));
    if (zerosEnd > end) file.write(end, new Uint8Array(zerosEnd - end));
    disk.isCommitting = true;
    await disk.world.kernel.sleep(disk.latencyMs(1));
    disk.isCommitting = false;
    disk.sync(file);
    disk.lastBatch = { file, start, end, mark: Buffer.from(mark) };
    markFile.write(0, mark);
  };
  return {
    buffers,
    mark,
    commit(side, start, end, zerosEnd, done) {
      if (process.isAlive) committing = commit(side, start, end, zerosEnd).then(done as () => void, done);
    },
    stop: async () => committing,
  };
}

/** One process's way to its machine's disk. */
export function driveOn(disk: Disk, process: Process): Drive {
  return {
    root: folderOn(disk, process, disk.root),
    journal: folderOn(disk, process, disk.journal),
    entryLogs: folderOn(disk, process, disk.entryLogs),
    // A machine runs one process at a time.
    lock: () => Promise.resolve(() => Promise.resolve()),
    openIndex: () =>
      disk.change(process, () => {
        const state = (disk.index ??= new IndexState());
        if (state.isUnreadable) throw new IndexDamageError('the index does not open');
        // LevelDB turns its log into a synced table as it opens.
        state.sync();
        return new IndexStore(disk, state, process);
      }),
    destroyIndex: () => disk.change(process, () => (disk.index = undefined)),
    startJournal: (bufferBytes) => disk.later(process, () => journalOn(disk, process, bufferBytes)),
    space: () => Promise.resolve({ capacityBytes: CAPACITY_BYTES, freeBytes: disk.freeBytes }),
  };
}
