import type { DelayFloor } from '../../../proto/generated/geminga/DelayFloor.js';

/** Later than any time that an entry is taken to name. */
export const NEVER_MS = Number.MAX_SAFE_INTEGER;

/**
 * For each offset, a time. An entry that was due by then is left out of the index, and is delivered in the order of the
 * log like any other. It never changes.
 */
export class Floors {
  static readonly NONE = new Floors([]);

  /** In order. Before the first step the floor is 0. */
  constructor(private readonly steps: readonly DelayFloor[]) {}

  at(offset: number): number {
    for (let index = this.steps.length - 1, step; (step = this.steps[index]); index--) {
      if (step.firstOffset <= offset) return step.throughMs;
    }
    return 0;
  }

  /** At least the other floor, or the time, throughout a half-open range of offsets. */
  raised(firstOffset: number, endOffset: number, least: Floors | number): Floors {
    if (endOffset <= firstOffset) return this;
    const other = typeof least === 'number' ? new Floors([{ firstOffset, throughMs: least }]) : least;
    const edges = [...this.steps, ...other.steps].map((step) => step.firstOffset);
    const steps: DelayFloor[] = [];
    for (const edge of [...edges, firstOffset, endOffset].sort((one, another) => one - another)) {
      const throughMs = Math.max(this.at(edge), edge >= firstOffset && edge < endOffset ? other.at(edge) : 0);
      if (throughMs !== (steps.at(-1)?.throughMs ?? 0)) steps.push({ firstOffset: edge, throughMs });
    }
    return new Floors(steps);
  }

  /** The steps that describe a half-open range of offsets. */
  within(firstOffset: number, endOffset: number): DelayFloor[] {
    const later = this.steps.filter((step) => step.firstOffset > firstOffset && step.firstOffset < endOffset);
    return [{ firstOffset, throughMs: this.at(firstOffset) }, ...later];
  }

  exceeds(other: Floors, firstOffset: number, endOffset: number): boolean {
    const steps = [...this.within(firstOffset, endOffset), ...other.within(firstOffset, endOffset)];
    return steps.some((step) => this.at(step.firstOffset) > other.at(step.firstOffset));
  }
}
