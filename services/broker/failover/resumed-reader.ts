import { entryBatchSize } from '../../../lib/log/entry.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { joinVectors, sequenceIn, type Vector } from '../../../lib/log/vector.js';
import { lastIn, type LastId } from '../compaction/view.js';
import type { Cursor } from '../cursors/cursor.js';
import type { CompactedView } from '../dispatch/sources.js';
import { sequenceInRun, type LogReader } from '../log/log-reader.js';
import type { AckedId, EntryId } from '../topic/message-ids.js';
import type { Topic } from '../topic/topic.js';
import type { EntryName } from './marks.js';

/**
 * The entry that a reader's start id names. A client drops it, or part of its batch, by comparing ids. So it goes first,
 * under the id that the client named, and is passed over where it stands in the log.
 */
export interface Opening {
  readonly id: EntryId;
  readonly block: TopicBlock;
  readonly offset: number;
  readonly pendingInBatch: bigint | undefined;
}

/** The offset of an entry that the log has. It may be in a gap, and is then rounded back. */
function offsetOfEntry(reader: LogReader, { origin, sequence }: EntryName): Promise<number> {
  return reader.find({ kind: 'vector', covered: new Map(reader.vector).set(origin, sequence - 1) });
}

/** Undefined if it has yet to come, has been removed or is void. */
export async function fetchEntry(
  reader: LogReader,
  entry: EntryName,
): Promise<{ block: TopicBlock; offset: number } | undefined> {
  if (sequenceIn(reader.vector, entry.origin) < entry.sequence) return undefined;
  const offset = await offsetOfEntry(reader, entry);
  const block = await reader.fetchHeld(offset);
  const isIt = block?.origin === entry.origin && block.sequenceAt(offset) === entry.sequence;
  return isIt && !block.isVoidAt(offset) ? { block, offset } : undefined;
}

export async function openingFor(
  reader: LogReader,
  cursor: Cursor,
  id: EntryId,
  entry: EntryName,
): Promise<Opening | undefined> {
  // An entry that is hidden here goes first all the same, and passing over it passes over its twin.
  const twin = cursor.twins?.pairs?.shownFor(entry.origin, entry.sequence);
  const isAcked = cursor.isAcked(twin?.otherOrigin ?? entry.origin, twin?.otherFirst ?? entry.sequence);
  const found = isAcked ? undefined : await fetchEntry(reader, entry);
  return found && { ...found, id, pendingInBatch: cursor.pendingInBatch(entry.origin, entry.sequence) };
}

async function lastOwedIn(
  view: CompactedView,
  firstOffset: number,
  isOwed: (origin: number, sequence: number) => boolean,
): Promise<LastId | undefined> {
  let last: LastId | undefined;
  for (let offset = firstOffset; offset < view.endOffset;) {
    const found = await view.fetch(offset);
    offset = typeof found === 'number' ? found : found.endOffset;
    if (typeof found !== 'number' && isOwed(found.origin, found.sequenceAt(offset - 1))) last = lastIn(found) ?? last;
  }
  return last;
}

/** A reader that came with another region's id. What it has had there is scattered through this log, not its start. */
export class ResumedReader {
  /** Until it is acknowledged. */
  opening: Opening | undefined;
  /** The last id, if this log has nothing else for it. */
  readonly openingId: LastId | undefined;
  #covered: Vector;
  #isOpeningSent = false;

  constructor(start: Vector, opening: Opening | undefined) {
    this.opening = opening;
    this.#covered = start;
    if (!opening) return;
    const { id, block, offset } = opening;
    this.openingId = { ...id, batchSize: entryBatchSize(block.bytes, block.entryAt(offset)) };
    this.cover(new Map([[block.origin, block.sequenceAt(offset)]]));
  }

  /** Undefined unless it is still to be sent. */
  takeOpening(): Opening | undefined {
    if (this.#isOpeningSent) return undefined;
    this.#isOpeningSent = true;
    return this.opening;
  }

  onRewind(): void {
    this.#isOpeningSent = false;
  }

  onAck({ stamp, offset, pending }: AckedId, isCumulative: boolean): void {
    const id = this.opening?.id;
    const isIt = stamp === id?.stamp && offset === id.offset;
    if (isIt ? pending === undefined : isCumulative && stamp > (id?.stamp ?? 0)) this.opening = undefined;
  }

  cover(vector: Vector): void {
    this.#covered = joinVectors(this.#covered, vector);
  }

  /**
   * Goes back from the log's last id to the last that the reader is to be sent, if there is one. Told of any other,
   * it would wait for it in vain.
   */
  async lastOwed(topic: Topic, last: LastId, view: CompactedView | undefined): Promise<LastId | undefined> {
    const { reader, ids, cursors } = topic;
    const viewEndOffset = view?.endOffset ?? 0;
    const isOwed = (origin: number, sequence: number): boolean =>
      this.#isBeyond(origin, sequence) &&
      (cursors.pairs?.spareEnd(origin, sequence, this.#covered) ?? sequence) === sequence;
    while (last.offset >= viewEndOffset) {
      const run = await reader.learnRunAt(last.offset);
      if (isOwed(run.origin, sequenceInRun(run, last.offset))) return last;
      let endOffset = 0;
      for (const [origin, sequence] of await reader.vectorAt(last.offset)) {
        if (!this.#isBeyond(origin, sequence)) continue;
        endOffset = Math.max(endOffset, (await offsetOfEntry(reader, { origin, sequence })) + 1);
      }
      last = await ids.last(endOffset);
    }
    return view && lastOwedIn(view, await reader.find({ kind: 'vector', covered: this.#covered }), isOwed);
  }

  #isBeyond(origin: number, sequence: number): boolean {
    return sequence > sequenceIn(this.#covered, origin);
  }
}
