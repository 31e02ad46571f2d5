import { entryPayload } from '../../../lib/log/entry.js';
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
 * Finds the sends that a reconnected producer has stored already, here or in a region that has passed them on.
 * A resend has the bytes of its original, publish time included, and originals are in the log in the order in
 * which they are resent, so one pass finds them all.
 */
export class ResendSearch {
  #nextOffset: number | undefined;

  constructor(
    private readonly reader: LogReader,
    private readonly bounds: readonly ProducerMark[],
  ) {}

  mayBeResend(facts: MessageFacts): boolean {
    return this.#endOffsetFor(facts) > 0;
  }

  async findOriginal(payload: Buffer, facts: MessageFacts): Promise<Original | undefined> {
    // The log caps times that are ahead of the broker's clock.
    const from =
      this.#nextOffset ?? (await this.reader.find({ kind: 'time', value: Math.min(facts.publishTime, Date.now()) }));
    // A mark may be of an entry that a restore lost.
    const endOffset = Math.min(this.#endOffsetFor(facts), this.reader.endOffset);
    for await (const block of this.reader.scan(from, endOffset)) {
      for (let offset = Math.max(from, block.firstOffset); offset < block.endOffset; offset++) {
        if (!entryPayload(block.bytes, block.entryAt(offset)).equals(payload)) continue;
        this.#nextOffset = offset + 1;
        return { stamp: block.stamp, offset, origin: block.origin, sequence: block.sequenceAt(offset) };
      }
    }
    return undefined;
  }

  #endOffsetFor({ sequenceId, publishTime }: MessageFacts): number {
    let endOffset = 0;
    for (const { highestSequenceId, latestPublishTime, lastOffset } of this.bounds) {
      if (sequenceId <= highestSequenceId && publishTime <= latestPublishTime)
        endOffset = Math.max(endOffset, lastOffset + 1);
    }
    return endOffset;
  }
}
