import protobuf from 'protobufjs';

const VARINT_BYTES_MAX = 10;

/** protobufjs 7 takes any 32-bit varint of over five bytes to have ten, and so loses its place after a shorter one. */
export class ExactReader extends protobuf.BufferReader {
  override uint32(): number {
    const end = Math.min(this.len, this.pos + VARINT_BYTES_MAX);
    for (let value = 0, shift = 0; this.pos < end; shift += 7) {
      const byte = this.buf[this.pos++] ?? 0;
      if (shift < 32) value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value >>> 0;
    }
    throw new RangeError('a number is cut short, or longer than ten bytes');
  }

  /** Any bit makes it true, even one beyond the 32nd. */
  override bool(): boolean {
    let at = this.pos;
    if (this.uint32() !== 0) return true;
    while (at < this.pos && ((this.buf[at] ?? 0) & 0x7f) === 0) at++;
    return at < this.pos;
  }
}
