import { lowestBit, PackedRanges, setBits, Slabs } from './packed-ranges.js';

/** An open page is `[start, end, start, end, …]`. No page is empty. */
export type RangePage = readonly number[] | PackedRanges;
type Page = number[] | PackedRanges;

const PAGE_BOUNDS_MAX = 4096;
/** An insertion moves half a page, so a page that gets them is split sooner. */
const SPLIT_AFTER_BOUNDS = 1024;
/** Past either, all pages are packed. The second counts what has been unpacked since. */
const OPEN_PAGES_MAX = 256;
const UNPACKED_BOUNDS_MAX = 1 << 16;
/** A set that grows at its end mostly changes in this many of its last pages. */
const TAIL_PAGES = 2;

const scratchBitmap = new Uint8Array(1024);

const startOf = (page: Page): number => (Array.isArray(page) ? (page[0] ?? 0) : page.start);
const endOf = (page: Page): number => (Array.isArray(page) ? (page[page.length - 1] ?? 0) : page.end);

export const boundsOf = (page: RangePage): readonly number[] => (page instanceof PackedRanges ? page.unpack() : page);

/** Where the first range is that ends after the value. */
function rangeAfter(bounds: readonly number[], value: number): number {
  let low = 0;
  for (let high = bounds.length >> 1; low < high;) {
    const middle = (low + high) >> 1;
    if ((bounds[2 * middle + 1] ?? 0) > value) high = middle;
    else low = middle + 1;
  }
  return 2 * low;
}

/**
 * A set of whole numbers, kept as sorted half-open ranges that never touch. The ranges are split into pages, so a change
 * costs the same with a million holes as with ten. Pages that have not changed lately are packed, and read as they are.
 */
export class RangeSet {
  readonly #pages: Page[] = [];
  #size = 0;
  #openPages = 0;
  #unpackedBounds = 0;
  #slabs: Slabs | undefined;
  // Where the last `#open` stopped. Fields rather than a result, so that it allocates nothing.
  #pageIndex = 0;
  #at = 0;

  get size(): number {
    return this.#size;
  }

  get first(): number | undefined {
    const page = this.#pages[0];
    return page && startOf(page);
  }

  /** Good until the set changes. */
  get pages(): readonly RangePage[] {
    return this.#pages;
  }

  has(value: number): boolean {
    return this.firstMissing(value) !== value;
  }

  /** The least number from `value` on that is not in the set. */
  firstMissing(value: number): number {
    const page = this.#pages[this.#pageAfter(value)];
    if (!page) return value;
    if (!Array.isArray(page)) return page.firstMissing(value);
    const at = rangeAfter(page, value);
    return (page[at] ?? Infinity) <= value ? (page[at + 1] ?? value) : value;
  }

  /** The least number from `value` on that is in neither set. Where the two alternate, it looks at eight at a time. */
  firstMissingFromBoth(other: RangeSet, value: number): number {
    for (let from = value; ;) {
      const leapt = other.firstMissing(this.firstMissing(from));
      if (!this.has(leapt)) return leapt;
      const base = leapt - (leapt % 8);
      setBits(scratchBitmap.fill(0), 0, leapt - base);
      this.#paint(scratchBitmap, base);
      other.#paint(scratchBitmap, base);
      const at = scratchBitmap.findIndex((byte) => byte !== 255);
      if (at >= 0) return base + 8 * at + lowestBit(~(scratchBitmap[at] ?? 0));
      from = base + 8 * scratchBitmap.length;
    }
  }

  /** Returns how many of the numbers were new. */
  add(start: number, end: number = start + 1): number {
    if (end <= start) return 0;
    const lastPage = this.#pages[this.#pages.length - 1];
    if (Array.isArray(lastPage) && lastPage[lastPage.length - 1] === start) {
      lastPage[lastPage.length - 1] = end;
    } else if (!lastPage || endOf(lastPage) < start) {
      this.#append(start, end);
    } else if (!this.#fillGap(start, end)) {
      // Take out whatever the range overlaps or touches, then put in their union.
      const sizeBefore = this.#size;
      const unionStart = Math.min(start, this.#open(start - 1)?.[this.#at] ?? Infinity);
      const unionEnd = this.firstMissing(end);
      this.remove(unionStart, unionEnd);
      const page = this.#open(unionStart);
      if (page) this.#splice(page, this.#at, unionStart, unionEnd);
      else this.#append(unionStart, unionEnd);
      this.#size += unionEnd - unionStart;
      return this.#size - sizeBefore;
    }
    this.#size += end - start;
    return end - start;
  }

  addPage(page: RangePage): void {
    const lastPage = this.#pages.at(-1);
    if (page instanceof PackedRanges && (!lastPage || endOf(lastPage) < page.start)) {
      this.#pages.push(this.#keep(page));
      this.#size += page.size;
      return;
    }
    const bounds = boundsOf(page);
    for (let at = 0; at < bounds.length; at += 2) this.add(bounds[at] ?? 0, bounds[at + 1] ?? 0);
  }

  /** Returns how many of the numbers were there. */
  remove(start: number, end: number = start + 1): number {
    const sizeBefore = this.#size;
    for (let from = start; from < end;) {
      const pageIndex = this.#pageAfter(from);
      const whole = this.#pages[pageIndex];
      if (!whole || startOf(whole) >= end) break;
      if (!Array.isArray(whole) && from <= whole.start && whole.end <= end) {
        this.#pages.splice(pageIndex, 1);
        this.#size -= whole.size;
        continue;
      }
      const page = this.#openAt(pageIndex, whole, from);
      const at = this.#at;
      const rangeStart = page[at] ?? Infinity;
      const rangeEnd = page[at + 1] ?? Infinity;
      if (rangeStart >= end) break;
      this.#size -= Math.min(end, rangeEnd) - Math.max(from, rangeStart);
      if (rangeStart < from && rangeEnd > end) this.#splice(page, at + 1, from, end);
      else if (rangeStart < from) page[at + 1] = from;
      else if (rangeEnd > end) page[at] = end;
      else if (page.length > 2) page.splice(at, 2);
      else {
        this.#pages.splice(pageIndex, 1);
        this.#openPages--;
      }
      from = rangeEnd;
    }
    return sizeBefore - this.#size;
  }

  countIn(start: number, end: number): number {
    const pages = this.#pages;
    const [first, last] = [this.#pageAfter(start), this.#pageAfter(end)];
    // Most counts are of nearly all the set, so it is quicker to count the rest.
    if (2 * (last - first) <= pages.length) return this.#countInPages(first, last, start, end);
    return this.#size - this.#countInPages(0, first, 0, start) - this.#countInPages(last, pages.length, end, Infinity);
  }

  clear(): void {
    this.#pages.length = this.#size = this.#openPages = 0;
    this.#slabs = undefined;
  }

  *values(): Generator<number> {
    for (const [start, end] of this.ranges()) for (let value = start; value < end; value++) yield value;
  }

  *ranges(): Generator<[start: number, end: number]> {
    for (const page of this.#pages) {
      const bounds = boundsOf(page);
      for (let at = 0; at < bounds.length; at += 2) yield [bounds[at] ?? 0, bounds[at + 1] ?? 0];
    }
  }

  /** The index of the first page that ends after the value. */
  #pageAfter(value: number): number {
    let low = 0;
    for (let high = this.#pages.length; low < high;) {
      const middle = (low + high) >> 1;
      const page = this.#pages[middle];
      if (page && endOf(page) > value) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  /** Stops at the first range that ends after the value, and returns its page, ready to be changed. */
  #open(value: number): number[] | undefined {
    const pageIndex = this.#pageAfter(value);
    const page = this.#pages[pageIndex];
    return page && this.#openAt(pageIndex, page, value);
  }

  #openAt(pageIndex: number, page: Page, value: number): number[] {
    if (!Array.isArray(page)) {
      this.#countOpened();
      this.#pages[pageIndex] = page = page.unpack();
      this.#unpackedBounds += page.length;
    }
    this.#pageIndex = pageIndex;
    this.#at = rangeAfter(page, value);
    return page;
  }

  /** The usual case when acks come out of order: the range falls between two ranges of one page. */
  #fillGap(start: number, end: number): boolean {
    const page = this.#open(start);
    const at = this.#at;
    if (!page || at === 0 || (page[at] ?? 0) < end) return false;
    if (page[at - 1] === start && page[at] === end) page.splice(at - 1, 2);
    else if (page[at - 1] === start) page[at - 1] = end;
    else if (page[at] === end) page[at] = start;
    else this.#splice(page, at, start, end);
    return true;
  }

  #append(start: number, end: number): void {
    const pages = this.#pages;
    const lastPage = pages[pages.length - 1];
    if (Array.isArray(lastPage) && lastPage.length < PAGE_BOUNDS_MAX) {
      lastPage.push(start, end);
      return;
    }
    if (pages.length >= TAIL_PAGES) this.#pack(pages.length - TAIL_PAGES);
    this.#countOpened();
    pages.push([start, end]);
  }

  #splice(page: number[], at: number, bound: number, nextBound: number): void {
    page.splice(at, 0, bound, nextBound);
    if (page.length <= SPLIT_AFTER_BOUNDS) return;
    this.#countOpened(page);
    this.#pages.splice(this.#pageIndex + 1, 0, page.splice(2 * (page.length >> 2)));
  }

  #countOpened(inUse?: number[]): void {
    if (this.#openPages >= OPEN_PAGES_MAX || this.#unpackedBounds >= UNPACKED_BOUNDS_MAX) {
      this.#unpackedBounds = 0;
      for (let index = 0; index < this.#pages.length; index++) if (this.#pages[index] !== inUse) this.#pack(index);
    }
    this.#openPages++;
  }

  #pack(pageIndex: number): void {
    const page = this.#pages[pageIndex];
    if (!Array.isArray(page)) return;
    this.#pages[pageIndex] = this.#keep(PackedRanges.of(page));
    this.#openPages--;
  }

  /** Once a third of what the slabs hold is pages that have changed since, the others are moved together. */
  #keep(packed: PackedRanges): PackedRanges {
    const pages = this.#pages;
    if (!this.#slabs || this.#slabs.pageCount > 1.5 * pages.length) {
      const slabs = (this.#slabs = new Slabs());
      pages.forEach((page, index) => {
        if (!Array.isArray(page)) pages[index] = slabs.keep(page);
      });
    }
    return this.#slabs.keep(packed);
  }

  #countInPages(firstPage: number, lastPage: number, start: number, end: number): number {
    let count = 0;
    for (const page of this.#pages.slice(firstPage, lastPage + 1)) {
      if (startOf(page) >= end) break;
      if (!Array.isArray(page) && start <= page.start && page.end <= end) {
        count += page.size;
        continue;
      }
      const bounds = boundsOf(page);
      for (let at = 0; at < bounds.length; at += 2) {
        count += Math.max(0, Math.min(end, bounds[at + 1] ?? 0) - Math.max(start, bounds[at] ?? 0));
      }
    }
    return count;
  }

  #paint(bitmap: Uint8Array, base: number): void {
    for (let index = this.#pageAfter(base), page; (page = this.#pages[index]); index++) {
      if (startOf(page) >= base + 8 * bitmap.length) return;
      if (!Array.isArray(page)) page.paint(bitmap, base);
      else
        for (let at = 0; at < page.length; at += 2) setBits(bitmap, (page[at] ?? 0) - base, (page[at + 1] ?? 0) - base);
    }
  }
}
