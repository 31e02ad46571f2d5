import type { Writable } from 'node:stream';

/*
 * A data stream carries a bookie's Add or Ask call on a plain TCP or TLS connection to its gRPC port. Blocks travel
 * beside their message and not inside it, so that no codec copies them. Each side sends frames, in little-endian:
 *
 *    0  u8   kind                    9       the message
 *    1  u32  size of the message             then the blocks, end to end
 *    5  u32  size of the blocks
 *
 * The caller's first frame names the call, with the bookie's id as its message. A later version takes new kinds for that.
 * A failure has its cause as text, and is the last frame. In every other frame the message is the call's own.
 */
export const KINDS = { message: 0, failure: 1, Add: 2, Ask: 3 } as const;
export const FRAME_HEADER_BYTES = 9;
export const DATA_FRAME_BYTES_MAX = 32 << 20;
export const NO_BYTES: Buffer = Buffer.alloc(0);

export type CallName = 'Add' | 'Ask';

/** By a connection's first byte. HTTP/2 begins with a letter. */
export function callOf(kind: number | undefined): CallName | undefined {
  return kind === KINDS.Add ? 'Add' : kind === KINDS.Ask ? 'Ask' : undefined;
}

/** Writes all that comes before the blocks, and returns its size. */
export function writeFrameHead(target: Buffer, kind: number, message: Uint8Array, blocksBytes: number): number {
  target[0] = kind;
  target.writeUInt32LE(message.length, 1);
  target.writeUInt32LE(blocksBytes, 5);
  target.set(message, FRAME_HEADER_BYTES);
  return FRAME_HEADER_BYTES + message.length;
}

export function frameHead(kind: number, message: Uint8Array, blocksBytes = 0): Buffer {
  const head = Buffer.allocUnsafe(FRAME_HEADER_BYTES + message.length);
  writeFrameHead(head, kind, message, blocksBytes);
  return head;
}

/** In one system call. */
export function writeChunks(socket: Writable, chunks: readonly Buffer[], written?: () => void): void {
  socket.cork();
  for (const [index, chunk] of chunks.entries()) socket.write(chunk, index === chunks.length - 1 ? written : undefined);
  socket.uncork();
}
