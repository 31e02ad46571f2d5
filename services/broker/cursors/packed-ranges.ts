import { writeVarint } from '../../../lib/wire/varint.js';

/*
 * The first byte says which of two forms follows, whichever is shorter.
 *
 *   0  a bitmap, lowest bit first, that begins at the start rounded down to a multiple of 8
 *   1  varints. For each range: twice its length, plus 1 if the hole after it is not of length 1, and then that length
 */
const BITMAP = 0;
const LENGTHS = 1;

const BITS_IN_BYTE = Uint8Array.from({ length: 256 }, (_, byte) => byte.toString(2).replaceAll('0', '').length);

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

/** Some hundreds of ranges in a byte or two each, or less, as they are also stored. It never changes. */
export class PackedRanges {
  readonly end: number;
  readonly size: number = 0;
  /** A byte a character. A buffer would cost more than these few bytes do. */
  readonly #text: string;

  constructor(
    readonly start: number,
    bytes: Buffer,
  ) {
    this.#text = bytes.toString('latin1');
    if (bytes[0] === BITMAP) {
      for (let at = 1; at < bytes.length; at++) this.size += BITS_IN_BYTE[bytes[at] ?? 0] ?? 0;
      this.end = this.#base + 8 * (bytes.length - 2) + 32 - Math.clz32(bytes.at(-1) ?? 0);
    } else if (bytes[0] === LENGTHS) {
      let [size, lastEnd] = [0, start];
      this.#walkLengths((rangeStart, rangeEnd) => {
        size += rangeEnd - rangeStart;
        lastEnd = rangeEnd;
        return true;
      });
      this.size = size;
      this.end = lastEnd;
    } else {
      throw new Error(`packed ranges have the form ${String(bytes[0])}: upgrade Geminga`);
    }
  }

  /** Takes `[start, end, start, end, …]`. */
  static of(bounds: readonly number[]): PackedRanges {
    const start = bounds[0] ?? 0;
    const base = start - (start % 8);
    const bitmapBytes = 1 + Math.ceil(((bounds.at(-1) ?? 0) - base) / 8);
    return new PackedRanges(start, packLengths(bounds, bitmapBytes) ?? packBitmap(bounds, base, bitmapBytes));
  }

  get bytes(): Buffer {
    return Buffer.from(this.#text, 'latin1');
  }

  unpack(): number[] {
    const text = this.#text;
    const bounds: number[] = [];
    if (text.charCodeAt(0) === LENGTHS) {
      this.#walkLengths((start, end) => bounds.push(start, end) > 0);
      return bounds;
    }
    // A bound is wherever a bit differs from the one before it.
    for (let at = 1, carry = 0, base = this.#base; at < text.length; at++, base += 8) {
      const byte = text.charCodeAt(at);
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
    const text = this.#text;
    if (text.charCodeAt(0) === LENGTHS) {
      let missing = value;
      this.#walkLengths((start, end) => {
        if (start <= value && value < end) missing = end;
        return end <= value;
      });
      return missing;
    }
    const base = this.#base;
    for (let at = (value - base) >> 3, passed = (value - base) & 7; at + 1 < text.length; at++, passed = 0) {
      const clear = ~text.charCodeAt(at + 1) & (255 << passed) & 255;
      if (clear !== 0) return base + 8 * at + lowestBit(clear);
    }
    return this.end;
  }

  /** Sets the bits of its members in a bitmap that begins at a multiple of 8. */
  paint(bitmap: Uint8Array, base: number): void {
    const text = this.#text;
    if (text.charCodeAt(0) === LENGTHS) {
      this.#walkLengths((start, end) => {
        setBits(bitmap, start - base, end - base);
        return true;
      });
      return;
    }
    const shift = (this.#base - base) / 8 - 1;
    for (let at = Math.max(1, -shift); at < text.length && at + shift < bitmap.length; at++) {
      bitmap[at + shift] = (bitmap[at + shift] ?? 0) | text.charCodeAt(at);
    }
  }

  get #base(): number {
    return this.start - (this.start % 8);
  }

  /** For as long as `visit` says so. */
  #walkLengths(visit: (start: number, end: number) => boolean): void {
    const text = this.#text;
    for (let at = 1, start = this.start, isHole = false; at < text.length;) {
      let byte = text.charCodeAt(at++);
      const isOdd: boolean = (byte & 1) === 1;
      let value = byte & 127;
      for (let scale = 128; byte >= 128; scale *= 128) value += ((byte = text.charCodeAt(at++)) & 127) * scale;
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
