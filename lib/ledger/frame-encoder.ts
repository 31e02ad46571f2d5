import type { TurnScheduler, TurnTask } from '../runtime/turn.js';
import type { Frame } from './network.js';

// The protobuf tags of AddFrame's fields.
const BLOCKS_TAG = 0x0a;
const RECOVERY_TAG = 0x10;
const OVERHEAD_BYTES_MAX = 8;
const REMEMBERED_FRAMES_MAX = 16;

function encode({ blocks, sizeBytes, recovery }: Frame): Buffer {
  const message = Buffer.allocUnsafe(sizeBytes + OVERHEAD_BYTES_MAX);
  let at = 0;
  message[at++] = BLOCKS_TAG;
  let length = sizeBytes;
  for (; length > 0x7f; length >>>= 7) message[at++] = (length & 0x7f) | 0x80;
  message[at++] = length;
  for (const { bytes } of blocks) {
    message.set(bytes, at);
    at += bytes.length;
  }
  if (recovery) {
    message[at++] = RECOVERY_TAG;
    message[at++] = 1;
  }
  return message.subarray(0, at);
}

function isSame(one: Frame, other: Frame): boolean {
  return (
    one.sizeBytes === other.sizeBytes &&
    one.recovery === other.recovery &&
    one.blocks.every((block, index) => block === other.blocks[index])
  );
}

/** Builds an AddFrame message in one copy, and only once for all bookies that get the same blocks in a turn. */
export class FrameEncoder implements TurnTask {
  #remembered: { readonly frame: Frame; readonly message: Buffer }[] = [];

  constructor(private readonly atTurnEnd: TurnScheduler) {}

  encode(frame: Frame): Buffer {
    for (const earlier of this.#remembered) if (isSame(earlier.frame, frame)) return earlier.message;
    const message = encode(frame);
    if (this.#remembered.length === 0) this.atTurnEnd(this);
    if (this.#remembered.length < REMEMBERED_FRAMES_MAX) this.#remembered.push({ frame, message });
    return message;
  }

  endTurn(): void {
    this.#remembered = [];
  }
}
