import { gapAt, heldFrom, type Gap } from '../../../lib/log/gaps.js';
import { LOG_START, positionFromRecord, type Position } from '../../../lib/log/position.js';
import { stampAt, stampLater } from '../../../lib/metadata/stamps.js';
import type { Offloaders, TopicLife } from '../log/offloaders.js';
import type { TopicLog } from '../log/topic-log.js';

/** One segment, wherever it is, or several consecutive ones of a log that has very many. */
export interface Extent {
  readonly start: Position;
  readonly end: Position;
  readonly sizeBytes: number;
  /** These two are of its last segment. */
  readonly ledgerId: number;
  readonly writtenAtMs: number;
  readonly segmentCount: number;
  readonly isSealed: boolean;
}

const EXTENTS_MAX = 4096;
const SEGMENTS_A_LISTING = 4096;

export const entriesIn = ({ start, end }: Pick<Extent, 'start' | 'end'>): number => end.offset - start.offset;

/** About when a ledger or a topic was created. */
export function timeOfStamp(stamp: number): number {
  const nowMs = Date.now();
  return nowMs + Math.floor((stamp - stampAt(nowMs)) / stampLater(0, 1));
}

/** An older manifest has only the producers' times, which count for as far as they fall within the ledger's life. */
function guessWrittenAtMs(publishedAtMs: number, ledgerId: number, laterLedgerId: number): number {
  const latestMs = laterLedgerId > ledgerId ? timeOfStamp(laterLedgerId) : Date.now();
  return Math.max(timeOfStamp(ledgerId), Math.min(publishedAtMs, latestMs));
}

/** Joins neighbours, about evenly, until there are well under `countMax`. */
export function coarsen(extents: readonly Extent[], countMax: number): Extent[] {
  const segmentsMax = (4 * extents.reduce((count, { segmentCount }) => count + segmentCount, 0)) / countMax;
  const joined: Extent[] = [];
  for (const extent of extents) {
    const last = joined.at(-1);
    const segmentCount = (last?.segmentCount ?? 0) + extent.segmentCount;
    if (last?.end.offset !== extent.start.offset || segmentCount > segmentsMax) joined.push(extent);
    else
      joined[joined.length - 1] = {
        ...extent,
        start: last.start,
        sizeBytes: last.sizeBytes + extent.sizeBytes,
        segmentCount,
      };
  }
  return joined;
}

/** The sizes and times of what a topic holds. The archive is asked once about each segment that has left the bookies. */
export class Extents {
  #sealed: Extent[] = [];
  /** Those that have been taken out of the sealed ones. */
  #gaps: readonly Gap[] = [];

  constructor(
    private readonly life: TopicLife,
    private readonly log: TopicLog,
    private readonly offloaders: Offloaders,
  ) {}

  /** In order. Before `learn`, what is only in the archive may be missing. */
  known(): Extent[] {
    const { all, gaps } = this.log.segments;
    const unsealed: Extent[] = [];
    for (const segment of all) {
      if (segment.start.offset < (this.#sealed.at(-1)?.end.offset ?? 0)) continue;
      const end = segment.end ?? { ...this.log.end, vector: new Map(this.log.end.vector) };
      if (end.offset === segment.start.offset) continue;
      (segment.isSealed ? this.#sealed : unsealed).push({ ...segment, end, segmentCount: 1 });
    }
    if (gaps !== this.#gaps) this.#sealed = this.#sealed.filter(({ start }) => !gapAt(gaps, start.offset));
    this.#gaps = gaps;
    if (this.#sealed.length > EXTENTS_MAX) this.#sealed = coarsen(this.#sealed, EXTENTS_MAX);
    return [...this.#sealed, ...unsealed];
  }

  async learn(): Promise<Extent[]> {
    for (let missing; (missing = this.#firstMissing());) {
      const listed = await this.offloaders.listSegments(this.life, SEGMENTS_A_LISTING, missing.start.offset);
      // Another caller, or retention, may have seen to it meanwhile.
      const stillMissing = this.#firstMissing();
      if (stillMissing?.start.offset !== missing.start.offset) continue;
      let { start } = missing;
      for (const [index, { startOffset, ledgerId, sizeBytes, ...summary }] of listed.entries()) {
        start = this.#heldFrom(start);
        if (startOffset !== start.offset || startOffset >= stillMissing.endOffset) break;
        const end = positionFromRecord(summary.end);
        const laterLedgerId = listed[index + 1]?.ledgerId ?? this.log.segments.lastStamp;
        const writtenAtMs = summary.writtenAtMs || guessWrittenAtMs(end.time, ledgerId, laterLedgerId);
        this.#sealed.push({ start, end, sizeBytes, ledgerId, writtenAtMs, segmentCount: 1, isSealed: true });
        start = end;
      }
      if (start === missing.start) throw new Error(`the archive of ${this.life.topic} lacks offset ${start.offset}`);
      this.#sealed.sort((one, other) => one.start.offset - other.start.offset);
    }
    return this.known();
  }

  #heldFrom(position: Position): Position {
    return gapAt(this.log.segments.gaps, position.offset)?.end ?? position;
  }

  #firstMissing(): { start: Position; endOffset: number } | undefined {
    let reached = LOG_START;
    for (const { start, end } of [...this.known(), { start: this.log.end, end: this.log.end }]) {
      if (heldFrom(this.log.segments.gaps, reached.offset) < start.offset) {
        return { start: this.#heldFrom(reached), endOffset: start.offset };
      }
      reached = end;
    }
    return undefined;
  }
}
