import type { Position } from '../../../lib/log/position.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import type { Topic } from '../topic/topic.js';
import type { Extent } from './extents.js';

/** A part of the log whose size is known. */
export type Piece = Pick<Extent, 'start' | 'end' | 'sizeBytes'>;

interface Mark {
  readonly position: Position;
  /** Of its segment. */
  readonly bytesBefore: number;
}

const MARKS_A_LIMIT = 16;
const MARKS_MAX = 4 * MARKS_A_LIMIT;

/**
 * Cuts the last few quotas' worth of a log into pieces. A segment may be far larger than the quota, and large entries that
 * are acknowledged would otherwise make a backlog of small ones look over it.
 */
export class SizeMarks {
  /** In order. */
  #marks: Mark[] = [];
  /** The last extent that was read for marks, and from where. */
  #read = { ledgerId: 0, fromOffset: 0 };
  #unmarkedBytes = Infinity;

  constructor(private readonly topic: Topic) {}

  get #spacingBytes(): number {
    return this.topic.policies.sizeQuota.limit / MARKS_A_LIMIT;
  }

  noteWritten(block: TopicBlock): void {
    if (this.#unmarkedBytes >= this.#spacingBytes) {
      const segmentBytes = this.topic.log.segments.all.at(-1)?.sizeBytes ?? 0;
      if (this.#marks.push({ position: block.start, bytesBefore: segmentBytes - block.bytes.length }) > MARKS_MAX)
        this.#marks.shift();
      this.#unmarkedBytes = 0;
    }
    this.#unmarkedBytes += block.bytes.length;
  }

  /** For a backlog that starts in what was written before the load or the quota. It reads the rest of one segment. */
  async markFrom(offset: number, extents: readonly Extent[]): Promise<void> {
    const extent = extents.find(({ end }) => offset < end.offset);
    if (extent?.segmentCount !== 1 || offset <= extent.start.offset || extent.sizeBytes <= this.#spacingBytes) return;
    if (this.#marks.some(({ position }) => position.offset <= offset && position.offset >= extent.start.offset)) return;
    const { ledgerId, fromOffset } = this.#read;
    if (extent.ledgerId < ledgerId || (extent.ledgerId === ledgerId && offset >= fromOffset)) return;
    const found: Mark[] = [];
    let readBytes = 0;
    for await (const block of this.topic.reader.scan(offset, extent.end.offset)) {
      const isSpaced = readBytes - (found.at(-1)?.bytesBefore ?? -Infinity) >= this.#spacingBytes;
      if (isSpaced && found.push({ position: block.start, bytesBefore: readBytes }) > MARKS_MAX) found.shift();
      readBytes += block.bytes.length;
    }
    this.#read = { ledgerId: extent.ledgerId, fromOffset: offset };
    const marks = found.map((mark) => ({ ...mark, bytesBefore: extent.sizeBytes - readBytes + mark.bytesBefore }));
    this.#marks = [...marks, ...this.#marks]
      .sort((one, other) => one.position.offset - other.position.offset)
      .slice(-MARKS_MAX);
  }

  cut(extents: readonly Extent[]): Piece[] {
    const firstOffset = this.#marks[0]?.position.offset ?? Infinity;
    return extents.flatMap((extent): Piece | Piece[] => {
      if (extent.end.offset <= firstOffset || extent.segmentCount > 1) return extent;
      const pieces: Piece[] = [];
      let from: Mark = { position: extent.start, bytesBefore: 0 };
      for (const mark of [...this.#marks, { position: extent.end, bytesBefore: extent.sizeBytes }]) {
        const { offset } = mark.position;
        if (offset <= from.position.offset || offset > extent.end.offset) continue;
        pieces.push({ start: from.position, end: mark.position, sizeBytes: mark.bytesBefore - from.bytesBefore });
        from = mark;
      }
      return pieces;
    });
  }
}
