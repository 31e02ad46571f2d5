import type { TopicBlock } from '../../../lib/log/topic-block.js';
import type { Vector } from '../../../lib/log/vector.js';

/** Consecutive entries of one origin. */
export interface Run {
  readonly origin: number;
  readonly firstOffset: number;
  readonly firstSequence: number;
  endOffset: number;
  readonly vectorBefore: Vector;
}

const RUNS_MAX = 4096;

/** Remembers which origin and sequence are at the offsets seen lately, so that an ack needs no read. */
export class RunIndex {
  /** Sorted, and never overlapping. */
  #runs: Run[] = [];

  at(offset: number): Run | undefined {
    const run = this.#runs[this.#firstEndingAfter(offset)];
    return run && run.firstOffset <= offset ? run : undefined;
  }

  startWith(run: Run): void {
    this.#runs = [run];
  }

  /** Blocks may overlap, since compaction keeps parts of them. */
  learn(block: TopicBlock): void {
    const { origin, firstOffset, firstSequence, endOffset } = block;
    let index = this.#firstEndingAfter(firstOffset);
    const previous = this.#runs[index - 1];
    if (previous?.endOffset === firstOffset && previous.origin === origin) index--;
    let run = this.#runs[index];
    if (run && run.firstOffset <= firstOffset) {
      if (run.endOffset >= endOffset) return;
      run.endOffset = endOffset;
    } else {
      run = { origin, firstOffset, firstSequence, endOffset, vectorBefore: block.start.vector };
      this.#runs.splice(index, 0, run);
    }
    for (
      let next;
      (next = this.#runs[index + 1]) && next.firstOffset < run.endOffset;
      this.#runs.splice(index + 1, 1)
    ) {
      run.endOffset = Math.max(run.endOffset, next.endOffset);
    }
    // Acks follow deliveries closely, so the runs just before this one are the ones to keep.
    if (this.#runs.length > RUNS_MAX) this.#runs = this.#runs.slice(Math.max(0, index - RUNS_MAX / 2), index + 1);
  }

  #firstEndingAfter(offset: number): number {
    let low = 0;
    for (let high = this.#runs.length; low < high;) {
      const middle = (low + high) >> 1;
      if ((this.#runs[middle]?.endOffset ?? 0) > offset) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
