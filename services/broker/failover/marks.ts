import type { MarkRecord } from '../../../proto/generated/geminga/MarkRecord.js';
import { sequenceIn, vectorFromRecord, vectorToRecord, type Vector } from '../../../lib/log/vector.js';
import { bisect } from '../../../lib/runtime/bisect.js';

/** Names an entry in every region. */
export interface EntryName {
  readonly origin: number;
  readonly sequence: number;
}

interface Mark {
  readonly offset: number;
  readonly vector: Vector;
}

const MARKS_MAX = 512;
/** Thinning starts by allowing a stretch this much blur for each entry that follows it. */
const FINEST_BLUR_SHARE = 1 / 1024;
const FIRST_MARK: Mark = { offset: 0, vector: new Map() };

/** How many of the entries between two marks are not of the commonest origin there. With none, every offset is exact. */
function blurOf(from: Mark, to: Mark): number {
  let most = 0;
  for (const [origin, sequence] of to.vector) most = Math.max(most, sequence - sequenceIn(from.vector, origin));
  return to.offset - from.offset - most;
}

/** The further a stretch is from the end, the more blur it may have. */
function thinned(marks: Mark[], countMax: number): Mark[] {
  const last = marks.at(-1) ?? FIRST_MARK;
  for (let share = FINEST_BLUR_SHARE; marks.length > countMax; share *= 2) {
    const kept = [last];
    for (let index = marks.length - 2, later = last; index > 0; index--) {
      const blur = blurOf(marks[index - 1] ?? FIRST_MARK, later);
      if (blur > share * (last.offset - later.offset)) kept.push((later = marks[index] ?? FIRST_MARK));
    }
    marks = [...kept, FIRST_MARK].reverse();
  }
  return marks;
}

function toRecord({ vector }: Mark): MarkRecord {
  return { vector: vectorToRecord(vector) };
}

/**
 * Some places in a log, each as the vector there. Any choice of them tells the truth, so they can be lost, repeated or
 * thinned: that only makes `vectorAt` cover less.
 */
export class Marks {
  /** In order. */
  #marks = [FIRST_MARK];

  constructor(private readonly countMax = MARKS_MAX) {}

  get endOffset(): number {
    return this.#marks.at(-1)?.offset ?? 0;
  }

  /** The vector is kept, and must not change. */
  add(vector: Vector): void {
    // Every entry raises one sequence by one.
    let offset = 0;
    for (const sequence of vector.values()) offset += sequence;
    const index = this.#lastAtOrBefore(offset);
    const [earlier, previous] = [this.#marks[index - 1], this.#marks[index]];
    if (previous?.offset === offset) return;
    const mark = { offset, vector };
    if (earlier && blurOf(earlier, mark) === 0) this.#marks[index] = mark;
    else this.#marks.splice(index + 1, 0, mark);
    if (this.#marks.length > this.countMax) this.#marks = thinned(this.#marks, (this.countMax * 3) / 4);
  }

  addRecords(records: readonly MarkRecord[]): this {
    for (const { vector } of records) this.add(vectorFromRecord(vector));
    return this;
  }

  /** Covers the entries that are sure to be before the offset, and no others. */
  vectorAt(offset: number): Vector {
    const index = this.#lastAtOrBefore(offset);
    const [from = FIRST_MARK, to] = [this.#marks[index], this.#marks[index + 1]];
    if (!to) return from.vector;
    const vector = new Map(from.vector);
    for (const [origin, sequence] of to.vector) {
      const surely = sequence - (to.offset - offset);
      if (surely > sequenceIn(from.vector, origin)) vector.set(origin, surely);
    }
    return vector;
  }

  /** Undefined unless it is sure. Then `vectorAt` is exact there too. */
  entryAt(offset: number): EntryName | undefined {
    const index = this.#lastAtOrBefore(offset);
    const [from, to] = [this.#marks[index], this.#marks[index + 1]];
    if (!from || !to) return undefined;
    for (const [origin, last] of to.vector) {
      const before = sequenceIn(from.vector, origin);
      if (last - before === to.offset - from.offset) return { origin, sequence: before + 1 + offset - from.offset };
    }
    return undefined;
  }

  recordsAfter(offset: number): MarkRecord[] {
    return this.#marks.slice(this.#lastAtOrBefore(offset) + 1).map(toRecord);
  }

  thinnedRecords(countMax: number): MarkRecord[] {
    return thinned(this.#marks, countMax).slice(1).map(toRecord);
  }

  #lastAtOrBefore(offset: number): number {
    return bisect(this.#marks.length, (index) => (this.#marks[index]?.offset ?? 0) > offset) - 1;
  }
}
