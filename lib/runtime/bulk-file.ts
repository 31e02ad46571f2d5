import { constants, open, type FileHandle } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { copyInto } from './copy.js';
import { PAGE_BYTES, pageCeiling, pageFloor, pageMemory } from './page-memory.js';

const STAGE_BYTES = 1 << 20;
const STAGE_COUNT = 8;
/** A smaller transfer gains more from its neighbours in the page cache. */
const DIRECT_BYTES_MIN = 64 << 10;
const DAWDLE_MS = 8;
/** Only Linux has it. */
const { O_DIRECT } = constants as { O_DIRECT?: number };

let freeStages: Buffer[] | undefined;

function takeStage(): Buffer | undefined {
  if (!freeStages) {
    const cut = pageMemory(STAGE_COUNT * STAGE_BYTES, 'own');
    freeStages = Array.from({ length: STAGE_COUNT }, () => cut(STAGE_BYTES));
  }
  return freeStages.pop();
}

/** How a file system refuses direct I/O, or pages of this size. */
function unlessRefused(error: unknown): undefined {
  if ((error as NodeJS.ErrnoException).code !== 'EINVAL') throw error;
  return undefined;
}

/**
 * A file whose large reads and writes go past the page cache. Filling that cache takes more CPU than all else that is
 * done to a block, and most blocks are read once or never. Writes still need a sync of `handle`.
 */
export class BulkFile {
  #direct: Promise<FileHandle | undefined> | undefined;

  private constructor(
    readonly handle: FileHandle,
    private readonly access: number,
  ) {}

  static async open(path: string, flags: 'r' | 'r+' | 'w+' | 'wx'): Promise<BulkFile> {
    return new BulkFile(await open(path, flags), flags === 'r' ? constants.O_RDONLY : constants.O_RDWR);
  }

  /** Fills the target, unless the file ends first. Resolves to the number of bytes read. */
  async read(position: number, target: Buffer): Promise<number> {
    let filled = 0;
    while (filled < target.length) {
      const rest = target.subarray(filled);
      const bytesRead =
        (rest.length >= DIRECT_BYTES_MIN ? await this.#readDirect(position + filled, rest) : undefined) ??
        (await this.handle.read(rest, 0, rest.length, position + filled)).bytesRead;
      if (bytesRead === 0) break;
      filled += bytesRead;
    }
    return filled;
  }

  /**
   * Writes the parts end to end. It is done with each before it asks for the next. For as long as it may
   * dawdle, it writes small pieces with pauses between, behind which others' writes to the disk hardly wait.
   */
  async write(
    position: number,
    parts: AsyncIterable<Buffer> | Iterable<Buffer>,
    mayDawdle?: () => boolean,
  ): Promise<void> {
    const aligned = takeStage();
    const stage = aligned ?? Buffer.allocUnsafe(DIRECT_BYTES_MIN);
    // A byte has the same place in a page of the stage as in one of the file.
    let stagePosition = pageFloor(position);
    let [start, end] = [position - stagePosition, position - stagePosition];
    const writeUpTo = async (last: number): Promise<void> => {
      while (start < last) {
        const isDawdling = mayDawdle?.() ?? false;
        const pieceEnd = isDawdling ? Math.min(last, pageCeiling(start) + DIRECT_BYTES_MIN) : last;
        await this.#writeStage(stage, start, pieceEnd, stagePosition, aligned !== undefined);
        start = pieceEnd;
        if (isDawdling) await sleep(DAWDLE_MS);
      }
    };
    try {
      for await (let part of parts) {
        while (end + part.length >= stage.length) {
          copyInto(stage, end, part.subarray(0, stage.length - end));
          part = part.subarray(stage.length - end);
          await writeUpTo(stage.length);
          stagePosition += stage.length;
          start = end = 0;
        }
        copyInto(stage, end, part);
        end += part.length;
      }
      await writeUpTo(end);
    } finally {
      if (aligned) freeStages?.push(aligned);
    }
  }

  async close(): Promise<void> {
    await Promise.all([(await this.#direct)?.close(), this.handle.close()]);
  }

  /** Through the open handle, since by now its path may lead to another file. If it fails, the cache will do. */
  async #openDirect(): Promise<FileHandle | undefined> {
    if (O_DIRECT === undefined) return undefined;
    return (this.#direct ??= open(`/proc/self/fd/${this.handle.fd}`, this.access | O_DIRECT).catch(() => undefined));
  }

  async #readDirect(position: number, target: Buffer): Promise<number | undefined> {
    const direct = await this.#openDirect();
    const stage = direct && takeStage();
    if (!stage) return undefined;
    try {
      const skipped = position % PAGE_BYTES;
      const sizeBytes = Math.min(STAGE_BYTES, pageCeiling(skipped + target.length));
      const read = await direct.read(stage, 0, sizeBytes, position - skipped).catch(unlessRefused);
      return read && stage.copy(target, 0, skipped, Math.max(skipped, read.bytesRead));
    } finally {
      freeStages?.push(stage);
    }
  }

  /** The part of a page at either end goes through the cache, so no byte around the range is ever written again. */
  async #writeStage(stage: Buffer, start: number, end: number, position: number, isAligned: boolean): Promise<void> {
    const direct = isAligned && end - start >= DIRECT_BYTES_MIN ? await this.#openDirect() : undefined;
    let at = start;
    if (direct) {
      at = pageCeiling(start);
      await this.#writeCached(stage.subarray(start, at), position + start);
      at += (await direct.write(stage, at, pageFloor(end) - at, position + at).catch(unlessRefused))?.bytesWritten ?? 0;
    }
    await this.#writeCached(stage.subarray(at, end), position + at);
  }

  async #writeCached(bytes: Buffer, position: number): Promise<void> {
    for (let done = 0; done < bytes.length;) {
      done += (await this.handle.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
    }
  }
}
