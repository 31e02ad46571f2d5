import { writeVarint } from '../../../lib/wire/varint.js';

/*
 * The first byte says which of two forms follows, whichever is shorter.
 *
 *   0  a bitmap, lowest bit first, that begins at the start rounded down to a multiple of 8
 *   1  varints. For each range: twice its length, plus 1 if the hole after it is not of length 1, and then that length
 */
const BITMAP = 0;
const LENGTHS = 1;

const SLAB_BYTES_MAX = 32 << 10;

const BITS_IN_BYTE = Uint8Array.from({ length: 256 }, (_, byte) => byte.toString(2).replaceAll('0', '').length);

const baseOf = (start: number): number => start - (start % 8);

export const lowestBit = (bits: number): number => 31 - Math.clz32(bits & -bits);

/** Sets a half-open range of bits, as far as they are in the bitmap. */
export function setBits(bitmap: Uint8Array, from: number, to: number): void {
  const end = Math.min(to, 8 * bitmap.length);
  for (let bit = Math.max(0, from); bit < end;) {
    const count = Math.min(end - bit, 8 - (bit & 7));
    bitmap[bit >> 3] = (bitmap[bit >> 3] ?? 0) | (((1 << count) - 1) << (bit & 7));
    bit += count;
  }
}

function packLengths(bounds: readonly number[], bytesMax: number): Buffer | undefined {
  const bytes = Buffer.allocUnsafe(Math.min(bytesMax, 8 * bounds.length) + 17);
  let at = bytes.writeUInt8(LENGTHS);
  for (let index = 0; index < bounds.length; index += 2) {
    const end = bounds[index + 1] ?? 0;
    const hole = (bounds[index + 2] ?? end + 1) - end;
    at = writeVarint(bytes, at, 2 * (end - (bounds[index] ?? 0)) + Number(hole !== 1));
    if (hole !== 1) at = writeVarint(bytes, at, hole);
    if (at > bytesMax) return undefined;
  }
  return bytes.subarray(0, at);
}

function packBitmap(bounds: readonly number[], base: number, sizeBytes: number): Buffer {
  const bytes = Buffer.allocUnsafe(sizeBytes).fill(BITMAP);
  for (let at = 0; at < bounds.length; at += 2) {
    setBits(bytes, 8 + (bounds[at] ?? 0) - base, 8 + (bounds[at + 1] ?? 0) - base);
  }
  return bytes;
}

/** A page of ranges in a byte or two each, or less, as they are also stored. It never changes. */
export class PackedRanges {
  readonly end: number;
  readonly size: number = 0;

  /** Its bytes are a part of `slab`, since a buffer of its own would cost more than they do. */
  constructor(
    readonly start: number,
    private readonly slab: Buffer,
    private readonly firstAt = 0,
    private readonly endAt = slab.length,
  ) {
    if (slab[firstAt] === BITMAP) {
      for (let at = firstAt + 1; at < endAt; at++) this.size += BITS_IN_BYTE[slab[at] ?? 0] ?? 0;
      this.end = baseOf(start) + 8 * (endAt - firstAt - 2) + 32 - Math.clz32(slab[endAt - 1] ?? 0);
    } else if (slab[firstAt] === LENGTHS) {
      let [size, lastEnd] = [0, start];
      this.walkLengths((rangeStart, rangeEnd) => {
        size += rangeEnd - rangeStart;
        lastEnd = rangeEnd;
        return true;
      });
      this.size = size;
      this.end = lastEnd;
    } else {
      throw new Error(`packed ranges have the form ${String(slab[firstAt])}: upgrade Geminga`);
    }
  }

  /** Takes `[start, end, start, end, …]`. */
  static of(bounds: readonly number[]): PackedRanges {
    const start = bounds[0] ?? 0;
    const bitmapBytes = 1 + Math.ceil(((bounds.at(-1) ?? 0) - baseOf(start)) / 8);
    return new PackedRanges(start, packLengths(bounds, bitmapBytes) ?? packBitmap(bounds, baseOf(start), bitmapBytes));
  }

  get bytes(): Buffer {
    return this.slab.subarray(this.firstAt, this.endAt);
  }

  unpack(): number[] {
    const { slab, firstAt, endAt } = this;
    const bounds: number[] = [];
    if (slab[firstAt] === LENGTHS) {
      this.walkLengths((start, end) => bounds.push(start, end) > 0);
      return bounds;
    }
    // A bound is wherever a bit differs from the one before it.
    for (let at = firstAt + 1, carry = 0, base = baseOf(this.start); at < endAt; at++, base += 8) {
      const byte = slab[at] ?? 0;
      for (let edges = (byte ^ ((byte << 1) | carry)) & 255; edges !== 0; edges &= edges - 1) {
        bounds.push(base + lowestBit(edges));
      }
      carry = byte >> 7;
    }
    if (bounds.length % 2 === 1) bounds.push(this.end);
    return bounds;
  }

  /** For a value before the end. */
  firstMissing(value: number): number {
    if (value < this.start) return value;
    const { slab, firstAt, endAt } = this;
    if (slab[firstAt] === LENGTHS) {
      let missing = value;
      this.walkLengths((start, end) => {
        if (start <= value && value < end) missing = end;
        return end <= value;
      });
      return missing;
    }
    const base = baseOf(this.start);
    for (let at = (value - base) >> 3, passed = (value - base) & 7; firstAt + 1 + at < endAt; at++, passed = 0) {
      const clear = ~(slab[firstAt + 1 + at] ?? 0) & (255 << passed) & 255;
      if (clear !== 0) return base + 8 * at + lowestBit(clear);
    }
    return this.end;
  }

  /** Sets the bits of its members in a bitmap that begins at a multiple of 8. */
  paint(bitmap: Uint8Array, base: number): void {
    const { slab, firstAt, endAt } = this;
    if (slab[firstAt] === LENGTHS) {
      this.walkLengths((start, end) => {
        setBits(bitmap, start - base, end - base);
        return true;
      });
      return;
    }
    const shift = (baseOf(this.start) - base) / 8 - firstAt - 1;
    for (let at = Math.max(firstAt + 1, -shift); at < endAt && at + shift < bitmap.length; at++) {
      bitmap[at + shift] = (bitmap[at + shift] ?? 0) | (slab[at] ?? 0);
    }
  }

  /** For as long as `visit` says so. A `#` method would add a field to every page. */
  private walkLengths(visit: (start: number, end: number) => boolean): void {
    const { slab, endAt } = this;
    for (let at = this.firstAt + 1, start = this.start, isHole = false; at < endAt;) {
      let byte = slab[at++] ?? 0;
      const isOdd: boolean = (byte & 1) === 1;
      let value = byte & 127;
      for (let scale = 128; byte >= 128; scale *= 128) value += ((byte = slab[at++] ?? 0) & 127) * scale;
      if (isHole) {
        start += value;
        isHole = false;
        continue;
      }
      const end = start + Math.floor(value / 2);
      if (!visit(start, end)) return;
      start = isOdd ? end : end + 1;
      isHole = isOdd;
    }
  }
}

/**
 * Lays one set's pages end to end, outside the heap: a service lets its heap grow to five times what is alive in it. A
 * slab is freed with its last page.
 */
export class Slabs {
  /** How many pages it has taken. */
  pageCount = 0;
  #slab = Buffer.alloc(0);
  #at = 0;

  keep({ start, bytes }: PackedRanges): PackedRanges {
    if (this.#at + bytes.length > this.#slab.length) {
      this.#slab = Buffer.allocUnsafeSlow(Math.max(bytes.length, Math.min(SLAB_BYTES_MAX, 2 * this.#slab.length)));
      this.#at = 0;
    }
    const firstAt = this.#at;
    this.#at += bytes.copy(this.#slab, firstAt);
    this.pageCount++;
    return new PackedRanges(start, this.#slab, firstAt, this.#at);
  }
}
