import type { TwinChange } from '../../../proto/generated/geminga/TwinChange.js';
import type { TwinRunRecord as TwinRun } from '../../../proto/generated/geminga/TwinRunRecord.js';
import { sequenceIn, type Vector } from '../../../lib/log/vector.js';
import { bisect } from '../../../lib/runtime/bisect.js';

export type Bounds = readonly [first: number, end: number];

/** A half-open range of one origin's sequences, and where their twins start in another. */
export interface Match {
  readonly first: number;
  readonly end: number;
  readonly isHidden: boolean;
  /** 0 if retention removed the twins before the pair was recorded. */
  readonly otherOrigin: number;
  readonly otherFirst: number;
}

/** Past this, the older half are forgotten. Their hidden entries stay hidden, and are paired again when they come up. */
const RUNS_MAX = 50_000;
const RUNS_A_CHANGE = 5000;
const NO_MATCHES: readonly Match[] = [];

/** Lengthens a run by the next one, if that carries on where it ends. */
export function extendRun(run: TwinRun | undefined, next: TwinRun): boolean {
  if (run?.hiddenOrigin !== next.hiddenOrigin || run.shownOrigin !== next.shownOrigin) return false;
  if (run.hiddenSequence + run.count !== next.hiddenSequence) return false;
  if (run.shownOrigin !== 0 && run.shownSequence + run.count !== next.shownSequence) return false;
  run.count += next.count;
  return true;
}

/** One origin's hidden entries, or those of its entries that are shown for one other origin's. In order of sequence. */
class Side {
  readonly #runs: TwinRun[] = [];

  constructor(
    private readonly isHidden: boolean,
    readonly hiddenOrigin: number,
  ) {}

  /** The first run that ends after the sequence, and the one before that. */
  around(sequence: number): [before: TwinRun | undefined, after: TwinRun | undefined] {
    const index = this.#indexAfter(sequence);
    return [this.#runs[index - 1], this.#runs[index]];
  }

  insert(run: TwinRun): void {
    this.#runs.splice(this.#indexAfter(this.#firstOf(run)), 0, run);
  }

  /** Returns the given matches, and after them its own in the range. */
  addMatches(matches: readonly Match[], firstSequence: number, endSequence: number): readonly Match[] {
    const { isHidden } = this;
    let added: Match[] | undefined;
    for (let index = this.#indexAfter(firstSequence), run; (run = this.#runs[index]); index++) {
      const runFirst = this.#firstOf(run);
      if (runFirst >= endSequence) break;
      const first = Math.max(runFirst, firstSequence);
      const end = Math.min(runFirst + run.count, endSequence);
      const otherOrigin = isHidden ? run.shownOrigin : run.hiddenOrigin;
      const otherFirst = (isHidden ? run.shownSequence : run.hiddenSequence) + first - runFirst;
      if (first < end) (added ??= [...matches]).push({ first, end, isHidden, otherOrigin, otherFirst });
    }
    return added ?? matches;
  }

  spareEnd(sequence: number, start: Vector): number {
    const run = this.#runs[this.#indexAfter(sequence)];
    if (!run || this.#firstOf(run) > sequence) return sequence;
    const passedCount = this.isHidden ? Infinity : sequenceIn(start, run.hiddenOrigin) + 1 - run.hiddenSequence;
    return this.#firstOf(run) + Math.min(run.count, passedCount);
  }

  #firstOf(run: TwinRun): number {
    return this.isHidden ? run.hiddenSequence : run.shownSequence;
  }

  #indexAfter(sequence: number): number {
    const runs = this.#runs;
    const endsAfter = (run: TwinRun | undefined): boolean => !!run && this.#firstOf(run) + run.count > sequence;
    return endsAfter(runs.at(-1)) ? bisect(runs.length, (index) => endsAfter(runs[index])) : runs.length;
  }
}

/** Which of a log's entries are hidden in this region, and for which others. */
export class TwinPairs {
  /** Oldest first. */
  #runs: TwinRun[] = [];
  readonly #sides = new Map<number, Side[]>();

  get runs(): readonly Readonly<TwinRun>[] {
    return this.#runs;
  }

  /** Entries that are known to be hidden keep the twins that they have. */
  add({ hiddenOrigin, hiddenSequence, shownOrigin, shownSequence, count }: TwinRun): void {
    const hidden = this.#side(hiddenOrigin, hiddenOrigin);
    for (let at = 0; at < count;) {
      const [before, after] = hidden.around(hiddenSequence + at);
      const newCount = Math.min(count, (after?.hiddenSequence ?? Infinity) - hiddenSequence) - at;
      const starts = { hiddenSequence: hiddenSequence + at, shownSequence: shownSequence + at };
      const run = { hiddenOrigin, shownOrigin, ...starts, count: newCount };
      if (newCount > 0 && !extendRun(before, run)) this.#insert(run);
      at = after ? after.hiddenSequence + after.count - hiddenSequence : count;
    }
    if (this.#runs.length <= RUNS_MAX) return;
    const kept = this.#runs.slice(-RUNS_MAX / 2);
    this.#runs = [];
    this.#sides.clear();
    for (const run of kept) this.#insert(run);
  }

  /** The twins of the entries in a half-open range. */
  matches(origin: number, firstSequence: number, endSequence: number): readonly Match[] {
    let matches = NO_MATCHES;
    for (const side of this.#sides.get(origin) ?? []) matches = side.addMatches(matches, firstSequence, endSequence);
    return matches;
  }

  /** Of an entry that is known to be hidden. */
  shownFor(origin: number, sequence: number): Match | undefined {
    return this.matches(origin, sequence, sequence + 1).find(({ isHidden }) => isHidden);
  }

  /**
   * The ranges of entries that a cursor is not owed, in order and apart: those whose twins are before its start, and
   * if asked the hidden ones. That is never an ack, since another region shows the other twin, and may lower the start.
   */
  spare(origin: number, firstSequence: number, endSequence: number, start: Vector, withHidden: boolean): Bounds[] {
    const ranges: Bounds[] = [];
    for (const match of this.matches(origin, firstSequence, endSequence).toSorted((a, b) => a.first - b.first)) {
      const first = Math.max(match.first, ranges.at(-1)?.[1] ?? 0);
      const passedCount =
        match.isHidden && withHidden ? Infinity : sequenceIn(start, match.otherOrigin) + 1 - match.otherFirst;
      const end = Math.min(match.end, match.first + passedCount);
      if (first < end) ranges.push([first, end]);
    }
    return ranges;
  }

  /** Where the spare entries that begin at a sequence end, as far as one run tells. The sequence itself if it is owed. */
  spareEnd(origin: number, sequence: number, start: Vector): number {
    let end = sequence;
    for (const side of this.#sides.get(origin) ?? []) end = Math.max(end, side.spareEnd(sequence, start));
    return end;
  }

  toChanges(): TwinChange[] {
    return changesOf(this.#runs, false);
  }

  #insert(run: TwinRun): void {
    this.#runs.push(run);
    this.#side(run.hiddenOrigin, run.hiddenOrigin).insert(run);
    if (run.shownOrigin !== 0) this.#side(run.shownOrigin, run.hiddenOrigin).insert(run);
  }

  #side(origin: number, hiddenOrigin: number): Side {
    const sides = this.#sides.get(origin) ?? [];
    this.#sides.set(origin, sides);
    let side = sides.find((one) => one.hiddenOrigin === hiddenOrigin);
    if (!side) sides.push((side = new Side(origin === hiddenOrigin, hiddenOrigin)));
    return side;
  }
}

/** At least one, each small enough for a block. */
export function changesOf(runs: readonly TwinRun[], replacesAll: boolean): TwinChange[] {
  return Array.from({ length: Math.ceil(runs.length / RUNS_A_CHANGE) || 1 }, (_, index) => ({
    replacesAll: replacesAll && index === 0,
    runs: runs.slice(index * RUNS_A_CHANGE, (index + 1) * RUNS_A_CHANGE).map((run) => ({ ...run })),
  }));
}
