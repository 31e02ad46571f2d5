import type { PositionRecord } from '../../../proto/generated/geminga/PositionRecord.js';
import type { SegmentRecord } from '../../../proto/generated/geminga/SegmentRecord.js';
import type { ClosedLedger } from '../../../lib/ledger/ledgers.js';
import { positionToRecord } from '../../../lib/log/position.js';
import { TopicBlock } from '../../../lib/log/topic-block.js';
import { Batch } from '../../../lib/metadata/batch.js';
import { segmentName } from '../../../lib/metadata/region.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import { chainAfter, chainBefore, type Piece } from './chain.js';
import type { HeldLedger } from './held-ledger.js';
import type { Life } from './lives.js';
import { report, type Attempt } from './parts.js';

interface Candidate extends Piece {
  readonly ledger: HeldLedger;
  readonly start: PositionRecord | null;
  /** The backup's record, if the segment was sealed by then. */
  readonly sealed: SegmentRecord | undefined;
}

interface Attachment {
  readonly ledger: HeldLedger;
  readonly end: ClosedLedger;
  readonly segment: SegmentRecord;
}

const offsetOf = (position: PositionRecord | null | undefined): number => position?.offset ?? 0;

function candidatesOf({ inventory }: Attempt, { headers, oldSegments, oldRoot }: Life): Candidate[] {
  const starts = new Map<number, { predecessor: number; start: PositionRecord | null }>(headers);
  const sealedById = new Map<number, SegmentRecord>();
  let predecessor = oldRoot?.lastLedgerId ?? 0;
  for (const { value } of oldSegments.filter((row) => row.value.sealedAtMs > 0)) {
    sealedById.set(value.ledgerId, value);
    if (!starts.has(value.ledgerId)) starts.set(value.ledgerId, { predecessor, start: value.start });
    predecessor = value.ledgerId;
  }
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

/** Undefined if its last block cannot be read. */
async function seal({ inventory }: Attempt, life: Life, candidate: Candidate): Promise<Attachment | undefined> {
  const { ledger, ledgerId, start, sealed } = candidate;
  const lastEntry = candidate.endOffset - candidate.startOffset;
  const isArchived = ledgerId <= (life.root?.lastLedgerId ?? 0);
  const offloadedAtMs = isArchived ? (sealed?.offloadedAtMs ?? 0) || Date.now() : 0;
  if (sealed && offsetOf(sealed.end) === candidate.endOffset) {
    return { ledger, end: { lastEntry, sizeBytes: sealed.sizeBytes }, segment: { ...sealed, offloadedAtMs } };
  }
  const last = await inventory.endAt(ledger, lastEntry);
  if (!last) return undefined;
  const bounds = { start, end: positionToRecord(new TopicBlock(last.block).end), sizeBytes: last.end.sizeBytes };
  const segment = {
    topic: life.name.full,
    origin: life.origin,
    ledgerId,
    ...bounds,
    sealedAtMs: Date.now(),
    offloadedAtMs,
  };
  return { ledger, end: last.end, segment };
}

async function attachmentsOf(attempt: Attempt, life: Life, candidates: Candidate[]): Promise<Attachment[]> {
  const archive = { ledgerId: life.root?.lastLedgerId ?? 0, endOffset: offsetOf(life.root?.end) };
  const attachments: Attachment[] = [];
  for (const candidate of chainBefore(
    archive,
    candidates.filter(({ ledger }) => !ledger.isBroken),
  )) {
    const attachment = await seal(attempt, life, candidate);
    if (attachment) attachments.push(attachment);
    else attachments.length = 0;
  }
  for (const candidate of chainAfter(archive, candidates)) {
    const attachment = await seal(attempt, life, candidate);
    if (!attachment) break;
    attachments.push(attachment);
  }
  return attachments;
}

/** Undefined unless the log is known to have been longer. */
function describeLoss(
  life: Life,
  candidates: Candidate[],
  last: Attachment | undefined,
  offset: number,
): string | undefined {
  const reached = [life.oldRoot?.end, ...life.oldSegments.map(({ value }) => value.end)].map(offsetOf);
  const wasLonger =
    reached.some((end) => end > offset) ||
    candidates.some(
      ({ startOffset, ledger }) =>
        startOffset > offset || (ledger === last?.ledger && !ledger.closed && ledger.isBroken),
    );
  const lastId = last?.ledger.id ?? life.root?.lastLedgerId ?? 0;
  const hadLater = life.oldSegments.some(
    ({ value }) => value.ledgerId > lastId && !candidates.some(({ ledgerId }) => ledgerId === value.ledgerId),
  );
  if (!wasLonger && !hadLater) return undefined;
  return offset === 0 && candidates.length === 0
    ? `${life.name.full} is empty: it was deleted after the backup, or neither the bookies nor the bucket have its messages`
    : `${life.name.full} goes on from offset ${offset}: what followed is on no bookie and not in the bucket`;
}

async function attach(attempt: Attempt, batch: Batch, life: Life): Promise<void> {
  const { region } = attempt;
  const candidates = candidatesOf(attempt, life);
  const attachments = await attachmentsOf(attempt, life, candidates);
  const last = attachments.at(-1);
  const offset = Math.max(offsetOf(last?.segment.end), offsetOf(life.root?.end));
  const loss = describeLoss(life, candidates, last, offset);
  if (loss) await report(attempt, batch, `topic/${life.name.path}`, loss);
  else
    for (const { ledgerId, ledger } of candidates)
      if (ledger.lastUnbroken === 0 && !ledger.isBroken) attempt.obsolete.add(ledgerId);

  for (const { ledger, end, segment } of attachments) {
    const put = region.segments.put(segmentName(life.origin, ledger.id), segment);
    const record = ledger.toRecord(end, put.key, attempt.placementOf(life.name.namespace));
    await batch.put(region.ledgers.put(stampName(ledger.id), record));
    await batch.put(put);
    attempt.attached.add(ledger.id);
  }
  if (life.root) await batch.put(region.archives.put(stampName(life.origin), life.root));
  const resumptions = [...(life.record?.resumptions ?? []), { origin: await region.stamps.mint(), offset }];
  await batch.put(region.topics.put(life.name.path, { origin: life.origin, resumptions }));
}

async function retire(attempt: Attempt, batch: Batch, life: Life): Promise<void> {
  const { region } = attempt;
  const { name, origin, fate } = life;
  if (fate === 'deleted') {
    for (const ledgerId of life.headers.keys()) attempt.obsolete.add(ledgerId);
    if (life.root) await batch.put(region.trash.put(stampName(origin), { topic: name.full, origin }));
  } else if (life.root) {
    const text = `the bucket keeps objects of ${name.full} as it was before it was deleted (origin ${origin})`;
    await report(attempt, batch, `life/${stampName(origin)}`, text);
  }
  if (life.record) await batch.delete(region.topics.key(name.path));
}

/** Makes the records of a life say what the bookies and the bucket hold. A topic's dead lives must go first. */
export async function reconcileLife(attempt: Attempt, life: Life): Promise<void> {
  const { region } = attempt;
  const batch = new Batch(region.store, attempt.guard);
  await (life.fate === 'live' ? attach : retire)(attempt, batch, life);
  for (const { key, value } of life.oldSegments) if (!attempt.attached.has(value.ledgerId)) await batch.delete(key);
  if (life.oldRoot && !(life.fate === 'live' && life.root))
    await batch.delete(region.archives.key(stampName(life.origin)));
  await batch.flush();
}
