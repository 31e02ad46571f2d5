import { LOG_START } from '../../../lib/log/position.js';
import type { Vector } from '../../../lib/log/vector.js';
import { tagOf } from '../../../lib/metadata/stamps.js';
import type { AckedId, EntryId } from '../topic/message-ids.js';
import type { Subscription } from '../topic/subscription.js';
import type { Exchange } from './exchange.js';
import type { EntryName } from './marks.js';
import type { Servings } from './servings.js';
import { vouchesFor, type Trail, type Trails } from './trails.js';

/** How long a reader or a seek waits for the id's region to say what the marks do not. */
const PATIENCE_MS = { connected: 5000, cutOff: 500 };

/** Where another region's id points, in terms that hold everywhere. */
export interface Place {
  /** Covers entries that come before it in that region's log. */
  readonly before: Vector;
  /** If this is known, `before` covers them all. */
  readonly entry: EntryName | undefined;
}

function placeIn(trail: Trail | undefined, { stamp, offset }: EntryId): Place | undefined {
  if (!trail || !vouchesFor(trail, stamp)) return undefined;
  return { before: trail.marks.vectorAt(offset), entry: trail.marks.entryAt(offset) };
}

/** Translates other regions' ids. Whatever is unsure is rounded toward redelivery. */
export class ForeignIds {
  constructor(
    private readonly trails: Trails,
    private readonly servings: Servings,
    private readonly exchange: Exchange,
  ) {}

  /** Undefined if the id is of no life that is known. */
  async place(id: EntryId): Promise<Place | undefined> {
    const known = placeIn(this.trails.of(id.stamp), id);
    const feed = this.exchange.feedTo(tagOf(id.stamp));
    if (known?.entry || !feed) return known;
    const patienceMs = feed.isConnected ? PATIENCE_MS.connected : PATIENCE_MS.cutOff;
    const answer = await this.exchange.answerWithin(patienceMs, feed, { offsets: [id.offset] });
    const told = placeIn(answer?.trail, id);
    return told?.entry ? told : (placeIn(this.trails.of(id.stamp), id) ?? told);
  }

  /** Says whether they all took effect now. The others do if their region comes to explain them. */
  acknowledge(subscription: Subscription, ids: readonly AckedId[], isCumulative: boolean): boolean {
    const { acks, cursor } = subscription;
    const apply = (id: AckedId, { before, entry }: Place): boolean => {
      // That region's consumer was not served what lay before its start there, though it may be owed here.
      const from = isCumulative ? this.servings.servedFrom(cursor, tagOf(id.stamp)) : before;
      if (from && isCumulative) acks.ackServed(from, before);
      if (entry) acks.ackEntry(entry.origin, entry.sequence, id.pending);
      return from !== undefined && entry !== undefined;
    };
    const unplaced = this.#tryAll(ids, apply);
    this.#pursue(subscription, unplaced, apply);
    return unplaced.length === 0;
  }

  /** For a reader that was started too early, since its id was not known. It is moved on if that changes. */
  moveOnLater(subscription: Subscription, id: EntryId, onMoved: (covered: Vector) => void): void {
    this.#pursue(subscription, [id], (_id, { before, entry }) => {
      subscription.acks.ackBetween(LOG_START.vector, before);
      onMoved(before);
      return entry !== undefined;
    });
  }

  /** Returns the ids that are left. */
  #tryAll<Id extends EntryId>(ids: readonly Id[], apply: (id: Id, place: Place) => boolean, told?: Trail): Id[] {
    return ids.filter((id) => {
      const place = placeIn(told ?? this.trails.of(id.stamp), id);
      return !(place && apply(id, place));
    });
  }

  #pursue<Id extends EntryId>(
    subscription: Subscription,
    allIds: readonly Id[],
    apply: (id: Id, place: Place) => boolean,
  ): void {
    const { cursor } = subscription;
    for (const tag of new Set(allIds.map(({ stamp }) => tagOf(stamp)))) {
      const feed = this.exchange.feedTo(tag);
      if (!feed) continue;
      let ids = allIds.filter(({ stamp }) => tagOf(stamp) === tag);
      const retry = (told?: Trail): void => {
        if (subscription.cursor !== cursor || !subscription.isCurrent) return;
        ids = this.#tryAll(ids, apply, told);
        if (ids.length === 0) withdraw();
        subscription.onAcksApplied();
      };
      const withdraw = this.exchange.ask(feed, {
        offsets: ids.map(({ offset }) => offset),
        onReturn: retry,
        onAnswer: ({ trail }) => {
          retry(trail);
        },
      });
    }
  }
}
