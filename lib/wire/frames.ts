/** The peer broke the protocol. Nothing after this point on the connection can be trusted. */
export class ProtocolError extends Error {
  override readonly name = 'ProtocolError';
}

export const MESSAGE_BYTES_MAX = 5 << 20;
/** Clients allow this much for the command and the metadata around a message. */
export const FRAME_BYTES_MAX = MESSAGE_BYTES_MAX + (10 << 10);
export const BATCH_MESSAGES_MAX = 1 << 20;
const SIZE_BYTES = 4;

export interface FrameSink {
  /** The command is `bytes[commandAt, payloadAt)` and the payload, if any, runs on to `end`. */
  onFrame(bytes: Buffer, commandAt: number, payloadAt: number, end: number): void;
}

/** Cuts a byte stream into frames. Only a frame that spans two reads is copied. */
export class FrameSplitter {
  #held: Buffer[] = [];
  #heldBytes = 0;
  /** How many held bytes complete the size field or, once that is known, the frame. */
  #neededBytes = 0;

  constructor(
    private readonly sink: FrameSink,
    private readonly frameBytesMax: number = FRAME_BYTES_MAX,
  ) {}

  push(chunk: Buffer): void {
    let at = 0;
    while (this.#heldBytes > 0 && at < chunk.length) {
      const part = chunk.subarray(at, at + this.#neededBytes - this.#heldBytes);
      at += part.length;
      this.#held.push(part);
      this.#heldBytes += part.length;
      if (this.#heldBytes < this.#neededBytes) {
        // A peer that sends a byte at a time must not cost a buffer object for each.
        if (this.#held.length >= 4096) this.#held = [Buffer.concat(this.#held)];
        return;
      }
      const joined = Buffer.concat(this.#held);
      this.#held = [];
      this.#heldBytes = 0;
      this.#split(joined, 0);
    }
    this.#split(chunk, at);
  }

  #split(bytes: Buffer, from: number): void {
    for (let at = from; at < bytes.length;) {
      const needed = at + SIZE_BYTES <= bytes.length ? SIZE_BYTES + this.#frameSize(bytes, at) : SIZE_BYTES;
      const end = at + needed;
      if (end > bytes.length) {
        this.#held = [bytes.subarray(at)];
        this.#heldBytes = bytes.length - at;
        this.#neededBytes = needed;
        return;
      }
      const commandAt = at + 2 * SIZE_BYTES;
      const payloadAt = commandAt + bytes.readUInt32BE(at + SIZE_BYTES);
      if (payloadAt > end) throw new ProtocolError('a command is longer than its frame');
      this.sink.onFrame(bytes, commandAt, payloadAt, end);
      at = end;
    }
  }

  #frameSize(bytes: Buffer, at: number): number {
    const size = bytes.readUInt32BE(at);
    if (size > this.frameBytesMax) {
      throw new ProtocolError(`a frame of ${size} bytes is over the limit of ${this.frameBytesMax}`);
    }
    if (size <= SIZE_BYTES) throw new ProtocolError(`a frame of ${size} bytes has no room for a command`);
    return size;
  }
}
