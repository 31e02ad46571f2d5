import type { PositionRecord } from '../../../proto/generated/geminga/PositionRecord.js';
import type { SegmentRecord } from '../../../proto/generated/geminga/SegmentRecord.js';
import type { ClosedLedger } from '../../../lib/ledger/ledgers.js';
import { gapAt } from '../../../lib/log/gaps.js';
import { positionFromRecord, positionToRecord } from '../../../lib/log/position.js';
import { TopicBlock } from '../../../lib/log/topic-block.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import { offsetOf, type Candidate } from './candidates.js';
import { chainBefore } from './chain.js';
import type { HeldLedger } from './held-ledger.js';
import type { Life } from './lives.js';
import { report, type Attempt } from './parts.js';
import type { Stretches } from './stretches.js';

export interface Attachment {
  readonly ledger: HeldLedger;
  readonly end: ClosedLedger;
  readonly segment: SegmentRecord;
}

function toAttachment(life: Life, candidate: Candidate, end: PositionRecord | null, sizeBytes: number): Attachment {
  const { ledger, ledgerId, start, sealed } = candidate;
  const isArchived = ledgerId <= (life.root?.lastLedgerId ?? 0);
  const times = {
    sealedAtMs: sealed?.sealedAtMs ?? Date.now(),
    offloadedAtMs: isArchived ? (sealed?.offloadedAtMs ?? 0) || Date.now() : 0,
  };
  const segment = { topic: life.name.full, origin: life.origin, ledgerId, start, end, sizeBytes, ...times };
  return { ledger, end: { lastEntry: offsetOf(end) - offsetOf(start), sizeBytes }, segment };
}

/** Undefined if its last block cannot be read. */
async function seal({ inventory }: Attempt, life: Life, candidate: Candidate): Promise<Attachment | undefined> {
  const { ledger, sealed, startOffset, endOffset } = candidate;
  if (sealed && offsetOf(sealed.end) === endOffset) return toAttachment(life, candidate, sealed.end, sealed.sizeBytes);
  const last = await inventory.endAt(ledger, endOffset - startOffset);
  return last && toAttachment(life, candidate, positionToRecord(new TopicBlock(last.block).end), last.end.sizeBytes);
}

/** For a ledger whose last block cannot be read. It keeps its length if a successor tells it, and else is cut short. */
async function sealDamaged(
  attempt: Attempt,
  life: Life,
  candidate: Candidate,
  all: Candidate[],
): Promise<Attachment | undefined> {
  const { ledger, ledgerId, startOffset, endOffset } = candidate;
  const lastEntry = await attempt.inventory.lastReadable(ledger, endOffset - startOffset);
  const readable =
    lastEntry > 0 ? await seal(attempt, life, { ...candidate, endOffset: startOffset + lastEntry }) : undefined;
  const next = all.find((other) => other.predecessor === ledgerId && other.startOffset === endOffset);
  if (!next) return readable;
  const text =
    `no bookie can read the end of ledger ${ledgerId} of ${life.name.full}, and consumers stop there: ` +
    `if no other bookie has it, run "geminga bookie accept-loss ${ledgerId}"`;
  await report(attempt, `hole/${stampName(ledgerId)}`, text);
  return toAttachment(life, candidate, next.start, readable?.end.sizeBytes ?? 0);
}

/** `endOffset` is how far the ledgers were to lead, had the last one been readable to its end. */
export async function attachmentsOf(
  attempt: Attempt,
  life: Life,
  candidates: Candidate[],
  stretches: Stretches,
): Promise<{ attachments: Attachment[]; endOffset: number }> {
  const archive = { ledgerId: life.root?.lastLedgerId ?? 0, endOffset: offsetOf(life.root?.end) };
  const attachments: Attachment[] = [];
  const unbroken = candidates.filter(
    ({ ledger, startOffset }) => !ledger.isBroken && !gapAt(stretches.gaps, startOffset),
  );
  for (const candidate of chainBefore(archive, unbroken, stretches.gaps)) {
    const attachment = await seal(attempt, life, candidate);
    if (attachment) attachments.push(attachment);
    else attachments.length = 0;
  }
  for (;;) {
    const chain = stretches.chain();
    let { reach } = stretches;
    for (const candidate of chain) {
      const attachment =
        (await seal(attempt, life, candidate)) ?? (await sealDamaged(attempt, life, candidate, candidates));
      if (!attachment) continue;
      attachments.push(attachment);
      reach = { end: positionFromRecord(attachment.segment.end), lastLedgerId: candidate.ledgerId };
    }
    if (!stretches.advance(reach)) return { attachments, endOffset: chain.at(-1)?.endOffset ?? reach.end.offset };
  }
}
