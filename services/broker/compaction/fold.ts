import { setImmediate as nextTurn } from 'node:timers/promises';
import { entryOf } from '../../../lib/log/memory-block.js';
import type { NewEntry } from '../../../lib/log/entry.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { SequenceMap } from '../cursors/sequence-map.js';
import type { Match } from '../cursors/twin-pairs.js';
import { blankOf, contentsOf, keepMembers, type Batch, type Contents, type Message } from './contents.js';
import { KeyTable, type Rank } from './key-table.js';
import { PageBuilder } from './page.js';

export interface FoldPlan {
  /** The previous view, and after it the log: the block that holds an offset, or a later offset to go on from. */
  readonly find: (offset: number) => Promise<TopicBlock | number>;
  /** Where the previous view ends, and the latest time of each origin before that. */
  readonly viewEndOffset: number;
  readonly clocks: ReadonlyMap<number, number>;
  /** The keys to be settled are those of the entries between these. */
  readonly firstOffset: number;
  readonly targetOffset: number;
  readonly versions: number;
  readonly tableBytesMax: number;
  /** Whether no reader can still need a tombstone in this entry. */
  readonly mayForget: (block: TopicBlock, offset: number) => boolean;
  /** The entry that is shown for a hidden one. */
  readonly shownFor?: (origin: number, sequence: number) => Match | undefined;
  /** Throws if the work is no longer wanted. */
  readonly checkOpen: () => void;
}

export interface Folded {
  /** Short of the target if there were too many keys. */
  readonly settledOffset: number;
  readonly endOffset: number;
  readonly clocks: ReadonlyMap<number, number>;
  readonly entryCount: number;
  readonly removedMessages: number;
}

interface Visit extends Rank {
  readonly block: TopicBlock;
  readonly offset: number;
  readonly entry: NewEntry;
  readonly contents: Contents;
}

interface Survivor {
  readonly payload: Buffer;
  readonly hasHidden: boolean;
}

/** A message that is `blanked` is removed, but a blank keeps its id. */
type Verdict = 'kept' | 'blanked' | 'removed';

const TURN_MS = 5;
const BLANK: Message = { key: undefined, isEmpty: true };

/** Makes a view from the previous one and as much of the newer log as has keys that fit in memory. */
export class Fold {
  readonly #table: KeyTable;
  #clocks = new Map<number, number>();
  /** Regions show different twins, so each ranks by when the first of them was stored. */
  readonly #twinTimes = new SequenceMap<number>();
  #removedMessages = 0;
  /** Of the last message. A reader may have been told its id, and would wait for ever if nothing as late came. */
  #lastOffset = -1;
  /** Any key may have a value in an entry that is kept unopened, so every reader needs the tombstones after one. */
  #isAfterOpaque = false;

  constructor(private readonly plan: FoldPlan) {
    this.#table = new KeyTable(plan.versions, plan.tableBytesMax);
  }

  async run(writePage: (page: Buffer) => Promise<unknown>): Promise<Folded> {
    const settledOffset = await this.#admitKeys();
    const endOffset = Math.max(settledOffset, this.plan.viewEndOffset);
    let unjudged = 0;
    for await (const visit of this.#visit(0, endOffset)) {
      this.#table.count(visit.contents, visit);
      if (visit.contents.kind !== 'chunk' || visit.contents.isLast) this.#lastOffset = visit.offset;
      unjudged++;
    }
    this.#table.rewind();

    const pages = new PageBuilder();
    let entryCount = 0;
    for await (const visit of this.#visit(0, endOffset)) {
      unjudged--;
      const survivor = this.#judge(visit);
      if (!survivor) continue;
      const { block, offset, entry, timeMs, contents } = visit;
      const unpackedBytes = contents.kind === 'batch' ? contents.unpacked.length : 0;
      if (pages.isFull) await writePage(pages.take(offset));
      pages.add(
        block,
        offset,
        { ...entry, payload: survivor.payload, originTime: timeMs },
        survivor.hasHidden,
        unpackedBytes,
      );
      entryCount++;
    }
    // Versions are told by their numbers, which an entry that was given up for lost meanwhile would shift.
    if (unjudged !== 0) throw new Error('the log has changed while it was being compacted');
    await writePage(pages.take(endOffset));
    return { settledOffset, endOffset, clocks: this.#clocks, entryCount, removedMessages: this.#removedMessages };
  }

  async #admitKeys(): Promise<number> {
    const { firstOffset, targetOffset } = this.plan;
    for await (const { contents, offset } of this.#visit(firstOffset, targetOffset)) {
      if (this.#table.isFull) return offset;
      this.#table.admit(contents);
    }
    return targetOffset;
  }

  async *#visit(firstOffset: number, endOffset: number): AsyncGenerator<Visit> {
    const { find, viewEndOffset, checkOpen } = this.plan;
    const clocks = (this.#clocks = new Map(this.plan.clocks));
    let turnEndMs = 0;
    for (let offset = firstOffset; offset < endOffset;) {
      const block = await find(offset);
      if (typeof block === 'number') {
        offset = block;
        continue;
      }
      const { origin } = block;
      for (; offset < Math.min(block.endOffset, endOffset); offset++) {
        if (performance.now() > turnEndMs) {
          await nextTurn();
          checkOpen();
          turnEndMs = performance.now() + TURN_MS;
        }
        if (block.isVoidAt(offset)) continue;
        const entry = entryOf(block, offset);
        let timeMs = entry.originTime;
        // An origin's later entry outranks its earlier one even if its clock has stepped back. A view stores that time.
        if (offset >= viewEndOffset) clocks.set(origin, (timeMs = Math.max(timeMs, clocks.get(origin) ?? 0)));
        if (block.isHiddenAt(offset)) {
          this.#noteTwin(origin, block.sequenceAt(offset), timeMs);
          continue;
        }
        timeMs = Math.min(timeMs, this.#twinTimes.get(origin, block.sequenceAt(offset)) ?? Infinity);
        yield { block, offset, entry, contents: contentsOf(entry.payload, entry.batchSize), timeMs, origin };
      }
    }
  }

  #noteTwin(origin: number, sequence: number, timeMs: number): void {
    const shown = this.plan.shownFor?.(origin, sequence);
    if (!shown || timeMs >= (this.#twinTimes.get(shown.otherOrigin, shown.otherFirst) ?? Infinity)) return;
    this.#twinTimes.set(shown.otherOrigin, shown.otherFirst, timeMs);
  }

  #judge(visit: Visit): Survivor | undefined {
    const { contents, entry } = visit;
    const whole = { payload: entry.payload, hasHidden: false };
    switch (contents.kind) {
      case 'opaque':
        this.#isAfterOpaque = true;
        return whole;
      case 'chunk':
        if (this.#table.keepsChunk(contents, visit)) return whole;
        if (contents.isLast) this.#removedMessages++;
        return visit.offset === this.#lastOffset ? this.#blank(visit) : undefined;
      case 'single': {
        const verdict = this.#verdictOn(contents, visit, true);
        if (verdict === 'kept') return { ...whole, hasHidden: this.#isHidden(contents) };
        return verdict === 'blanked' ? this.#blank(visit) : undefined;
      }
      case 'batch':
        return this.#judgeBatch(contents, visit);
    }
  }

  #judgeBatch(batch: Batch, visit: Visit): Survivor | undefined {
    const { members } = batch;
    const verdicts = members.map((one) =>
      one.isRemoved ? 'removed' : this.#verdictOn(one, visit, one === members.at(-1)),
    );
    if (verdicts.every((verdict) => verdict === 'removed')) return undefined;
    const isKept = verdicts.map((verdict) => verdict === 'kept');
    const endsBlank = verdicts.at(-1) === 'blanked';
    const payload = keepMembers(visit.entry.payload, batch, isKept, endsBlank);
    if (!payload) {
      this.#isAfterOpaque = true;
      return { payload: visit.entry.payload, hasHidden: false };
    }
    const hidesBlank = endsBlank && this.#isHidden(BLANK);
    return { payload, hasHidden: hidesBlank || members.some((one, index) => isKept[index] && this.#isHidden(one)) };
  }

  #verdictOn({ key, isEmpty }: Message, visit: Visit, endsEntry: boolean): Verdict {
    const { block, offset } = visit;
    const isLast = endsEntry && offset === this.#lastOffset;
    const survives = key === undefined ? isLast : this.#table.keeps(key, visit);
    const isForgotten =
      survives && key !== undefined && isEmpty && !this.#isAfterOpaque && this.plan.mayForget(block, offset);
    if (survives && !isForgotten) return 'kept';
    this.#removedMessages++;
    return isLast && !isForgotten ? 'blanked' : 'removed';
  }

  #blank({ entry }: Visit): Survivor {
    return { payload: blankOf(entry.payload), hasHidden: this.#isHidden(BLANK) };
  }

  #isHidden({ key, isEmpty }: Message): boolean {
    return (key === undefined || isEmpty) && !this.#isAfterOpaque;
  }
}
