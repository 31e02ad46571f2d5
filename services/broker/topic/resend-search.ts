import { entryPayload } from '../../../lib/log/entry.js';
import { tagOf } from '../../../lib/metadata/stamps.js';
import type { LogReader } from '../log/log-reader.js';
import type { MessageFacts } from '../protocol/hot-commands.js';
import type { EntryId } from './message-ids.js';
import type { ProducerMark } from './producer-marks.js';

/** The entry that a resend repeats. */
export interface Original extends EntryId {
  readonly origin: number;
  readonly sequence: number;
}

/**
 * Finds the sends that a reconnected producer has stored already. A resend has the bytes of its original, publish time
 * included, and originals are in the log in the order in which they are resent, so one pass finds them all.
 * Another region's copy does not count: it may reach a third region after the sends that follow it here, or never.
 */
export class ResendSearch {
  #nextOffset: number | undefined;

  constructor(
    private readonly reader: LogReader,
    private readonly origin: number,
    private readonly bound: ProducerMark,
  ) {}

  mayBeResend({ sequenceId, publishTime }: MessageFacts): boolean {
    return sequenceId <= this.bound.highestSequenceId && publishTime <= this.bound.latestPublishTime;
  }

  async findOriginal(payload: Buffer, { publishTime }: MessageFacts): Promise<Original | undefined> {
    // The log caps times that are ahead of the broker's clock.
    const from =
      this.#nextOffset ?? (await this.reader.find({ kind: 'time', value: Math.min(publishTime, Date.now()) }));
    // A mark may be of an entry that a restore lost.
    const endOffset = Math.min(this.bound.lastOffset + 1, this.reader.endOffset);
    for await (const block of this.reader.scan(from, endOffset)) {
      if (tagOf(block.origin) !== tagOf(this.origin)) continue;
      for (let offset = Math.max(from, block.firstOffset); offset < block.endOffset; offset++) {
        if (!entryPayload(block.bytes, block.entryAt(offset)).equals(payload)) continue;
        this.#nextOffset = offset + 1;
        return { stamp: block.stamp, offset, origin: block.origin, sequence: block.sequenceAt(offset) };
      }
    }
    return undefined;
  }
}
