import { isDeepStrictEqual } from 'node:util';
import type { ServedStart } from '../../../proto/generated/geminga/ServedStart.js';
import type { ServingRecord } from '../../../proto/generated/geminga/ServingRecord.js';
import { joinVectors, vectorFromRecord, vectorToRecord, type Vector } from '../../../lib/log/vector.js';
import { tagOf } from '../../../lib/metadata/stamps.js';
import { compareEpochs, epochOf, type Cursor } from '../cursors/cursor.js';
import type { Topic } from '../topic/topic.js';

/** The later epoch wins, and within one the higher start. */
function withStart(starts: readonly ServedStart[], added: ServedStart): ServedStart[] {
  const known = starts.find(({ regionTag }) => regionTag === added.regionTag);
  if (!known) return [...starts, added];
  const order = compareEpochs(epochOf(added), epochOf(known));
  const start = vectorToRecord(joinVectors(vectorFromRecord(known.start), vectorFromRecord(added.start)));
  const merged = order > 0 ? added : order < 0 ? known : { ...known, start };
  return starts.map((other) => (other === known ? merged : other));
}

/** For each durable subscription: what its consumers have been shown here, and from where each region has served it. */
export class Servings {
  readonly tag: number;

  constructor(private readonly topic: Topic) {
    this.tag = tagOf(topic.life.origin);
    // Until a topic is replicated it keeps no such records, so any of its subscriptions may have been served.
    const trails = topic.cursors.state.ids?.trails ?? [];
    const wasUnrecorded = trails.length === 0 && topic.reader.endOffset > 0;
    for (const { isDurable, cursor, name, consumers } of topic.subscriptions.all) {
      if (isDurable && (wasUnrecorded || consumers.length > 0)) this.open(cursor, this.get(name).floor);
      if (isDurable && consumers.length === 0) this.close(name);
    }
    // A restore may have lost the latest floors.
    if (trails.length > 0 && !trails.some(({ life }) => life === topic.ids.life)) this.oweFloors();
  }

  /** For when someone who cannot be asked may have shown any of the subscriptions any stamp so far. */
  oweFloors(): void {
    for (const { name } of this.topic.cursors.all()) this.update(name, { owesFloor: true });
  }

  get(subscription: string): ServingRecord {
    const stored = this.topic.cursors.state.ids?.servings.get(subscription);
    return stored ?? { subscription, floor: 0, shownStamp: 0, isOpen: false, owesFloor: false, starts: [] };
  }

  /** No consumer of the subscription has been shown a higher stamp here. */
  shownStamp(subscription: string): number {
    const { isOpen, floor, shownStamp } = this.get(subscription);
    return isOpen ? Math.max(floor, this.topic.ids.life, this.topic.log.segments.lastStamp) : shownStamp;
  }

  startOf(subscription: string, tag = this.tag): ServedStart | undefined {
    return this.get(subscription).starts.find(({ regionTag }) => regionTag === tag);
  }

  /** What a cumulative ack with an id of that region reaches back to. Undefined if it has not served this epoch. */
  servedFrom({ name, epoch }: Cursor, tag = this.tag): Vector | undefined {
    const served = this.startOf(name, tag);
    return served && compareEpochs(epochOf(served), epoch) === 0 ? vectorFromRecord(served.start) : undefined;
  }

  /** Before a consumer is attached. */
  open({ name, epoch, start }: Cursor, floor: number): void {
    const served = {
      subscription: name,
      regionTag: this.tag,
      epochCounter: epoch.counter,
      epochRegion: epoch.region,
      start: vectorToRecord(start),
    };
    this.update(name, { floor, isOpen: true, starts: withStart(this.get(name).starts, served) });
  }

  /** Once the last consumer has gone. */
  close(subscription: string): void {
    this.update(subscription, { shownStamp: this.shownStamp(subscription), isOpen: false });
  }

  hear(served: ServedStart): void {
    if (served.regionTag === this.tag) return;
    this.update(served.subscription, { starts: withStart(this.get(served.subscription).starts, served) });
  }

  update(subscription: string, changes: Partial<ServingRecord>): void {
    const before = this.get(subscription);
    const serving = { ...before, ...changes };
    if (!isDeepStrictEqual(serving, before)) this.topic.cursors.changeIds({ trails: [], servings: [serving] });
  }
}
