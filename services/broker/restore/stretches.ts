import { gapAt, joinGaps, type Gap } from '../../../lib/log/gaps.js';
import { positionFromRecord, type Position } from '../../../lib/log/position.js';
import type { Candidate } from './candidates.js';
import { chainAfter } from './chain.js';
import { isGivenUp, type Life } from './lives.js';

/** A place in a log, and the last ledger that held entries before it. */
export interface Reach {
  readonly end: Position;
  readonly lastLedgerId: number;
}

/** Follows a log from its archive's end, over the ledgers and the gaps that lie between them. */
export class Stretches {
  /** What is on no bookie, and is not known to have been removed. Each has been made a gap. */
  readonly bridged: Gap[] = [];
  gaps: Gap[];
  reach: Reach;

  constructor(
    private readonly life: Life,
    private readonly candidates: readonly Candidate[],
    private readonly viewEnd: Reach | undefined,
  ) {
    this.gaps = joinGaps(life.gaps);
    const archived = { end: positionFromRecord(life.root?.end), lastLedgerId: life.root?.lastLedgerId ?? 0 };
    this.reach = gapAt(this.gaps, archived.end.offset) ?? archived;
  }

  get #nextGap(): Gap | undefined {
    return this.gaps.find(({ start }) => start.offset >= this.reach.end.offset);
  }

  /** The ledgers from the reach up to the next gap. */
  chain(): Candidate[] {
    const { end, lastLedgerId } = this.reach;
    const limit = this.#nextGap?.start.offset ?? Infinity;
    const before = this.candidates.filter(({ startOffset }) => startOffset < limit);
    return chainAfter({ ledgerId: lastLedgerId, endOffset: end.offset }, before).map((candidate) => ({
      ...candidate,
      endOffset: Math.min(candidate.endOffset, limit),
    }));
  }

  /**
   * Moves on from where the chain has led, if the log is known to go on. A later gap or a view shows that for certain,
   * and neither could stand if the offsets before it were used again.
   */
  advance(reached: Reach): boolean {
    this.reach = reached;
    const next = gapAt(this.gaps, reached.end.offset) ? undefined : this.#nextLandmark();
    if (next) {
      const gap = { start: reached.end, ...next };
      this.bridged.push(gap);
      this.gaps = joinGaps([...this.gaps, gap]);
    }
    const gap = gapAt(this.gaps, reached.end.offset);
    if (gap) this.reach = gap;
    return gap !== undefined;
  }

  #nextLandmark(): Reach | undefined {
    const { life } = this;
    const nextGap = this.#nextGap;
    const { offset } = this.reach.end;
    const limit = nextGap ? { end: nextGap.start, lastLedgerId: nextGap.lastLedgerId } : this.viewEnd;
    if (!limit || limit.end.offset <= offset) return undefined;
    const [first] = this.candidates
      .filter(
        ({ startOffset, endOffset }) =>
          offset < startOffset && startOffset <= limit.end.offset && startOffset < endOffset,
      )
      .filter(({ ledgerId, startOffset }) => !isGivenUp(life, ledgerId, startOffset))
      .sort((one, other) => one.startOffset - other.startOffset || other.ledgerId - one.ledgerId);
    return first ? { end: positionFromRecord(first.start), lastLedgerId: first.predecessor } : limit;
  }
}
