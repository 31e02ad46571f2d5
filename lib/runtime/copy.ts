/** `fill` is a plain memcpy, whereas `copy` and `set` move unaligned shared memory one byte at a time. */
export function copyInto(target: Buffer, at: number, source: Buffer): Buffer {
  return target.fill(source, at, at + source.length);
}
