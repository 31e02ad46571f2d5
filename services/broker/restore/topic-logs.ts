import type { PositionRecord } from '../../../proto/generated/geminga/PositionRecord.js';
import type { Resumption } from '../../../proto/generated/geminga/Resumption.js';
import type { SegmentRecord } from '../../../proto/generated/geminga/SegmentRecord.js';
import type { ClosedLedger } from '../../../lib/ledger/ledgers.js';
import { positionToRecord } from '../../../lib/log/position.js';
import { TopicBlock } from '../../../lib/log/topic-block.js';
import { segmentName } from '../../../lib/metadata/region.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import { candidatesOf, offsetOf, type Candidate } from './candidates.js';
import { chainAfter, chainBefore } from './chain.js';
import type { HeldLedger } from './held-ledger.js';
import type { Life } from './lives.js';
import { report, type Attempt } from './parts.js';

interface Attachment {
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
async function attachmentsOf(
  attempt: Attempt,
  life: Life,
  candidates: Candidate[],
): Promise<{ attachments: Attachment[]; endOffset: number }> {
  const archive = { ledgerId: life.root?.lastLedgerId ?? 0, endOffset: offsetOf(life.root?.end) };
  const attachments: Attachment[] = [];
  const unbroken = candidates.filter(({ ledger }) => !ledger.isBroken);
  for (const candidate of chainBefore(archive, unbroken)) {
    const attachment = await seal(attempt, life, candidate);
    if (attachment) attachments.push(attachment);
    else attachments.length = 0;
  }
  const chain = chainAfter(archive, candidates);
  for (const candidate of chain) {
    const attachment =
      (await seal(attempt, life, candidate)) ?? (await sealDamaged(attempt, life, candidate, candidates));
    if (attachment) attachments.push(attachment);
  }
  return { attachments, endOffset: (chain.at(-1) ?? archive).endOffset };
}

/** The backup's and the replaced store's. What one of them gave up for lost counts again if it has now been attached. */
function earlierResumptions({ record, resumptions, root }: Life, attachments: Attachment[]): Resumption[] {
  const ends = [{ ledgerId: root?.lastLedgerId ?? 0, end: root?.end }, ...attachments.map(({ segment }) => segment)];
  const offsets = new Map<number, number>();
  for (const { origin, offset } of [...(record?.resumptions ?? []), ...resumptions]) {
    const reached = ends.findLast(({ ledgerId }) => ledgerId < origin)?.end;
    offsets.set(origin, Math.max(offsets.get(origin) ?? 0, offset, offsetOf(reached)));
  }
  return Array.from(offsets, ([origin, offset]) => ({ origin, offset })).sort(
    (one, other) => one.origin - other.origin,
  );
}

/** Undefined unless the log is known to have been longer. */
function describeLoss(
  life: Life,
  candidates: Candidate[],
  last: Attachment | undefined,
  offset: number,
  chainEndOffset: number,
): string | undefined {
  const reached = [life.oldRoot?.end, ...life.oldSegments.map(({ value }) => value.end)].map(offsetOf);
  const wasLonger =
    [...reached, chainEndOffset].some((end) => end > offset) ||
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
    ? `${life.name.full} is empty: it has been deleted, or neither the bookies nor the bucket have its messages`
    : `${life.name.full} goes on from offset ${offset}: what followed is on no bookie and not in the bucket`;
}

async function attach(attempt: Attempt, life: Life): Promise<void> {
  const { region, batch } = attempt;
  const candidates = await candidatesOf(attempt.inventory, life);
  const { attachments, endOffset } = await attachmentsOf(attempt, life, candidates);
  const last = attachments.at(-1);
  const offset = Math.max(offsetOf(last?.segment.end), offsetOf(life.root?.end));
  const loss = describeLoss(life, candidates, last, offset, endOffset);
  if (loss) await report(attempt, `topic/${life.name.path}`, loss);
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
  const resumptions = [...earlierResumptions(life, attachments), { origin: await region.stamps.mint(), offset }];
  await batch.put(region.topics.put(life.name.path, { origin: life.origin, resumptions }));
}

async function retire(attempt: Attempt, life: Life): Promise<void> {
  const { region, batch } = attempt;
  const { name, origin, fate } = life;
  if (fate === 'deleted') {
    for (const ledgerId of life.headers.keys()) attempt.obsolete.add(ledgerId);
    if (life.root) await batch.put(region.trash.put(stampName(origin), { topic: name.full, origin }));
  } else if (life.root) {
    const text = `the bucket keeps objects of ${name.full} as it was before it was deleted (origin ${origin})`;
    await report(attempt, `life/${stampName(origin)}`, text);
  }
  if (life.record) await batch.delete(region.topics.key(name.path));
}

/** Makes the records of a life say what the bookies and the bucket hold. A topic's dead lives must go first. */
export async function reconcileLife(attempt: Attempt, life: Life): Promise<void> {
  const { region, batch } = attempt;
  await (life.fate === 'live' ? attach : retire)(attempt, life);
  for (const { key, value } of life.oldSegments) if (!attempt.attached.has(value.ledgerId)) await batch.delete(key);
  if (life.oldRoot && !(life.fate === 'live' && life.root))
    await batch.delete(region.archives.key(stampName(life.origin)));
}
