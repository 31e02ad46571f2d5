import type { DelayPage } from '../../../proto/generated/geminga/DelayPage.js';
import { FieldReader } from '../../../lib/wire/field-reader.js';
import { writeVarint } from '../../../lib/wire/varint.js';

const CELLS = 4;
export const ROW_BYTES = 8 * CELLS;

/** Rows are in the order of their times, and then of their offsets. */
export interface RowKey {
  readonly timeMs: number;
  readonly offset: number;
}

/**
 * A list of delayed entries, with no object for each. Large ones are reused: the memory of one that has lived through
 * two minor collections comes back only with a full one.
 */
export class Rows {
  count = 0;
  #cells: Float64Array;

  constructor(capacity = 1) {
    this.#cells = new Float64Array(CELLS * capacity);
  }

  /** Replaces its rows with the page's. */
  readPage({ origins, rows: bytes, firstOffset, sequenceBases }: DelayPage): this {
    const reader = new FieldReader().reset(bytes, 0, bytes.length);
    this.count = 0;
    for (let timeMs = 0; reader.at < reader.end;) {
      timeMs += reader.number();
      const offset = firstOffset + reader.number();
      const place = reader.number();
      this.push(timeMs, offset, origins[place] ?? 0, (sequenceBases[place] ?? 0) + reader.number());
    }
    return this;
  }

  timeAt(index: number): number {
    return this.#cells[CELLS * index] ?? 0;
  }

  offsetAt(index: number): number {
    return this.#cells[CELLS * index + 1] ?? 0;
  }

  originAt(index: number): number {
    return this.#cells[CELLS * index + 2] ?? 0;
  }

  sequenceAt(index: number): number {
    return this.#cells[CELLS * index + 3] ?? 0;
  }

  isBefore(index: number, timeMs: number, offset: number): boolean {
    return (this.timeAt(index) - timeMs || this.offsetAt(index) - offset) < 0;
  }

  push(timeMs: number, offset: number, origin: number, sequence: number): void {
    const at = CELLS * this.count++;
    if (at === this.#cells.length) {
      const grown = new Float64Array(Math.max(CELLS, 2 * at));
      grown.set(this.#cells);
      this.#cells = grown;
    }
    const cells = this.#cells;
    cells[at] = timeMs;
    cells[at + 1] = offset;
    cells[at + 2] = origin;
    cells[at + 3] = sequence;
  }

  pushFrom(other: Rows, index: number): void {
    this.push(other.timeAt(index), other.offsetAt(index), other.originAt(index), other.sequenceAt(index));
  }

  filter(isKept: (index: number) => boolean): Rows {
    const kept = new Rows();
    for (let index = 0; index < this.count; index++) if (isKept(index)) kept.pushFrom(this, index);
    return kept;
  }

  /** Like `filter`, in place. */
  retain(isKept: (index: number) => boolean): void {
    const { count } = this;
    this.count = 0;
    for (let index = 0; index < count; index++) if (isKept(index)) this.pushFrom(this, index);
  }

  /** Gives back its spare room, if that is most of it. */
  trim(): void {
    if (this.#cells.length > 4 * CELLS * (this.count + 1)) this.#cells = this.#cells.slice(0, CELLS * this.count);
  }

  sorted(): Rows {
    const sorted = new Rows(this.count);
    for (const index of this.#indexesByKey()) sorted.pushFrom(this, index);
    return sorted;
  }

  /** The rows that it has at the first step, each page in the place of the last. It may only grow meanwhile. */
  *sortedPages(rowsAPage: number): Generator<Rows, void> {
    const page = new Rows(rowsAPage);
    for (const index of this.#indexesByKey()) {
      page.pushFrom(this, index);
      if (page.count < rowsAPage) continue;
      yield page;
      page.count = 0;
    }
    yield page;
  }

  indexesByOffset(): number[] {
    return this.#indexes().sort((one, other) => this.offsetAt(one) - this.offsetAt(other));
  }

  /** For sorted rows. */
  toPage(): DelayPage {
    const origins: number[] = [];
    const sequenceBases: number[] = [];
    let firstOffset = this.offsetAt(0);
    for (let index = 0; index < this.count; index++) {
      firstOffset = Math.min(firstOffset, this.offsetAt(index));
      let place = origins.indexOf(this.originAt(index));
      if (place < 0) place = origins.push(this.originAt(index)) - 1;
      sequenceBases[place] = Math.min(sequenceBases[place] ?? Infinity, this.sequenceAt(index));
    }
    const bytes = Buffer.allocUnsafe(ROW_BYTES * this.count);
    let at = 0;
    for (let index = 0, timeMs = 0; index < this.count; timeMs = this.timeAt(index++)) {
      const place = origins.indexOf(this.originAt(index));
      at = writeVarint(bytes, at, this.timeAt(index) - timeMs);
      at = writeVarint(bytes, at, this.offsetAt(index) - firstOffset);
      at = writeVarint(bytes, at, place);
      at = writeVarint(bytes, at, this.sequenceAt(index) - (sequenceBases[place] ?? 0));
    }
    return { origins, rows: bytes.subarray(0, at), firstOffset, sequenceBases };
  }

  #indexesByKey(): number[] {
    return this.#indexes().sort(
      (one, other) => this.timeAt(one) - this.timeAt(other) || this.offsetAt(one) - this.offsetAt(other),
    );
  }

  #indexes(): number[] {
    const indexes: number[] = [];
    for (let index = 0; index < this.count; index++) indexes.push(index);
    return indexes;
  }
}
