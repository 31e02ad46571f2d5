import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';
import type { TopicUpdate } from '../../proto/generated/geminga/TopicUpdate.js';
import type { UpdateFrame } from '../../proto/generated/geminga/UpdateFrame.js';
import { Replicator } from '../../proto/replication.js';
import { GRPC_MESSAGE_BYTES_MAX } from '../../lib/runtime/grpc.js';

/** Below this, setting up the compressor costs more than the bytes are worth. */
const PACKED_BYTES_MIN = 1024;
const WORTHWHILE_RATIO = 0.9;
const SKIPPED_FRAMES_MAX = 63;
const OPTIONS = { chunkSize: 64 << 10, params: { [constants.BROTLI_PARAM_QUALITY]: 1 } };

export const { Replicate } = Replicator.service;

/** Encodes one stream's frames. After each that did not shrink, it leaves twice as many bytes untried. */
export class Packer {
  #skippedFrames = 0;
  #bytesToSkip = 0;

  constructor(private readonly isOn: boolean) {}

  encode(updates: TopicUpdate[]): Buffer {
    const plain = Replicate.requestSerialize({ updates });
    // A frame that is too large for gRPC is refused as that, packed or not.
    if (!this.isOn || plain.length < PACKED_BYTES_MIN || plain.length > GRPC_MESSAGE_BYTES_MAX) return plain;
    if (this.#bytesToSkip > 0) {
      this.#bytesToSkip -= plain.length;
      return plain;
    }
    const packed = brotliCompressSync(plain, OPTIONS);
    const hasShrunk = packed.length < WORTHWHILE_RATIO * plain.length;
    this.#skippedFrames = hasShrunk ? 0 : Math.min(SKIPPED_FRAMES_MAX, 2 * this.#skippedFrames + 1);
    this.#bytesToSkip = this.#skippedFrames * plain.length;
    return hasShrunk ? Replicate.requestSerialize({ packed }) : plain;
  }
}

export function unpack(frame: UpdateFrame): UpdateFrame {
  if (!frame.packed) return frame;
  const options = { chunkSize: OPTIONS.chunkSize, maxOutputLength: GRPC_MESSAGE_BYTES_MAX };
  return Replicate.requestDeserialize(brotliDecompressSync(frame.packed, options));
}

export function entryBytesOf({ runs }: TopicUpdate): number {
  return runs.reduce((sum, run) => sum + run.entries.length, 0);
}
