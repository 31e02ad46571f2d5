import { BrokerError } from '../errors.js';
import type { Subscription } from '../topic/subscription.js';
import type { Topic } from '../topic/topic.js';
import { confirmPolicies } from './confirm-policies.js';
import { entriesIn, timeOfStamp, type Extent, type Extents } from './extents.js';
import { retentionBytes, retentionMs } from './limits.js';
import { planTrim, type TrimPlan } from './trim-plan.js';

/** A client sends again, for this long by default, what has no receipt. Only the log can tell that it is stored. */
const RESEND_WINDOW_MS = 30_000;
const READER_GRACE_MS = 5 * 60_000;
/** The open ledger holds back its oldest entry for no longer than this, or than the retention time. */
const OPEN_MS_MAX = 4 * 60 * 60_000;
const OPEN_BYTES_MIN = 1 << 20;

const backlogIn = ({ cursor }: Subscription, { start, end }: Extent): number =>
  cursor.backlog(end.vector, start.vector);

/** Carries out one topic's retention policy. */
export class Trimmer {
  /** Until when readers may keep each extent that only they need, by its offset. */
  #spared = new Map<number, number>();

  constructor(
    private readonly topic: Topic,
    private readonly extents: Extents,
  ) {}

  /** `isAsked` waives the waits that are not the policy's. Resolves to when time alone would next give it work. */
  async trim(isAsked: boolean): Promise<number> {
    const open = (await this.extents.learn()).at(-1);
    this.topic.checkOpen();
    const sealAtMs = open && !open.isSealed ? this.#sealAtMs(open, isAsked) : Infinity;
    if (!open || sealAtMs > Date.now()) return Math.min(sealAtMs, await this.#removeExpired(isAsked));
    await this.topic.log.sealThrough(open.end.offset);
    return this.#removeExpired(isAsked);
  }

  async #removeExpired(isAsked: boolean): Promise<number> {
    const { topic } = this;
    const extents = await this.extents.learn();
    const draft = this.#plan(extents, isAsked);
    if (draft.removed.length === 0) return draft.dueAtMs;
    const peers = await confirmPolicies(topic, topic.policies);
    topic.checkOpen();
    if (!peers.every((peer) => topic.feeds.all.some((feed) => feed.peer === peer))) {
      throw new BrokerError('tryAgain', `the regions of ${topic.name.namespace} have just changed`);
    }
    // In one turn, so a new subscription or a seek comes either before the decision or after it.
    const { removed, dueAtMs } = this.#plan(extents, isAsked);
    if (removed.length > 0) topic.log.segments.remove(removed);
    return dueAtMs;
  }

  #plan(extents: readonly Extent[], isAsked: boolean): TrimPlan {
    const { topic } = this;
    const nowMs = Date.now();
    const spared = new Map<number, number>();
    const subscriptions = topic.subscriptions.all;
    const plan = planTrim({
      extents,
      gaps: topic.reader.gaps,
      retention: topic.policies.retention,
      keptMsMin: isAsked ? 0 : RESEND_WINDOW_MS,
      nowMs,
      neededUntilMs: (extent) => {
        if (this.#isOwed(extent, subscriptions)) return Infinity;
        if (!subscriptions.some((reader) => !reader.isDurable && isToRead(reader, extent))) return 0;
        const untilMs = this.#spared.get(extent.start.offset) ?? nowMs + READER_GRACE_MS;
        spared.set(extent.start.offset, untilMs);
        return untilMs;
      },
    });
    this.#spared = spared;
    return plan;
  }

  #isOwed(extent: Extent, subscriptions: readonly Subscription[]): boolean {
    const { feeds, compaction } = this.topic;
    return (
      extent.end.offset > compaction.neededFrom ||
      feeds.all.some((feed) => feed.lacksAny(extent.start.vector, extent.end.vector)) ||
      subscriptions.some((subscription) => subscription.isDurable && backlogIn(subscription, extent) > 0)
    );
  }

  #sealAtMs(open: Extent, isAsked: boolean): number {
    const { policies, subscriptions } = this.topic;
    const { retention } = policies;
    if (subscriptions.all.some((one) => one.isDurable && backlogIn(one, open) === entriesIn(open))) return Infinity;
    if (retention.megabytes > 0 && open.sizeBytes >= Math.max(OPEN_BYTES_MIN, retentionBytes(retention) / 2)) return 0;
    if (retention.minutes < 0) return Infinity;
    if (isAsked && retention.minutes === 0) return 0;
    const openMs = Math.min(OPEN_MS_MAX, Math.max(RESEND_WINDOW_MS, retentionMs(retention)));
    // A stamp may be ahead of the clock.
    return Math.min(timeOfStamp(open.ledgerId), open.writtenAtMs) + openMs;
  }
}

/** A reader need not acknowledge what it gets. */
function isToRead(reader: Subscription, extent: Extent): boolean {
  const dispatcher = reader.group?.dispatcher;
  return dispatcher?.readOffset === undefined
    ? backlogIn(reader, extent) > 0
    : dispatcher.neededFrom < extent.end.offset;
}

/**
 * The checkpoint comes first. It makes the acks durable, and what was learnt from the removed entries; it fails if another
 * broker has the topic; and it tells a later load, or a restore, of the gaps.
 */
export async function recordRemovals(topic: Topic): Promise<void> {
  const { segments } = topic.log;
  if (!segments.hasUnrecordedGaps) return;
  await topic.saveCheckpoint();
  await segments.recordGaps();
}
