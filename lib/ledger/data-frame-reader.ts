import type { OnReadOpts } from 'node:net';
import { borrowBuffer, returnBuffer } from '../runtime/spare-buffers.js';
import { DATA_FRAME_BYTES_MAX, FRAME_HEADER_BYTES, NO_BYTES } from './data-frames.js';

/** Most frames fit. Its pages take memory only once frames have reached them. */
const OWN_BUFFER_BYTES = 128 << 10;
const DETOUR_BYTES = 2048;

export interface DataFrameSink {
  onFrame(kind: number, message: Buffer, blocks: Buffer): void;
  /** Nothing follows. */
  onFault(cause: Error): void;
}

/** Cuts a stream into frames, and offers the memory to read it into, so that the stream makes no garbage. */
export class DataFrameReader {
  readonly #own: Buffer = Buffer.allocUnsafeSlow(OWN_BUFFER_BYTES);
  /** Its own, or one that is borrowed for a single frame. */
  #bytes = this.#own;
  #start = 0;
  #end = 0;
  /** What was pushed, and has found no room yet. */
  readonly #overflow: Buffer[] = [];
  #readsInPlace = false;
  #isPaused = false;
  #isCutting = false;
  #isOver = false;

  /** With `lent`, a frame's bytes last until the sink returns or, if it pauses, until it resumes. */
  constructor(
    private readonly sink: DataFrameSink,
    private readonly frames: 'lent' | 'given',
  ) {}

  get isPaused(): boolean {
    return this.#isPaused;
  }

  /** For a socket's option of this name. Whoever pauses the reader stops the socket too. */
  readonly onread: OnReadOpts = {
    // The socket keeps this until its next read, and after a pause or a push the reader's own bytes may move first.
    buffer: () => (this.#readsInPlace ? this.#bytes.subarray(this.#end) : Buffer.allocUnsafe(DETOUR_BYTES)),
    callback: (sizeBytes, buffer) => {
      if (this.#readsInPlace) this.#end += sizeBytes;
      else if (!this.#isOver) this.#overflow.push(Buffer.from(buffer.buffer, buffer.byteOffset, sizeBytes));
      this.#cut();
      this.#readsInPlace = !this.#isPaused && !this.#isOver;
      return true;
    },
  };

  /** For a socket without `onread`, or what came before its first read. */
  push(chunk: Buffer): void {
    if (!this.#isOver) this.#overflow.push(chunk);
    this.#cut();
  }

  pause(): void {
    this.#isPaused = true;
  }

  resume(): void {
    this.#isPaused = false;
    this.#cut();
  }

  /** Ignores all that is left, and all that comes. */
  stop(): void {
    this.#isOver = true;
  }

  #cut(): void {
    if (this.#isCutting) return;
    this.#isCutting = true;
    while (!this.#isPaused && !this.#isOver) {
      const frameBytes = this.#frameBytes();
      if (frameBytes > DATA_FRAME_BYTES_MAX) {
        this.stop();
        this.sink.onFault(new Error(`a frame of ${frameBytes} bytes is over the limit of ${DATA_FRAME_BYTES_MAX}`));
      } else if (this.#start + frameBytes <= this.#end) {
        this.#deliver(frameBytes);
      } else {
        this.#makeRoom(frameBytes);
        if (!this.#takeOverflow()) break;
      }
    }
    this.#isCutting = false;
  }

  /** Of the next frame, or of its header until that is whole. */
  #frameBytes(): number {
    const start = this.#start;
    if (this.#end - start < FRAME_HEADER_BYTES) return FRAME_HEADER_BYTES;
    return FRAME_HEADER_BYTES + this.#bytes.readUInt32LE(start + 1) + this.#bytes.readUInt32LE(start + 5);
  }

  #deliver(frameBytes: number): void {
    let [bytes, start] = [this.#bytes, this.#start];
    this.#start += frameBytes;
    const kind = bytes.readUInt8(start);
    if (frameBytes === FRAME_HEADER_BYTES) {
      this.sink.onFrame(kind, NO_BYTES, NO_BYTES);
      return;
    }
    if (this.frames === 'given' && bytes === this.#own) {
      bytes = borrowBuffer(frameBytes);
      this.#own.copy(bytes, 0, start, start + frameBytes);
      start = 0;
    }
    const messageAt = start + FRAME_HEADER_BYTES;
    const blocksAt = messageAt + bytes.readUInt32LE(start + 1);
    const message = blocksAt > messageAt ? bytes.subarray(messageAt, blocksAt) : NO_BYTES;
    this.sink.onFrame(kind, message, bytes.subarray(blocksAt, start + frameBytes));
  }

  #makeRoom(frameBytes: number): void {
    const [bytes, start] = [this.#bytes, this.#start];
    if (start === 0 && frameBytes <= bytes.length) return;
    this.#bytes = frameBytes > OWN_BUFFER_BYTES ? borrowBuffer(frameBytes) : this.#own;
    this.#end = this.#end > start ? bytes.copy(this.#bytes, 0, start, this.#end) : 0;
    this.#start = 0;
    if (bytes !== this.#own && this.frames === 'lent') returnBuffer(bytes);
  }

  #takeOverflow(): boolean {
    const chunk = this.#overflow.shift();
    if (!chunk) return false;
    const copied = chunk.copy(this.#bytes, this.#end);
    this.#end += copied;
    if (copied < chunk.length) this.#overflow.unshift(chunk.subarray(copied));
    return true;
  }
}
