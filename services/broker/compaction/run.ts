import { positionToRecord } from '../../../lib/log/position.js';
import type { Annex } from '../log/annexes.js';
import type { Topic } from '../topic/topic.js';
import { Fold, type FoldPlan } from './fold.js';
import { encodeSummary, type Summary } from './summary.js';
import { ageTombstones } from './tombstones.js';
import { ViewWalk, type View } from './view.js';

export interface Installed {
  readonly annex: Annex;
  readonly summary: Summary;
  readonly view: View;
}

/** Compacts what a topic's log holds when it is made. Each of its steps installs a view, so a crash loses one at most. */
export class Run {
  readonly #startedAtMs = Date.now();
  readonly #target: NonNullable<Summary['end']>;
  readonly #lastStamp: number;
  readonly #versions: number;
  #removedMessages = 0;

  constructor(
    private readonly topic: Topic,
    private readonly tableBytesMax: number,
  ) {
    this.#target = positionToRecord(topic.log.end);
    this.#lastStamp = Math.max(topic.log.segments.lastStamp, topic.life.origin);
    this.#versions = Math.max(1, topic.policies.compactionVersions);
  }

  get targetOffset(): number {
    return this.#target.offset;
  }

  /** Resolves to the annex that has taken the previous one's place. */
  step(previous: Installed | undefined): Promise<Annex> {
    const { topic } = this;
    const { mayForget, agingAt } = ageTombstones(topic, previous?.summary, Date.now());
    const fold = new Fold({ ...this.#plan(previous), mayForget });
    const options = { placement: topic.log.segments.placement, replaces: topic.annexes.ofKind('compacted') };
    return topic.annexes.write('compacted', options, async (writer) => {
      const { settledOffset, endOffset, clocks, entryCount, removedMessages } = await fold.run((page) =>
        writer.append(page),
      );
      this.#removedMessages += removedMessages;
      return encodeSummary({
        ...(await this.#endAt(endOffset, previous)),
        ...agingAt(endOffset),
        versions: this.#versions,
        settledOffset,
        clocks: Array.from(clocks, ([origin, timeMs]) => ({ origin, timeMs })),
        entryCount,
        removedMessages: this.#removedMessages,
        startedAtMs: this.#startedAtMs,
        finishedAtMs: Date.now(),
      });
    });
  }

  #plan(previous: Installed | undefined): Omit<FoldPlan, 'mayForget'> {
    const { topic } = this;
    const { reader } = topic;
    const viewEndOffset = previous?.view.endOffset ?? 0;
    const walk = previous && new ViewWalk(previous.view, true);
    const isSettled = previous && previous.summary.versions <= this.#versions;
    return {
      find: async (offset) => {
        if (walk && offset < viewEndOffset) return walk.cached(offset) ?? walk.fetch(offset);
        const heldFrom = reader.heldFrom(offset);
        return heldFrom > offset ? heldFrom : reader.fetch(offset, 'compaction');
      },
      viewEndOffset,
      clocks: new Map(previous?.summary.clocks.map(({ origin, timeMs }) => [origin, timeMs])),
      firstOffset: isSettled ? Math.min(previous.summary.settledOffset, viewEndOffset) : 0,
      targetOffset: this.targetOffset,
      versions: this.#versions,
      tableBytesMax: this.tableBytesMax,
      shownFor: (origin, sequence) => topic.cursors.pairs?.shownFor(origin, sequence),
      checkOpen: topic.checkOpen.bind(topic),
    };
  }

  async #endAt(offset: number, previous: Installed | undefined): Promise<Pick<Summary, 'end' | 'lastStamp'>> {
    if (offset === this.targetOffset) return { end: this.#target, lastStamp: this.#lastStamp };
    if (offset === previous?.view.endOffset)
      return { end: previous.summary.end, lastStamp: previous.summary.lastStamp };
    const block = await this.topic.reader.fetch(offset);
    return { end: positionToRecord(block.positionAt(offset)), lastStamp: block.stamp };
  }
}
