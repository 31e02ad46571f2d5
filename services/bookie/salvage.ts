import {
  BLOCK_BYTES_MAX,
  blockFirstEntry,
  blockLastEntry,
  blockLedgerId,
  blockSize,
  isFramed,
  isIntact,
} from '../../lib/ledger/block.js';
import { isDamage, readWhole, withFile, type DiskFile, type Folder, type SortedStore } from './disk.js';
import { EntryLogs, listLogs, LOG_HEADER_BYTES, logName } from './entry-logs.js';
import { EXTENT_BYTES_MAX, Flush } from './flush.js';
import { encodeExtent, extentKey, type Extent } from './index-format.js';
import { JournalFiles } from './journal-files.js';
import { JOURNAL_FILES, JournalFormat } from './journal-format.js';
import { LedgerTable } from './ledger-table.js';
import type { Ledger } from './ledger.js';
import type { StorageOptions } from './storage.js';
import { WriteCache } from './write-cache.js';

const CHUNK_BYTES = 2 * BLOCK_BYTES_MAX;

/**
 * Turns whatever is in a folder, even nothing, into one that opens, with every intact block that can be found. The
 * index is kept if it loads, and else rebuilt from the entry logs. It can be repeated after a crash.
 */
export async function salvage(
  { drive, folderId, entryLogBytesMax }: StorageOptions,
  keptThrough: number,
): Promise<void> {
  const format = new JournalFormat(folderId);
  const images: Buffer[] = [];
  for (const name of JOURNAL_FILES) images.push((await readWhole(drive.journal, name)) ?? Buffer.alloc(0));
  const remains = images.map((bytes) => format.salvage(bytes));

  let index: SortedStore | undefined;
  try {
    let loaded: { ledgers: LedgerTable; generation: number };
    try {
      loaded = await LedgerTable.load((index = await drive.openIndex()));
    } catch (error) {
      if (!isDamage(error)) throw error;
      await index?.close();
      await drive.destroyIndex();
      loaded = { ledgers: await rebuild(drive.entryLogs, (index = await drive.openIndex())), generation: 0 };
    }
    const { ledgers } = loaded;
    const logs = await EntryLogs.open(drive.entryLogs, entryLogBytesMax, ledgers.byId.values());
    // Past all that was ever used, since it names the next entry log.
    const used = [
      ...(await listLogs(drive.entryLogs)),
      ...logs.missing,
      ...remains.map(({ generation }) => generation),
    ];
    let generation = used.reduce((next, one) => Math.max(next, one + 1), loaded.generation);
    for (const contents of remains) {
      const cache = WriteCache.replay({ ...contents, generation: generation++ }, ledgers);
      // A rebuilt index has no record of any ledger yet.
      for (const ledger of ledgers.byId.values()) {
        if (ledger.recordChecksum !== 0) continue;
        ledger.isKept = ledger.id <= keptThrough;
        cache.touch(ledger);
      }
      await new Flush(cache, ledgers, logs, index).run();
    }
    await new JournalFiles(drive.journal, format).create(generation);
  } finally {
    await index?.close();
  }
}

/** Writes the extents. The index counts as whole only once a flush has added the ledgers and a checkpoint. */
async function rebuild(folder: Folder, index: SortedStore): Promise<LedgerTable> {
  const ledgers = new LedgerTable();
  // Newest first, so that of two copies the compacted one is kept.
  for (const logId of (await listLogs(folder)).sort((a, b) => b - a)) {
    const batch = index.batch();
    let open: { ledger: Ledger; extent: Extent } | undefined;
    const closeExtent = (): void => {
      if (!open) return;
      const key = extentKey(open.ledger.id, open.extent.lastEntry);
      batch.put(key, encodeExtent(key, open.extent));
      open.ledger.addShare(logId, open.extent.sizeBytes);
    };
    const take = (block: Buffer, offset: number): void => {
      const ledger = ledgers.ensure(blockLedgerId(block));
      const [firstEntry, lastEntry] = [blockFirstEntry(block), blockLastEntry(block)];
      if (ledger.holdsAny(firstEntry, lastEntry)) return;
      ledger.holdBlock(block, 0);
      const before = open?.ledger === ledger ? open.extent : undefined;
      const follows = before?.lastEntry === firstEntry - 1 && before.offset + before.sizeBytes === offset;
      if (follows && before.sizeBytes + block.length <= EXTENT_BYTES_MAX) {
        open = { ledger, extent: { ...before, lastEntry, sizeBytes: before.sizeBytes + block.length } };
      } else {
        closeExtent();
        open = { ledger, extent: { firstEntry, lastEntry, logId, offset, sizeBytes: block.length } };
      }
    };
    await withFile(folder.open(logName(logId)), async (file) => {
      // A crash may have left blocks that only the page cache holds.
      await file.sync();
      await walkLog(file, take);
    }).catch((error: unknown) => {
      if (!isDamage(error)) throw error;
    });
    closeExtent();
    await batch.write({ sync: true });
  }
  return ledgers;
}

/** Goes from block to block by their sizes, and never searches: a message's bytes could pass for a block. */
async function walkLog(file: DiskFile, take: (block: Buffer, offset: number) => void): Promise<void> {
  const fileBytes = await file.size();
  for (let start = LOG_HEADER_BYTES; start < fileBytes;) {
    const chunk = await file.read(start, Math.min(CHUNK_BYTES, fileBytes - start));
    let at = 0;
    for (; isFramed(chunk, at); at += blockSize(chunk, at)) {
      if (isIntact(chunk, at)) take(chunk.subarray(at, at + blockSize(chunk, at)), start + at);
    }
    if (at === 0) return;
    start += at;
  }
}
