import { RangeSet } from '../cursors/range-set.js';
import type { DelayBudget } from './delay-budget.js';
import { Rows } from './rows.js';

/** The sequences of some rows, by origin. */
export type Marks = Map<number, RangeSet>;

export function marksOf(marks: Marks, origin: number): RangeSet {
  let sequences = marks.get(origin);
  if (!sequences) marks.set(origin, (sequences = new RangeSet()));
  return sequences;
}

/** A table that cannot be written takes no more rows at this many times its usual limits. */
const OVERRUN = 4;

/** The newest rows of an index, which are in no run yet. They are not sorted. */
export class Table {
  rows = new Rows();
  /** The least among the rows. */
  firstMs = Infinity;
  firstOffset = Infinity;
  #marks: Marks | undefined;
  #chargedRows = 0;

  constructor(private readonly budget: DelayBudget) {}

  get isSmall(): boolean {
    return this.rows.count <= this.budget.limits.checkpointRowsMax;
  }

  /** Whether it is over its own limit, or takes more than its share of a broker that is over the common one. */
  get isLarge(): boolean {
    const { limits, largeTableRows, largeTables } = this.budget;
    const { count } = this.rows;
    if (count >= limits.tableRowsMax) return true;
    return !this.isSmall && largeTableRows > limits.brokerTableRowsMax && count * largeTables >= largeTableRows;
  }

  get isFull(): boolean {
    const { limits, largeTableRows } = this.budget;
    if (this.isSmall) return false;
    return this.rows.count >= OVERRUN * limits.tableRowsMax || largeTableRows >= OVERRUN * limits.brokerTableRowsMax;
  }

  /** The result stays as it is when the table changes. */
  get marks(): Marks {
    if (this.#marks) return this.#marks;
    const { rows } = this;
    const marks: Marks = new Map();
    this.#marks = marks;
    for (let index = 0; index < rows.count; index++) marksOf(marks, rows.originAt(index)).add(rows.sequenceAt(index));
    return marks;
  }

  add(timeMs: number, offset: number, origin: number, sequence: number): void {
    this.rows.push(timeMs, offset, origin, sequence);
    this.firstMs = Math.min(this.firstMs, timeMs);
    this.firstOffset = Math.min(this.firstOffset, offset);
    this.#onChanged();
  }

  replace(rows: Rows): void {
    this.rows = rows;
    this.firstMs = this.firstOffset = Infinity;
    for (let index = 0; index < rows.count; index++) {
      this.firstMs = Math.min(this.firstMs, rows.timeAt(index));
      this.firstOffset = Math.min(this.firstOffset, rows.offsetAt(index));
    }
    this.#onChanged();
  }

  keep(isKept: (timeMs: number, offset: number) => boolean): void {
    const { rows } = this;
    rows.retain((index) => isKept(rows.timeAt(index), rows.offsetAt(index)));
    this.replace(rows);
  }

  #onChanged(): void {
    const charge = this.isSmall ? 0 : this.rows.count;
    this.budget.largeTables += Math.sign(charge) - Math.sign(this.#chargedRows);
    this.budget.largeTableRows += charge - this.#chargedRows;
    this.#chargedRows = charge;
    this.#marks = undefined;
  }
}
