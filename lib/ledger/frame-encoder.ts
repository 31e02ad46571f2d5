import { Bookie } from '../../proto/bookie.js';
import type { TurnScheduler, TurnTask } from '../runtime/turn.js';
import { FRAME_HEADER_BYTES, KINDS, NO_BYTES, writeFrameHead } from './data-frames.js';
import type { Frame } from './network.js';

const RECOVERY = Bookie.service.Add.requestSerialize({ recovery: true });
/** A smaller block is cheaper to copy than to write on its own. */
const UNCOPIED_BYTES_MIN = 16 << 10;
const REMEMBERED_FRAMES_MAX = 16;

function encode(frame: Frame): Buffer[] {
  const message = frame.recovery ? RECOVERY : NO_BYTES;
  let copiedBytes = FRAME_HEADER_BYTES + message.length;
  for (const { bytes } of frame.blocks) if (bytes.length < UNCOPIED_BYTES_MIN) copiedBytes += bytes.length;
  const copies = Buffer.allocUnsafe(copiedBytes);
  const chunks: Buffer[] = [];
  let start = 0;
  let end = writeFrameHead(copies, KINDS.message, message, frame.sizeBytes);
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
 * Turns a frame into the chunks that carry it on a data stream. Large blocks are not copied, and small ones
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
