import type { TurnScheduler, TurnTask } from '../runtime/turn.js';
import type { Frame } from './network.js';

/** gRPC puts a compression flag and a 32-bit length before each message. */
export const MESSAGE_PREFIX_BYTES = 5;
// The protobuf tags of AddFrame's fields.
const BLOCKS_TAG = 0x0a;
const RECOVERY_TAG = 0x10;
const HEAD_BYTES_MAX = MESSAGE_PREFIX_BYTES + 8;
/** A smaller block is cheaper to copy than to write on its own. */
const UNCOPIED_BYTES_MIN = 16 << 10;
const REMEMBERED_FRAMES_MAX = 16;

/** Writes all that comes before the blocks, and returns its size. */
function writeHead(bytes: Buffer, { sizeBytes, recovery }: Frame): number {
  let at = MESSAGE_PREFIX_BYTES;
  if (recovery) {
    bytes[at++] = RECOVERY_TAG;
    bytes[at++] = 1;
  }
  bytes[at++] = BLOCKS_TAG;
  let length = sizeBytes;
  for (; length > 0x7f; length >>>= 7) bytes[at++] = (length & 0x7f) | 0x80;
  bytes[at++] = length;
  bytes[0] = 0;
  bytes.writeUInt32BE(at - MESSAGE_PREFIX_BYTES + sizeBytes, 1);
  return at;
}

function encode(frame: Frame): Buffer[] {
  let copiedBytes = HEAD_BYTES_MAX;
  for (const { bytes } of frame.blocks) if (bytes.length < UNCOPIED_BYTES_MIN) copiedBytes += bytes.length;
  const copies = Buffer.allocUnsafe(copiedBytes);
  const chunks: Buffer[] = [];
  let start = 0;
  let end = writeHead(copies, frame);
  for (const { bytes } of frame.blocks) {
    if (bytes.length < UNCOPIED_BYTES_MIN) {
      copies.set(bytes, end);
      end += bytes.length;
    } else {
      if (end > start) chunks.push(copies.subarray(start, end));
      chunks.push(bytes);
      start = end;
    }
  }
  if (end > start) chunks.push(copies.subarray(start, end));
  return chunks;
}

function isSame(one: Frame, other: Frame): boolean {
  return (
    one.sizeBytes === other.sizeBytes &&
    one.recovery === other.recovery &&
    one.blocks.every((block, index) => block === other.blocks[index])
  );
}

/**
 * Turns a frame into the chunks of one gRPC message that holds an AddFrame. Large blocks are not copied, and small ones
 * only once for all bookies that get the same frame in a turn.
 */
export class FrameEncoder implements TurnTask {
  #remembered: { readonly frame: Frame; readonly chunks: readonly Buffer[] }[] = [];

  constructor(private readonly atTurnEnd: TurnScheduler) {}

  encode(frame: Frame): readonly Buffer[] {
    for (const earlier of this.#remembered) if (isSame(earlier.frame, frame)) return earlier.chunks;
    const chunks = encode(frame);
    if (this.#remembered.length === 0) this.atTurnEnd(this);
    if (this.#remembered.length < REMEMBERED_FRAMES_MAX) this.#remembered.push({ frame, chunks });
    return chunks;
  }

  endTurn(): void {
    this.#remembered = [];
  }
}
