import type { PositionRecord } from '../../../proto/generated/geminga/PositionRecord.js';
import type { SegmentRecord } from '../../../proto/generated/geminga/SegmentRecord.js';
import { positionToRecord } from '../../../lib/log/position.js';
import { FIRST_TOPIC_ENTRY, TopicBlock } from '../../../lib/log/topic-block.js';
import type { Piece } from './chain.js';
import type { HeldLedger } from './held-ledger.js';
import type { Inventory } from './inventory.js';
import type { Life } from './lives.js';

/** A ledger that may be part of a topic's log. */
export interface Candidate extends Piece {
  readonly ledger: HeldLedger;
  readonly start: PositionRecord | null;
  /** The backup's record, if the segment was sealed by then. */
  readonly sealed: SegmentRecord | undefined;
}

type Starts = Map<number, { predecessor: number; start: PositionRecord | null }>;

export const offsetOf = (position: PositionRecord | null | undefined): number => position?.offset ?? 0;

/** A ledger whose header is damaged is known by its successor's, and follows the newest one that reaches its start. */
async function addHeaderless(inventory: Inventory, { root }: Life, starts: Starts): Promise<void> {
  const archivedThrough = root?.lastLedgerId ?? 0;
  for (const { predecessor: id } of [...starts.values()]) {
    const ledger = id > archivedThrough && !starts.has(id) && inventory.ledgers.get(id);
    const block = ledger && (await inventory.read(ledger, FIRST_TOPIC_ENTRY));
    if (!block) continue;
    const start = positionToRecord(new TopicBlock(block).start);
    let predecessor = archivedThrough;
    for (const [earlier, known] of starts) {
      const entry = start.offset - offsetOf(known.start);
      const reaches = entry > 0 && (inventory.ledgers.get(earlier)?.holdersOf(entry).length ?? 0) > 0;
      if (reaches && earlier < id) predecessor = Math.max(predecessor, earlier);
    }
    if (predecessor > archivedThrough || start.offset === offsetOf(root?.end)) starts.set(id, { predecessor, start });
  }
}

export async function candidatesOf(inventory: Inventory, life: Life): Promise<Candidate[]> {
  const { headers, oldSegments, oldRoot } = life;
  const starts: Starts = new Map(headers);
  const sealedById = new Map<number, SegmentRecord>();
  let predecessor = oldRoot?.lastLedgerId ?? 0;
  for (const { value } of oldSegments.filter((row) => row.value.sealedAtMs > 0)) {
    sealedById.set(value.ledgerId, value);
    if (!starts.has(value.ledgerId)) starts.set(value.ledgerId, { predecessor, start: value.start });
    predecessor = value.ledgerId;
  }
  await addHeaderless(inventory, life, starts);
  return [...starts].flatMap(([ledgerId, { predecessor, start }]) => {
    const ledger = inventory.ledgers.get(ledgerId);
    if (!ledger) return [];
    const sealed = sealedById.get(ledgerId);
    const startOffset = offsetOf(start);
    // A hole in a ledger whose bounds are known cuts nothing off: repair reports it, as at any other time.
    const endOffset = sealed ? offsetOf(sealed.end) : startOffset + Math.max(0, ledger.lastUnbroken);
    return [{ ledgerId, predecessor, startOffset, endOffset, ledger, start, sealed }];
  });
}
