/** Node has a pool of its own for the smallest, and the allocator does well enough up to here. */
const LENT_BYTES_MIN = 32 << 10;
const SIZE_STEP_BYTES = 32 << 10;
const SPARE_BYTES_MAX = 12 << 20;

const lent = new WeakSet<ArrayBufferLike>();
/** Oldest first. */
const spares: ArrayBufferLike[] = [];
let spareBytes = 0;

/**
 * Like `Buffer.allocUnsafe`. Large buffers that are left to the collector cost page faults and full collections, so
 * one that is given back is used again.
 */
export function borrowBuffer(sizeBytes: number): Buffer {
  if (sizeBytes < LENT_BYTES_MIN) return Buffer.allocUnsafe(sizeBytes);
  const found = spares.findLastIndex(({ byteLength }) => byteLength >= sizeBytes && byteLength <= 1.5 * sizeBytes);
  const [spare] = found < 0 ? [] : spares.splice(found, 1);
  spareBytes -= spare?.byteLength ?? 0;
  const memory = spare ?? Buffer.allocUnsafeSlow(Math.ceil(sizeBytes / SIZE_STEP_BYTES) * SIZE_STEP_BYTES).buffer;
  lent.add(memory);
  return Buffer.from(memory, 0, sizeBytes);
}

/** Takes any view of a borrowed buffer, of which no view may be used again. Other buffers are ignored. */
export function returnBuffer({ buffer: memory }: Uint8Array): void {
  if (!lent.delete(memory)) return;
  spares.push(memory);
  spareBytes += memory.byteLength;
  while (spareBytes > SPARE_BYTES_MAX) spareBytes -= spares.shift()?.byteLength ?? 0;
}
