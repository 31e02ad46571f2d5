import type { TwinCheckpoint } from '../../../proto/generated/geminga/TwinCheckpoint.js';
import { entryPayload } from '../../../lib/log/entry.js';
import type { Position } from '../../../lib/log/position.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { OriginSpans } from './origin-spans.js';
import { postmarkOf, type Postmark } from './sought.js';

const FORMAT_VERSION = 1;

/** The start of a log, from before it had spans. */
export interface Unread {
  readonly endOffset: number;
  /** The log's time stays below this there. */
  readonly endMs: number;
  /** 0 if it may have several. */
  readonly origin: number;
}

export function unreadBefore({ offset, time, vector }: Position): Unread {
  const [origin = 0] = vector.size === 1 ? vector.keys() : [];
  return { endOffset: offset, endMs: time + 1, origin };
}

/** The spans of a log's origins. They rule out a twin for nearly every entry, and bound the search for the rest. */
export class LogSpans {
  readonly byOrigin = new Map<number, OriginSpans>();

  constructor(public unread: Unread) {}

  static fromRecord(record: TwinCheckpoint | null | undefined): LogSpans | undefined {
    if (record?.formatVersion !== FORMAT_VERSION) return undefined;
    const { unreadEndOffset: endOffset, unreadEndMs: endMs, unreadOrigin: origin } = record;
    const spans = new LogSpans({ endOffset, endMs, origin });
    for (const ofOrigin of record.origins) spans.byOrigin.set(ofOrigin.origin, new OriginSpans(ofOrigin));
    return spans;
  }

  note(origin: number, postmark: Postmark, offset: number): void {
    this.#of(origin).note(postmark, offset);
  }

  noteBlock(block: TopicBlock): void {
    for (let offset = block.firstOffset; offset < block.endOffset; offset++) {
      if (block.isVoidAt(offset)) continue;
      this.note(block.origin, postmarkOf(entryPayload(block.bytes, block.entryAt(offset))), offset);
    }
  }

  /** Whether the unread part may hold an entry of another origin, from this time on. */
  mustRead(origin: number, fromMs: number): boolean {
    const { unread } = this;
    return fromMs < unread.endMs && unread.endOffset > 0 && unread.origin !== origin;
  }

  /** Whether the spans of another origin may hold such an entry. */
  mayHoldTwin(origin: number, postmark: Postmark): boolean {
    for (const [other, spans] of this.byOrigin) if (other !== origin && spans.mayHold(postmark)) return true;
    return false;
  }

  /** Takes in the spans of what was the end of the unread part. */
  prepend(earlier: LogSpans): void {
    for (const [origin, spans] of earlier.byOrigin) this.#of(origin).prepend(spans);
    this.unread = earlier.unread;
  }

  toRecord(): TwinCheckpoint {
    return {
      formatVersion: FORMAT_VERSION,
      origins: Array.from(this.byOrigin, ([origin, spans]) => spans.toRecord(origin)),
      unreadEndOffset: this.unread.endOffset,
      unreadEndMs: this.unread.endMs,
      unreadOrigin: this.unread.origin,
    };
  }

  #of(origin: number): OriginSpans {
    let spans = this.byOrigin.get(origin);
    if (!spans) this.byOrigin.set(origin, (spans = new OriginSpans()));
    return spans;
  }
}
