import assert from 'node:assert';
import type { SegmentRecord } from '../../../proto/generated/geminga/SegmentRecord.js';
import type { LedgerWriter, WriterListener } from '../../../lib/ledger/ledgers.js';
import type { Placement } from '../../../lib/ledger/placement.js';
import { TopicName } from '../../../lib/log/names.js';
import { positionFromRecord, positionToRecord, type Position } from '../../../lib/log/position.js';
import { encodeLedgerHeader, FIRST_TOPIC_ENTRY, TopicBlock } from '../../../lib/log/topic-block.js';
import { segmentName } from '../../../lib/metadata/region.js';
import { listSegments } from '../../../lib/metadata/segments.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import { outwaitOutage } from '../../../lib/metadata/store.js';
import type { Row } from '../../../lib/metadata/table.js';
import { BrokerError } from '../errors.js';
import { commitAsOwner, guarded, type Tenure } from '../ownership/tenure.js';
import type { TopicLife } from './offloaders.js';

export interface Segment {
  readonly ledgerId: number;
  readonly start: Position;
  /** Undefined while it is being written. */
  end: Position | undefined;
}

/** The ledgers of a topic that are on the bookies. Whatever is before the first of them is in the archive. */
export class SegmentList {
  #segments: Segment[] = [];
  /** Of the last ledger that holds entries; 0 if there is none. */
  lastStamp = 0;
  /** For the ledgers that it creates from now on. */
  placement: Partial<Placement> = {};
  #lastCreated = 0;

  private constructor(
    private readonly tenure: Tenure,
    private readonly life: TopicLife,
  ) {}

  /** Fences and seals whatever the previous owner left open, and finds where the log ends. */
  static async recover(tenure: Tenure, life: TopicLife): Promise<{ segments: SegmentList; end: Position }> {
    const segments = new SegmentList(tenure, life);
    // In this order, since a segment is dropped only after the root has come to cover it.
    const rows = await listSegments(tenure.region, life.origin);
    const root = (await tenure.region.archives.get(stampName(life.origin)))?.value;
    // Also those that are about to be discarded: a restore goes by the order of stamps, and brokers' clocks differ.
    segments.#lastCreated = rows.at(-1)?.value.ledgerId ?? 0;
    for (const row of rows) {
      const sealed = row.value.sealedAtMs > 0 ? row.value : await segments.#recoverOpen(row);
      if (!sealed) continue;
      const [start, end] = [positionFromRecord(sealed.start), positionFromRecord(sealed.end)];
      // Pages of a long listing are read at different times, and the offloader may have dropped segments in between.
      if (segments.#segments.at(-1)?.end?.offset !== start.offset) segments.#segments = [];
      segments.#segments.push({ ledgerId: sealed.ledgerId, start, end });
    }
    const archiveEnd = positionFromRecord(root?.end);
    if ((segments.all.at(-1)?.end?.offset ?? 0) < archiveEnd.offset) segments.#segments = [];
    assert((segments.all[0]?.start.offset ?? 0) <= archiveEnd.offset, `${life.topic} has a gap between its ledgers`);
    segments.lastStamp = segments.all.at(-1)?.ledgerId ?? root?.lastLedgerId ?? 0;
    return { segments, end: segments.all.at(-1)?.end ?? archiveEnd };
  }

  get all(): readonly Segment[] {
    return this.#segments;
  }

  async create(listener: WriterListener): Promise<LedgerWriter> {
    const { region, ledgers, signal } = this.tenure;
    const { path } = TopicName.parse(this.life.topic);
    const topic = await outwaitOutage(signal, () => region.topics.get(path));
    if (topic?.value.origin !== this.life.origin)
      throw new BrokerError('tryAgain', `${this.life.topic} has been deleted`);
    // Written again, so that an attempt which reaches the store late cannot bring back a ledger deleted meanwhile.
    const rewrite = region.topics.put(path, topic.value);
    // Another broker may have minted the last resumption, from a later reservation than ours.
    const sendOrigin = topic.value.resumptions.at(-1)?.origin ?? this.life.origin;
    const writer = await ledgers.create({
      after: Math.max(sendOrigin, this.lastStamp, this.#lastCreated),
      placement: this.placement,
      listener,
      signal,
      reference: (ledgerId) => {
        const put = region.segments.put(segmentName(this.life.origin, ledgerId), { ...this.life, ledgerId });
        return guarded(this.tenure, { referrer: put.key, guards: [topic], puts: [put, rewrite] });
      },
    });
    this.#lastCreated = writer.ledgerId;
    return writer;
  }

  /** Makes the ledger the one being written, and returns its header block. */
  start(ledgerId: number, start: Position): Buffer {
    const last = this.#segments.at(-1);
    if (last) last.end ??= start;
    this.#segments.push({ ledgerId, start, end: undefined });
    return encodeLedgerHeader({ ...this.life, predecessor: this.lastStamp, start: positionToRecord(start) });
  }

  /** Records where a closed ledger starts and ends, which is also what makes the offloader take it. */
  async seal({ ledgerId, sizeBytes }: LedgerWriter, logEnd: Position): Promise<void> {
    const { region, signal } = this.tenure;
    const segment = this.#segments.find((candidate) => candidate.ledgerId === ledgerId);
    assert(segment);
    segment.end ??= logEnd;
    const row = await outwaitOutage(signal, () => region.segments.get(segmentName(this.life.origin, ledgerId)));
    if (row?.value.sealedAtMs === 0) await this.#record(row, segment.start, segment.end, sizeBytes);
    if (segment.end.offset === segment.start.offset) this.#segments = this.#segments.filter((kept) => kept !== segment);
  }

  /** Forgets the segments that the offloader has dropped. */
  async forgetDropped(): Promise<void> {
    const { region } = this.tenure;
    const known = this.#segments.at(-1)?.ledgerId ?? 0;
    const oldest = await region.segments.first(`${stampName(this.life.origin)}/`);
    this.forgetThrough(oldest ? oldest.value.ledgerId - 1 : known);
  }

  forgetThrough(ledgerId: number): void {
    this.#segments = this.#segments.filter((segment) => segment.ledgerId > ledgerId);
  }

  async #recoverOpen(row: Row<SegmentRecord>): Promise<SegmentRecord | undefined> {
    const { ledgers } = this.tenure;
    const { ledgerId } = row.value;
    const { lastEntry, sizeBytes } = await ledgers.recover(ledgerId);
    if (lastEntry < FIRST_TOPIC_ENTRY) return this.#discard(row);
    const blockAt = async (firstEntry: number): Promise<TopicBlock> => {
      const [block] = await ledgers.read(ledgerId, { firstEntry, lastEntry: firstEntry, bytesMax: 1 });
      assert(block);
      return new TopicBlock(block);
    };
    const [first, last] = await Promise.all([blockAt(FIRST_TOPIC_ENTRY), blockAt(lastEntry)]);
    return this.#record(row, first.start, last.end, sizeBytes);
  }

  async #record(
    row: Row<SegmentRecord>,
    start: Position,
    end: Position,
    sizeBytes: number,
  ): Promise<SegmentRecord | undefined> {
    if (end.offset === start.offset) return this.#discard(row);
    const bounds = { start: positionToRecord(start), end: positionToRecord(end) };
    const sealed = { ...row.value, ...bounds, sizeBytes, sealedAtMs: Date.now() };
    await commitAsOwner(this.tenure, { guards: [row], puts: [this.tenure.region.segments.put(row.name, sealed)] });
    return sealed;
  }

  async #discard(row: Row<SegmentRecord>): Promise<undefined> {
    const ledgerKey = this.tenure.region.ledgers.key(stampName(row.value.ledgerId));
    await commitAsOwner(this.tenure, { guards: [row], deletes: [row.key, ledgerKey] });
    return undefined;
  }
}
