import type { Logger } from 'pino';
import {
  blockFirstEntry,
  blockLastEntry,
  blockLedgerId,
  blockSize,
  isFramed,
  isIntact,
} from '../../lib/ledger/block.js';
import { NO_BYTES } from '../../lib/ledger/data-frames.js';
import type { ReadRange } from '../../lib/ledger/ledgers.js';
import { copyInto } from '../../lib/runtime/copy.js';
import { messageOf } from '../../lib/runtime/errors.js';
import { borrowBuffer, returnBuffer } from '../../lib/runtime/spare-buffers.js';
import type { ReadReplyInput } from '../../proto/generated/geminga/ReadReply.js';
import { DamageError, isDamage } from './disk.js';
import { decodeExtent, extentKey, extentKeys } from './index-format.js';
import type { Ledger } from './ledger.js';
import type { Storage } from './storage.js';

const EXTENTS_PER_LOOKUP = 32;
const NEAR_END_ENTRIES = 64;
const GROWTH_FACTOR = 8;

export type ReadResult = ReadReplyInput & { blocks?: Buffer };

/** Consecutive blocks, gathered up to a request's limits. */
class Gathering {
  nextEntry: number;
  isFull = false;
  /** If the step under way fails, so would a read of any entry up to this one. */
  doubtedThrough = 0;
  #bytes = NO_BYTES;
  #sizeBytes = 0;

  constructor(private readonly range: ReadRange) {
    this.nextEntry = range.firstEntry;
  }

  /** Ends the gathering if this many more bytes are too many. */
  hasRoomFor(sizeBytes: number): boolean {
    this.isFull ||= this.#sizeBytes > 0 && this.#sizeBytes + sizeBytes > this.range.bytesMax;
    return !this.isFull;
  }

  /** The caller may return the buffer once it is done with it. */
  get bytes(): Buffer {
    return this.#bytes.subarray(0, this.#sizeBytes);
  }

  /** The place behind the gathered blocks, so that an extent is read to where most of it stays. */
  roomFor(sizeBytes: number): Buffer {
    const end = this.#sizeBytes + sizeBytes;
    if (end > this.#bytes.length) {
      const grown = borrowBuffer(Math.max(end, Math.min(GROWTH_FACTOR * end, this.range.bytesMax)));
      this.bytes.copy(grown);
      returnBuffer(this.#bytes);
      this.#bytes = grown;
    }
    return this.#bytes.subarray(this.#sizeBytes, end);
  }

  add(block: Buffer): void {
    this.nextEntry = blockLastEntry(block) + 1;
    const place = this.roomFor(block.length);
    if (block.buffer !== place.buffer) copyInto(place, 0, block);
    else if (block.byteOffset !== place.byteOffset) block.copy(place);
    this.#sizeBytes += block.length;
    this.isFull = this.nextEntry > this.range.lastEntry;
  }
}

export class BlockReader {
  constructor(
    private readonly storage: Storage,
    private readonly logger: Logger,
  ) {}

  /** Stops at a hole or at damage. */
  async read(ledger: Ledger, range: ReadRange): Promise<ReadResult> {
    const blocks = new Gathering(range);
    try {
      while (!blocks.isFull && ledger.holdsAny(blocks.nextEntry)) {
        // A block leaves the cache only once it is in the index, so looking in this order cannot miss it.
        const cached = this.storage.findCached(ledger, blocks.nextEntry);
        if (!cached) await this.#readStored(ledger, blocks);
        else if (blocks.hasRoomFor(cached.length)) blocks.add(cached);
      }
    } catch (error) {
      if (!isDamage(error)) blocks.doubtedThrough = 0;
      if (this.storage.ledgers.has(ledger) && !this.storage.suspects.has(ledger)) {
        this.storage.suspects.add(ledger);
        this.logger.error(
          { ledgerId: ledger.id, entry: blocks.nextEntry },
          `cannot read an entry: ${messageOf(error)}`,
        );
      }
    }
    const { bytes } = blocks;
    if (bytes.length === 0) return { outcome: 'unknown', unreadableThrough: blocks.doubtedThrough };
    return { outcome: 'found', blocks: bytes };
  }

  /** Adds at least one block, or finds the gathering full, or throws. */
  async #readStored(ledger: Ledger, blocks: Gathering, isRetry = false): Promise<void> {
    const entry = blocks.nextEntry;
    const rows = await this.#rowsFrom(ledger, entry);
    try {
      for (const [key, value] of rows) {
        const extent = decodeExtent(key, value);
        if (extent.firstEntry > blocks.nextEntry || !blocks.hasRoomFor(extent.sizeBytes)) break;
        blocks.doubtedThrough = extent.lastEntry;
        takeBlocks(await this.storage.logs.read(extent, blocks.roomFor(extent.sizeBytes)), ledger.id, blocks);
      }
    } catch (error) {
      // Compaction may have moved the extent, and deleted its log, since the look-up.
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT' || isRetry) throw error;
      return this.#readStored(ledger, blocks, true);
    }
    if (blocks.nextEntry === entry && !blocks.isFull) throw new DamageError('the index does not lead to its block');
  }

  /** A read near the end, as of a recovery or a small ledger, tries the last extent first: an iterator costs several gets. */
  async #rowsFrom({ id, lastEntry }: Ledger, entry: number): Promise<[Buffer, Buffer][]> {
    const { index } = this.storage;
    if (lastEntry - entry < NEAR_END_ENTRIES) {
      const key = extentKey(id, lastEntry);
      const value = await index.get(key);
      if (value && decodeExtent(key, value).firstEntry <= entry) return [[key, value]];
    }
    return index.iterator({ ...extentKeys(id, entry), limit: EXTENTS_PER_LOOKUP }).all();
  }
}

function takeBlocks(extent: Buffer, ledgerId: number, blocks: Gathering): void {
  for (let at = 0, sizeBytes; at < extent.length && !blocks.isFull; at += sizeBytes) {
    if (!isFramed(extent, at)) throw new DamageError('its extent is damaged');
    // Read first, since adding the block may move it over its own header.
    sizeBytes = blockSize(extent, at);
    if (blockLastEntry(extent, at) < blocks.nextEntry) continue;
    const isWanted = blockLedgerId(extent, at) === ledgerId && blockFirstEntry(extent, at) <= blocks.nextEntry;
    if (!isWanted || !isIntact(extent, at)) {
      // An intact block that comes too soon follows one whose header is damaged.
      const lastDamaged = isIntact(extent, at) ? blockFirstEntry(extent, at) - 1 : blockLastEntry(extent, at);
      blocks.doubtedThrough = Math.min(blocks.doubtedThrough, lastDamaged);
      throw new DamageError('its block is damaged');
    }
    if (blocks.hasRoomFor(sizeBytes)) blocks.add(extent.subarray(at, at + sizeBytes));
  }
}
