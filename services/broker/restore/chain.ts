import { gapAt, type Gap } from '../../../lib/log/gaps.js';

/** A topic's ledger, as the bookies have it. Offsets are half-open. */
export interface Piece {
  readonly ledgerId: number;
  /** The last ledger that held entries when this one began; 0 if there was none. */
  readonly predecessor: number;
  readonly startOffset: number;
  /** It may include entries that were never confirmed, and that its successor has written over, or lack some that were. */
  readonly endOffset: number;
}

export type ArchiveEnd = Pick<Piece, 'ledgerId' | 'endOffset'>;

/**
 * The ledgers that carry the log on from the archive, each ending where its successor starts, whatever the bookies have
 * of it. Of several with the same predecessor, the newest that has entries counts, since it would have named any of the
 * others that had held a confirmed one.
 */
export function chainAfter<Link extends Piece>(archive: ArchiveEnd, pieces: readonly Link[]): Link[] {
  const named = new Set(pieces.map(({ predecessor }) => predecessor));
  const rank = (piece: Link): number => Number(piece.endOffset > piece.startOffset || named.has(piece.ledgerId));
  const successors = new Map<number, Link>();
  for (const piece of pieces.toSorted((one, other) => rank(one) - rank(other) || one.ledgerId - other.ledgerId)) {
    if (piece.ledgerId > piece.predecessor) successors.set(piece.predecessor, piece);
  }
  const chain: Link[] = [];
  const first = successors.get(archive.ledgerId);
  for (let piece = first?.startOffset === archive.endOffset ? first : undefined; piece;) {
    const next = successors.get(piece.ledgerId);
    const follows = next && next.startOffset > piece.startOffset;
    const endOffset = follows ? next.startOffset : piece.endOffset;
    if (endOffset > piece.startOffset) chain.push({ ...piece, endOffset });
    piece = follows ? next : undefined;
  }
  return chain;
}

/** The last of the archive's ledgers, for as far back as the bookies still have all that are in no gap. Oldest first. */
export function chainBefore<Link extends Piece>(
  archive: ArchiveEnd,
  pieces: readonly Link[],
  gaps: readonly Gap[] = [],
): Link[] {
  const byId = new Map(pieces.map((piece) => [piece.ledgerId, piece]));
  const chain: Link[] = [];
  for (let { ledgerId, endOffset } = archive; ;) {
    const gap = gapAt(gaps, endOffset - 1);
    if (gap) {
      // The header that named the ledger before the gap has been removed.
      endOffset = gap.start.offset;
      const ending = pieces.filter((one) => one.endOffset === gap.start.offset && one.startOffset < one.endOffset);
      ledgerId = Math.max(...ending.map((one) => one.ledgerId));
    }
    const piece = byId.get(ledgerId);
    if (!piece || piece.startOffset >= endOffset || piece.endOffset < endOffset) return chain.reverse();
    chain.push({ ...piece, endOffset });
    [ledgerId, endOffset] = [piece.predecessor, piece.startOffset];
  }
}
