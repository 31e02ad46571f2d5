import type { SegmentRecord } from '../../../proto/generated/geminga/SegmentRecord.js';
import type { StandIn } from '../../../proto/generated/geminga/StandIn.js';
import { blockBody, blockFirstEntry } from '../../../lib/ledger/block.js';
import { gapAt, gapsFromRecords, type Gap } from '../../../lib/log/gaps.js';
import { positionFromRecord, positionToRecord, type Position } from '../../../lib/log/position.js';
import { decodeLedgerHeader, encodeLedgerHeader, FIRST_TOPIC_ENTRY, TopicBlock } from '../../../lib/log/topic-block.js';
import { positionAfter, voidRuns } from '../../../lib/log/void-runs.js';
import { listSegments } from '../../../lib/metadata/segments.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import { BrokerError } from '../errors.js';
import type { BrokerParts } from '../parts.js';
import { Survey } from './survey.js';

/** What a ledger's record needs, for the ledger to be read from end to end. */
export interface Patch {
  readonly standIns: StandIn[];
  readonly lastEntry: number;
  /** Where a topic's log now ends, if it may once have gone further, or otherwise. */
  readonly guessedEnd?: Position;
}

/** The first position that is known at or after a ledger's start. */
interface Landmark {
  readonly startOffset: number;
  readonly position: Position;
}

const atStart = (position: Position): Landmark => ({ startOffset: position.offset, position });

async function surveyOf({ region, ledgers }: BrokerParts, ledgerId: number): Promise<Survey> {
  const row = await region.ledgers.get(stampName(ledgerId));
  if (!row) throw new BrokerError('tryAgain', `ledger ${ledgerId} has just been deleted`);
  return Survey.begin(ledgers, ledgerId, row.value);
}

async function landmarkOf(parts: BrokerParts, segment: SegmentRecord): Promise<Landmark | undefined> {
  if (segment.sealedAtMs > 0) return atStart(positionFromRecord(segment.start));
  for await (const block of (await surveyOf(parts, segment.ledgerId)).blocks()) {
    const entry = blockFirstEntry(block);
    if (entry < FIRST_TOPIC_ENTRY) return atStart(positionFromRecord(decodeLedgerHeader(block).start));
    const position = new TopicBlock(block).start;
    return { startOffset: position.offset - (entry - FIRST_TOPIC_ENTRY), position };
  }
  return undefined;
}

/** Works out the void entries that take the place of a topic ledger's gaps, from the positions on either side. */
export class TopicPatcher {
  constructor(
    private readonly parts: BrokerParts,
    /** Lost entries that nothing tells the origin of are put down to this one, which no other region writes under. */
    private readonly ownOrigin: number,
  ) {}

  async patch(survey: Survey, segment: SegmentRecord): Promise<Patch & { end: Position }> {
    const siblings = (await listSegments(this.parts.region, segment.origin)).map(({ value }) => value);
    const previous = siblings.findLast(({ ledgerId }) => ledgerId < segment.ledgerId);
    const next = siblings.find(({ ledgerId }) => ledgerId > segment.ledgerId);
    const root = (await this.parts.region.archives.get(stampName(segment.origin)))?.value;
    const gaps = gapsFromRecords(root?.gaps);
    const standIns: StandIn[] = [];
    const startWithoutHeader = async (): Promise<Position> => {
      const start = await this.#startOf(segment, previous, positionFromRecord(root?.end), gaps);
      const { topic, origin } = segment;
      const gapBefore = gapAt(gaps, start.offset - 1);
      const predecessor = gapBefore?.lastLedgerId ?? previous?.ledgerId ?? root?.lastLedgerId ?? 0;
      const header = { topic, origin, predecessor, start: positionToRecord(start) };
      standIns.push({ firstEntry: 0, entryCount: 1, head: blockBody(encodeLedgerHeader(header)), zeroBytes: 0 });
      return start;
    };
    let at: Position | undefined;
    let nextEntry = FIRST_TOPIC_ENTRY;
    const fill = (from: Position, towards: Position, entryCount: number): Position => {
      const runs = voidRuns(from, towards, nextEntry, entryCount);
      standIns.push(...runs.standIns);
      nextEntry += entryCount;
      return runs.end;
    };

    for await (const bytes of survey.blocks()) {
      if (blockFirstEntry(bytes) < FIRST_TOPIC_ENTRY) {
        at = positionFromRecord(decodeLedgerHeader(bytes).start);
        continue;
      }
      const block = new TopicBlock(bytes);
      at ??= await startWithoutHeader();
      if (blockFirstEntry(bytes) > nextEntry) fill(at, block.start, blockFirstEntry(bytes) - nextEntry);
      at = block.end;
      nextEntry += block.endOffset - block.firstOffset;
    }

    const isTailKnown = survey.isEndCertain && survey.lastEntry < nextEntry;
    if (at && isTailKnown) return { standIns, lastEntry: survey.lastEntry, end: at };
    at ??= await startWithoutHeader();
    const landmark = await this.#landmarkAfter(segment, next, at, gaps);
    const missing = Math.max(0, landmark ? landmark.startOffset - at.offset : survey.lastEntry + 1 - nextEntry);
    const end = fill(at, landmark?.position ?? positionAfter(at, this.ownOrigin, missing), missing);
    const isEmpty = survey.lastEntry < 0 && missing === 0;
    return {
      standIns: isEmpty ? [] : standIns,
      lastEntry: isEmpty ? -1 : nextEntry - 1,
      ...(!landmark && !isTailKnown && { guessedEnd: end }),
      end,
    };
  }

  async #startOf(
    segment: SegmentRecord,
    previous: SegmentRecord | undefined,
    archived: Position,
    gaps: readonly Gap[],
  ): Promise<Position> {
    if (segment.sealedAtMs > 0) return positionFromRecord(segment.start);
    const previousEnd =
      previous?.sealedAtMs === 0
        ? (await this.patch(await surveyOf(this.parts, previous.ledgerId), previous)).end
        : positionFromRecord(previous?.end);
    const heldEnd = archived.offset > previousEnd.offset ? archived : previousEnd;
    return gapAt(gaps, heldEnd.offset)?.end ?? heldEnd;
  }

  /** A successor gets its first block, and a gap its record, only once everything before it is confirmed. */
  async #landmarkAfter(
    segment: SegmentRecord,
    next: SegmentRecord | undefined,
    at: Position,
    gaps: readonly Gap[],
  ): Promise<Landmark | undefined> {
    if (segment.sealedAtMs > 0) return atStart(positionFromRecord(segment.end));
    const successor = next && (await landmarkOf(this.parts, next));
    const gap = gaps.find(({ start }) => start.offset >= at.offset);
    return gap && gap.start.offset < (successor?.startOffset ?? Infinity) ? atStart(gap.start) : successor;
  }
}
