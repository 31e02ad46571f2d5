export const PAGE_BYTES = 4096;
const WASM_PAGE_BYTES = 64 << 10;

declare const WebAssembly: {
  Memory: new (limits: { initial: number; maximum: number; shared: boolean }) => { buffer: ArrayBufferLike };
};

export const pageFloor = (at: number): number => at - (at % PAGE_BYTES);
export const pageCeiling = (at: number): number => pageFloor(at + PAGE_BYTES - 1);

/** In Node only WebAssembly's memory starts on a page. */
function allocate(totalBytes: number, shared: boolean): ArrayBufferLike {
  const pages = Math.ceil(totalBytes / WASM_PAGE_BYTES);
  try {
    return new WebAssembly.Memory({ initial: pages, maximum: pages, shared }).buffer;
  } catch {
    // It reserves gigabytes of address space, which a limit may forbid. Direct I/O is then refused, and the cache used.
    return shared ? new SharedArrayBuffer(totalBytes) : new ArrayBuffer(totalBytes);
  }
}

/** Returns what cuts zeroed buffers that start on a page, as direct I/O needs. */
export function pageMemory(totalBytes: number, threads: 'shared' | 'own'): (sizeBytes: number) => Buffer {
  const buffer = allocate(totalBytes, threads === 'shared');
  let at = 0;
  return (sizeBytes) => {
    const cut = Buffer.from(buffer, at, sizeBytes);
    at += pageCeiling(sizeBytes);
    return cut;
  };
}
