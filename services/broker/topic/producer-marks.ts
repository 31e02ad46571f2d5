import type { TopicCheckpoint } from '../../../proto/generated/geminga/TopicCheckpoint.js';
import { toInt64, type Int64 } from '../../../lib/wire/int64.js';
import type { MessageFacts } from '../protocol/hot-commands.js';

/** Bounds what a producer has stored. A send beyond either the sequence id or the time cannot be a resend. */
export interface ProducerMark {
  highestSequenceId: Int64;
  latestPublishTime: number;
  lastOffset: number;
}

const ABSENT_MARKS_MAX = 200;
/** Publish times order a log for seeks, so one from a wildly wrong clock counts as this far ahead at most. */
const CLOCK_LEAD_MS_MAX = 10 * 60_000;

export function boundedPublishTime(publishTime: number, nowMs: number): number {
  return Math.max(0, Math.min(publishTime, nowMs + CLOCK_LEAD_MS_MAX));
}

/** The marks of a topic's producers. They only spare searches: with no mark, the log itself is asked. */
export class ProducerMarks {
  readonly #marks = new Map<string, ProducerMark>();
  #forgottenThroughTime: number;

  constructor(checkpoint: TopicCheckpoint | null) {
    this.#forgottenThroughTime = checkpoint?.forgottenThroughTime ?? 0;
    for (const { name, highestSequenceId, latestPublishTime, lastOffset } of checkpoint?.producers ?? []) {
      this.#marks.set(name, { highestSequenceId: toInt64(highestSequenceId), latestPublishTime, lastOffset });
    }
  }

  /** A copy. Undefined if the producer cannot have stored anything. */
  boundFor(name: string, endOffset: number): ProducerMark | undefined {
    const mark = this.#marks.get(name);
    if (mark) return { ...mark };
    if (this.#forgottenThroughTime === 0) return undefined;
    return { highestSequenceId: Infinity, latestPublishTime: this.#forgottenThroughTime, lastOffset: endOffset - 1 };
  }

  note(name: string, { sequenceId, publishTime }: MessageFacts, offset: number): void {
    let mark = this.#marks.get(name);
    if (!mark)
      this.#marks.set(name, (mark = { highestSequenceId: sequenceId, latestPublishTime: 0, lastOffset: offset }));
    if (sequenceId > mark.highestSequenceId) mark.highestSequenceId = sequenceId;
    if (publishTime > mark.latestPublishTime) mark.latestPublishTime = Math.min(publishTime, Number.MAX_SAFE_INTEGER);
    mark.lastOffset = offset;
  }

  /** For an entry after the checkpoint. */
  noteReplayed(name: string, facts: MessageFacts, offset: number): void {
    this.note(name, facts, offset);
    // The name in a message is the client's word, and may not be the one that its producer attaches under.
    const publishTime = Math.min(facts.publishTime, Number.MAX_SAFE_INTEGER);
    this.#forgottenThroughTime = Math.max(this.#forgottenThroughTime, publishTime);
  }

  /** Also forgets the producers that have been absent longest. */
  checkpoint(isAttached: (name: string) => boolean): Pick<TopicCheckpoint, 'producers' | 'forgottenThroughTime'> {
    const absent = [...this.#marks].filter(([name]) => !isAttached(name));
    absent.sort(([, one], [, other]) => other.lastOffset - one.lastOffset);
    for (const [name, mark] of absent.slice(ABSENT_MARKS_MAX)) {
      this.#forgottenThroughTime = Math.max(this.#forgottenThroughTime, mark.latestPublishTime, 1);
      this.#marks.delete(name);
    }
    return {
      producers: Array.from(this.#marks, ([name, mark]) => ({
        ...mark,
        name,
        highestSequenceId: String(mark.highestSequenceId),
      })),
      forgottenThroughTime: this.#forgottenThroughTime,
    };
  }
}
