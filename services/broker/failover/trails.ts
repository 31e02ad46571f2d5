import type { TrailRecord } from '../../../proto/generated/geminga/TrailRecord.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { regionTag, tagOf } from '../../../lib/metadata/stamps.js';
import { vectorThrough } from '../log/log-reader.js';
import type { Topic } from '../topic/topic.js';
import { Marks } from './marks.js';

const STORED_MARKS_MAX = 24;
const LIVES_PER_REGION_MAX = 3;
/** For one answer. The offsets that would take more stay unknown to the asker. */
const READS_MAX = 16;

/** What is known of the log of one life of the topic in one region. */
export interface Trail {
  readonly life: number;
  /** A higher stamp may be of a later life, whose offsets name other entries. */
  highestStamp: number;
  readonly marks: Marks;
  hasLeft: boolean;
  /** The highest that its region may have shown by when it last left the topic. */
  leftStamp: number;
}

function newTrail(life: number, highestStamp = 0): Trail {
  return { life, highestStamp, marks: new Marks(), hasLeft: false, leftStamp: 0 };
}

export function trailFromRecord(record: TrailRecord, marksMax?: number): Trail {
  return { ...record, marks: new Marks(marksMax).addRecords(record.marks) };
}

export function vouchesFor({ life, highestStamp }: Trail, stamp: number): boolean {
  return tagOf(stamp) === tagOf(life) && stamp >= life && stamp <= highestStamp;
}

/** A topic's marks: those of its own log, which it tells, and those that it has been told. */
export class Trails {
  readonly #own: Trail;
  #others: Trail[];
  #lastOrigin = 0;
  #hasChanged = false;

  constructor(private readonly topic: Topic) {
    const { life } = topic.ids;
    const stored = (topic.cursors.state.ids?.trails ?? []).map((record) => trailFromRecord(record));
    const own = stored.find((trail) => trail.life === life);
    this.#own = own ?? newTrail(life, life);
    this.#others = stored.filter((trail) => tagOf(trail.life) !== tagOf(life));
    this.#markEnd();
    if (!own) this.#store();
    this.notePeers();
  }

  /** No id that this region has shown of the topic has a higher one. */
  get highestShown(): number {
    return Math.max(this.#own.highestStamp, this.topic.log.segments.lastStamp);
  }

  get highestHeard(): number {
    return Math.max(0, ...this.#others.map(({ highestStamp }) => highestStamp));
  }

  get highestLeft(): number {
    return Math.max(0, ...this.#others.map(({ leftStamp }) => leftStamp));
  }

  /** Undefined unless the stamp is surely of one known life in another region. */
  of(stamp: number): Trail | undefined {
    const trails = this.#others.filter((trail) => vouchesFor(trail, stamp));
    return trails.length === 1 ? trails[0] : undefined;
  }

  /** 0 unless that region is known to have had an earlier life. Otherwise the latest stamp that is known of by its end. */
  stampBefore(life: number): number {
    const isEarlier = (stamp: number): boolean => tagOf(stamp) === tagOf(life) && stamp < life;
    const heard = this.#others.filter((trail) => isEarlier(trail.life)).map(({ highestStamp }) => highestStamp);
    return heard.length > 0 || [...this.topic.reader.vector.keys()].some(isEarlier) ? Math.max(life, ...heard) : 0;
  }

  onConfirmed(block: TopicBlock): void {
    if (block.origin !== this.#lastOrigin) this.#own.marks.add(block.start.vector);
    this.#lastOrigin = block.origin;
    this.#hasChanged = true;
  }

  /** Says whether it is the highest so far. */
  noteShown(floor: number): boolean {
    if (floor <= this.highestShown) return false;
    this.#own.highestStamp = floor;
    this.#store();
    return true;
  }

  /** The own trail, from an offset to the log's end. */
  tell(afterOffset: number): TrailRecord {
    this.#markEnd();
    return this.#ownRecord(this.#own.marks, afterOffset);
  }

  /** The own trail, exact at the offsets, however old they are. */
  async describe(offsets: readonly number[]): Promise<TrailRecord> {
    const { reader } = this.topic;
    const marks = new Marks(Infinity);
    let reads = 0;
    for (const offset of offsets.filter((asked) => asked < reader.endOffset)) {
      // A read that fails costs the asker some repeats, and must not stop replication.
      const run =
        reader.runAt(offset) ?? (reads++ < READS_MAX && (await reader.learnRunAt(offset).catch(() => undefined)));
      if (!run) continue;
      marks.add(run.vectorBefore);
      marks.add(vectorThrough(run, Math.min(run.endOffset, reader.endOffset) - 1));
    }
    marks.add(new Map(reader.vector));
    return this.#ownRecord(marks, 0);
  }

  hear({ life, highestStamp, marks }: TrailRecord): void {
    const trail = this.#others.find((known) => known.life === life) ?? this.#addLife(life);
    const isNews = highestStamp > trail.highestStamp;
    trail.highestStamp = Math.max(trail.highestStamp, highestStamp);
    trail.marks.addRecords(marks);
    this.#hasChanged ||= marks.length > 0;
    // Without the stamp, a new owner could not use even the marks that it has.
    if (isNews) this.#store();
  }

  /** Gives a peer that has never been heard from an empty trail, so that it is missed all the same if it leaves. */
  notePeers(): void {
    for (const tag of this.#peerTags) {
      const lives = this.#others.filter(({ life }) => tagOf(life) === tag);
      if (lives.length > 0 && !lives.some(({ hasLeft }) => hasLeft)) continue;
      if (lives.length === 0) this.#others.push(newTrail(tag));
      for (const trail of lives) trail.hasLeft = false;
      this.#store();
    }
  }

  /** Calls back if a region that has been a peer is none now, unless that has been noticed before. */
  noticeDepartures(possibleStamp: number, onDeparture: () => void): void {
    this.notePeers();
    const peerTags = this.#peerTags;
    const departed = this.#others.filter(({ life, hasLeft }) => !hasLeft && !peerTags.includes(tagOf(life)));
    if (departed.length === 0) return;
    onDeparture();
    for (const trail of departed) {
      trail.hasLeft = true;
      trail.leftStamp = possibleStamp;
    }
    this.#store();
  }

  storeIfChanged(): void {
    if (this.#hasChanged) this.#store();
  }

  get #peerTags(): number[] {
    return this.topic.feeds.all.map(({ peer }) => regionTag(peer));
  }

  #addLife(life: number): Trail {
    const trail = newTrail(life);
    const lives = this.#others.filter((known) => tagOf(known.life) === tagOf(life));
    const [oldest] = lives;
    if (oldest && (lives.length >= LIVES_PER_REGION_MAX || oldest.life === tagOf(life))) {
      trail.leftStamp = oldest.leftStamp;
      this.#others = this.#others.filter((known) => known !== oldest);
    }
    this.#others.push(trail);
    return trail;
  }

  #markEnd(): void {
    const { reader } = this.topic;
    if (reader.endOffset > this.#own.marks.endOffset) this.#own.marks.add(new Map(reader.vector));
  }

  #ownRecord(marks: Marks, afterOffset: number): TrailRecord {
    const { life } = this.#own;
    return {
      life,
      highestStamp: this.highestShown,
      marks: marks.recordsAfter(afterOffset),
      hasLeft: false,
      leftStamp: 0,
    };
  }

  #store(): void {
    this.#hasChanged = false;
    const trails = [this.#own, ...this.#others].map((trail) => ({
      ...trail,
      marks: trail.marks.thinnedRecords(STORED_MARKS_MAX),
    }));
    this.topic.cursors.changeIds({ trails, servings: [] });
  }
}
