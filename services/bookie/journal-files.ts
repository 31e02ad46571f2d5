import { DamageError, IndexDamageError, readWhole, withFile, type Folder, type Pair, type Side } from './disk.js';
import {
  FILE_HEADER_BYTES,
  JOURNAL_FILES,
  MARK_BYTES,
  MARK_FILE,
  sideOf,
  type JournalContents,
  type JournalFormat,
} from './journal-format.js';

/** Files grow by this many zeros at a time, since a sync that changes no file size is far cheaper. */
export const GROWTH_BYTES = 256 << 10;

/** The life of the two journal files, apart from the writing of batches. */
export class JournalFiles {
  readonly #sizes: [number, number] = [0, 0];

  constructor(
    private readonly folder: Folder,
    readonly format: JournalFormat,
  ) {}

  get isLarge(): boolean {
    return Math.max(...this.#sizes) > GROWTH_BYTES;
  }

  get sizeBytes(): number {
    return this.#sizes[0] + this.#sizes[1];
  }

  async create(first: number): Promise<void> {
    await this.#clearMark();
    for (const generation of [first, first + 1]) {
      await (await this.folder.create(JOURNAL_FILES[sideOf(generation)])).close();
      await this.prepare(generation, false);
    }
  }

  /** The generations that no checkpoint covers: `first` and the next. If it throws, it has changed nothing. */
  async recover(first: number): Promise<Pair<JournalContents>> {
    const older = await this.#read(sideOf(first));
    const newer = await this.#read(sideOf(first + 1));
    // A crash can fall between a checkpoint and the reuse of the file that it covers.
    const isUnprepared = newer.generation === first - 1;
    if (older.generation !== first || (newer.generation !== first + 1 && !isUnprepared)) {
      const isIndexBehind = Math.max(older.generation, newer.generation) > first + 1;
      throw new (isIndexBehind ? IndexDamageError : DamageError)(
        `the index needs journal generation ${first} and the next, but they are ${older.generation} and ${newer.generation}`,
      );
    }
    const contents = [this.format.parse(older.bytes, first), this.format.parse(newer.bytes, first + 1)] as const;
    if (contents[0].end < contents[1].previousEnd) {
      throw new DamageError(`journal/${sideOf(first)} is damaged in the synced batch at byte ${contents[0].end}`);
    }
    const markBytes = await readWhole(this.folder, MARK_FILE);
    const mark = markBytes && this.format.parseMark(markBytes);
    if (mark && mark.generation >= first && (contents[mark.generation - first]?.end ?? 0) < mark.end) {
      throw new DamageError(`journal/${sideOf(mark.generation)} has lost synced batches before byte ${mark.end}`);
    }
    if (!mark) await this.#clearMark();
    // Even if it seems done, since its header may be only in the page cache.
    await this.prepare(first + 1, false);
    return contents;
  }

  /** Gives a file to a new generation, once a checkpoint covers the one that it held. */
  prepare(generation: number, shrink: boolean): Promise<void> {
    const side = sideOf(generation);
    return withFile(this.folder.open(JOURNAL_FILES[side]), async (file) => {
      await file.write(0, [this.format.fileHeader(generation)]);
      await file.sync();
      this.#sizes[side] = Math.max(this.#sizes[side], FILE_HEADER_BYTES);
      if (!shrink || this.#sizes[side] <= GROWTH_BYTES) return;
      await file.truncate(GROWTH_BYTES);
      this.#sizes[side] = GROWTH_BYTES;
    });
  }

  /** Returns the offset up to which zeros should be written for the file to reach `end`, or 0 if it does. */
  growFor(side: Side, end: number): number {
    if (end <= this.#sizes[side]) return 0;
    return (this.#sizes[side] = Math.ceil(end / GROWTH_BYTES) * GROWTH_BYTES);
  }

  #clearMark(): Promise<void> {
    return withFile(this.folder.create(MARK_FILE), async (file) => {
      await file.write(0, [Buffer.alloc(MARK_BYTES)]);
      await file.sync();
    });
  }

  async #read(side: Side): Promise<{ bytes: Buffer; generation: number }> {
    const bytes = await readWhole(this.folder, JOURNAL_FILES[side]);
    if (!bytes) throw new DamageError(`journal/${side} is missing or unreadable`);
    this.#sizes[side] = bytes.length;
    return { bytes, generation: this.format.generationOf(bytes, side) };
  }
}
