const PAGE_BOUNDS_MAX = 512;
const NO_PAGE: readonly number[] = [];

/**
 * A set of whole numbers, kept as sorted half-open ranges that never touch. The ranges are split into pages, so a change
 * costs the same with a million holes as with ten.
 */
export class RangeSet {
  /** Each page is `[start, end, start, end, …]`, and is never empty. */
  readonly #pages: number[][] = [];
  #size = 0;
  // Where the last `#seek` stopped. Fields rather than a result, so that it allocates nothing.
  #pageIndex = 0;
  #at = 0;

  get size(): number {
    return this.#size;
  }

  get first(): number | undefined {
    return this.#pages[0]?.[0];
  }

  has(value: number): boolean {
    return (this.#seek(value)[this.#at] ?? Infinity) <= value;
  }

  /** The least number from `value` on that is not in the set. */
  firstMissing(value: number): number {
    const page = this.#seek(value);
    return (page[this.#at] ?? Infinity) <= value ? (page[this.#at + 1] ?? value) : value;
  }

  /** Returns how many of the numbers were new. */
  add(start: number, end: number = start + 1): number {
    if (end <= start) return 0;
    const lastPage = this.#pages[this.#pages.length - 1];
    if (lastPage?.[lastPage.length - 1] === start) {
      lastPage[lastPage.length - 1] = end;
      this.#size += end - start;
      return end - start;
    }
    if (this.#fillGap(start, end)) return end - start;
    const sizeBefore = this.#size;
    // Take out whatever the range overlaps or touches, then put in their union.
    const unionStart = Math.min(start, this.#seek(start - 1)[this.#at] ?? Infinity);
    const unionEnd = this.firstMissing(end);
    this.remove(unionStart, unionEnd);
    this.#insert(unionStart, unionEnd);
    return this.#size - sizeBefore;
  }

  /** Returns how many of the numbers were there. */
  remove(start: number, end: number = start + 1): number {
    const sizeBefore = this.#size;
    for (let from = start; from < end;) {
      this.#seek(from);
      const page = this.#pages[this.#pageIndex];
      const at = this.#at;
      const rangeStart = page?.[at] ?? Infinity;
      const rangeEnd = page?.[at + 1] ?? Infinity;
      if (!page || rangeStart >= end) break;
      this.#size -= Math.min(end, rangeEnd) - Math.max(from, rangeStart);
      if (rangeStart < from && rangeEnd > end) this.#splice(page, at + 1, from, end);
      else if (rangeStart < from) page[at + 1] = from;
      else if (rangeEnd > end) page[at] = end;
      else if (page.length > 2) page.splice(at, 2);
      else this.#pages.splice(this.#pageIndex, 1);
      from = rangeEnd;
    }
    return sizeBefore - this.#size;
  }

  countIn(start: number, end: number): number {
    let count = 0;
    for (const [rangeStart, rangeEnd] of this.ranges()) {
      count += Math.max(0, Math.min(end, rangeEnd) - Math.max(start, rangeStart));
    }
    return count;
  }

  clear(): void {
    this.#pages.length = 0;
    this.#size = 0;
  }

  *values(): Generator<number> {
    for (const [start, end] of this.ranges()) for (let value = start; value < end; value++) yield value;
  }

  *ranges(): Generator<[start: number, end: number]> {
    for (const page of this.#pages) {
      for (let at = 0; at < page.length; at += 2) yield [page[at] ?? 0, page[at + 1] ?? 0];
    }
  }

  /** Stops at the first range that ends after `value`, and returns its page. */
  #seek(value: number): readonly number[] {
    let low = 0;
    for (let high = this.#pages.length; low < high;) {
      const middle = (low + high) >> 1;
      const page = this.#pages[middle] ?? NO_PAGE;
      if ((page[page.length - 1] ?? 0) > value) high = middle;
      else low = middle + 1;
    }
    this.#pageIndex = low;
    const page = this.#pages[low] ?? NO_PAGE;
    low = 0;
    for (let high = page.length >> 1; low < high;) {
      const middle = (low + high) >> 1;
      if ((page[2 * middle + 1] ?? 0) > value) high = middle;
      else low = middle + 1;
    }
    this.#at = 2 * low;
    return page;
  }

  /** The usual case when acks come out of order: the range falls between two ranges of one page. */
  #fillGap(start: number, end: number): boolean {
    this.#seek(start);
    const page = this.#pages[this.#pageIndex];
    const at = this.#at;
    if (!page || at === 0 || (page[at] ?? 0) < end) return false;
    if (page[at - 1] === start && page[at] === end) page.splice(at - 1, 2);
    else if (page[at - 1] === start) page[at - 1] = end;
    else if (page[at] === end) page[at] = start;
    else this.#splice(page, at, start, end);
    this.#size += end - start;
    return true;
  }

  #insert(start: number, end: number): void {
    this.#size += end - start;
    this.#seek(start);
    const page = this.#pages[this.#pageIndex];
    const lastPage = this.#pages[this.#pages.length - 1];
    if (page) this.#splice(page, this.#at, start, end);
    else if (lastPage && lastPage.length < PAGE_BOUNDS_MAX) lastPage.push(start, end);
    else this.#pages.push([start, end]);
  }

  #splice(page: number[], at: number, bound: number, nextBound: number): void {
    page.splice(at, 0, bound, nextBound);
    if (page.length > PAGE_BOUNDS_MAX) this.#pages.splice(this.#pageIndex + 1, 0, page.splice(PAGE_BOUNDS_MAX / 2));
  }
}
