export const PAGE_BYTES = 4096;
const WASM_PAGE_BYTES = 64 << 10;

declare const WebAssembly: {
  Memory: new (limits: { initial: number; maximum: number; shared: boolean }) => { buffer: ArrayBufferLike };
};

export const pageFloor = (at: number): number => at - (at % PAGE_BYTES);
export const pageCeiling = (at: number): number => pageFloor(at + PAGE_BYTES - 1);

/** Returns what cuts zeroed buffers that start on a page, as direct I/O needs. In Node only WebAssembly's memory does. */
export function pageMemory(totalBytes: number, threads: 'shared' | 'own'): (sizeBytes: number) => Buffer {
  const pages = Math.ceil(totalBytes / WASM_PAGE_BYTES);
  const { buffer } = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: threads === 'shared' });
  let at = 0;
  return (sizeBytes) => {
    const cut = Buffer.from(buffer, at, sizeBytes);
    at += pageCeiling(sizeBytes);
    return cut;
  };
}
