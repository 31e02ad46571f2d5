import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import type { SegmentRecord } from '../../../proto/generated/geminga/SegmentRecord.js';
import type { TopicRecord } from '../../../proto/generated/geminga/TopicRecord.js';
import { TopicName } from '../../../lib/log/names.js';
import { positionFromRecord } from '../../../lib/log/position.js';
import { TopicBlock } from '../../../lib/log/topic-block.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import { commit, type Guard, type Put } from '../../../lib/metadata/store.js';
import type { Row } from '../../../lib/metadata/table.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import type { LossReport } from '../admin/storage-reports.js';
import { BrokerError } from '../errors.js';
import type { BrokerParts } from '../parts.js';
import { guardsToDrop, patchAnnex } from './annex-patch.js';
import { patchCursorLedger } from './cursor-patch.js';
import { describeLedger, useOf, type LedgerUse } from './ledger-use.js';
import { Survey } from './survey.js';
import { TopicPatcher, type Patch } from './topic-patch.js';

const ATTEMPTS_MAX = 10;
const RANGES_SHOWN_MAX = 100;
const ARCHIVE_READ_BYTES = 1 << 20;
/** etcd takes requests of up to 1.5 MiB. */
const RECORD_BYTES_MAX = 1 << 20;

interface Assessment {
  readonly row: Row<LedgerRecord>;
  readonly use: LedgerUse;
  /** Only for a ledger of a topic's log, unless the topic has been deleted. */
  readonly topic: Row<TopicRecord> | undefined;
  /** Only for an annex that can be made again. */
  readonly dropGuards: Guard[] | undefined;
  readonly survey: Survey;
  readonly patch: Patch;
  readonly report: LossReport;
}

/** A segment's only other copy is about to go, so all of the object is read, and verified on the way. */
async function checkArchived({ offloaders }: BrokerParts, segment: SegmentRecord): Promise<void> {
  const { topic, origin, ledgerId, start, end } = segment;
  try {
    for (let value = positionFromRecord(start).offset; value < positionFromRecord(end).offset;) {
      const blocks = await offloaders.read({ topic, origin }, { kind: 'offset', value }, ARCHIVE_READ_BYTES, 'salvage');
      for (const block of blocks) value = new TopicBlock(block).endOffset;
    }
  } catch (error) {
    const why = `ledger ${ledgerId} is in the bucket, and nothing is given up until it can be read from there`;
    throw new BrokerError('tryAgain', `${why}: ${messageOf(error)}`);
  }
}

async function topicOf({ region }: BrokerParts, use: LedgerUse): Promise<Row<TopicRecord> | undefined> {
  if (use.kind !== 'topic') return undefined;
  const row = await region.topics.get(TopicName.parse(use.segment.value.topic).path);
  return row?.value.origin === use.segment.value.origin ? row : undefined;
}

async function patchOf(parts: BrokerParts, survey: Survey, use: LedgerUse, topic: Assessment['topic']): Promise<Patch> {
  switch (use.kind) {
    case 'topic': {
      const segment = use.segment.value;
      return new TopicPatcher(parts, topic?.value.resumptions.at(-1)?.origin ?? segment.origin).patch(survey, segment);
    }
    case 'annex':
      return patchAnnex(survey, use.annex.value);
    case 'cursors': {
      const log = await parts.region.cursorLogs.get(String(use.shard));
      return patchCursorLedger(survey, log?.value.snapshotLedgerId === survey.ledgerId);
    }
  }
}

/** With `fence`, a ledger that is in recovery is fenced first, so that what is found is final. */
async function assess(parts: BrokerParts, ledgerId: number, fence: boolean): Promise<Assessment> {
  const { region, ledgers } = parts;
  const row = await region.ledgers.get(stampName(ledgerId));
  const use = row && (await useOf(region, row.value));
  if (!row || !use) throw new BrokerError('notFound', `ledger ${ledgerId} does not exist`);
  const topic = await topicOf(parts, use);
  const survey = await Survey.begin(ledgers, ledgerId, row.value, fence && row.value.state === 'inRecovery');
  const patch = await patchOf(parts, survey, use, topic);
  const dropGuards = use.kind === 'annex' ? await guardsToDrop(parts, use.annex.value) : undefined;

  const isArchived = !survey.isWhole && use.kind === 'topic' && use.segment.value.offloadedAtMs > 0;
  if (isArchived) await checkArchived(parts, use.segment.value);
  const verdict = survey.isWhole ? 'whole' : isArchived ? 'archived' : dropGuards ? 'derived' : 'damaged';
  // A topic ledger's header is made anew, and so is an annex's record at either end.
  const firstCounted = use.kind === 'cursors' ? 0 : 1;
  const lastCounted = use.kind === 'annex' ? use.annex.value.lastEntry : patch.lastEntry;
  const lostRanges: LossReport['lostRanges'] = [];
  for (const { firstEntry, entryCount } of verdict === 'damaged' ? patch.standIns : []) {
    if (firstEntry < firstCounted || firstEntry > lastCounted) continue;
    const adjoining = lostRanges.at(-1)?.lastEntry === firstEntry - 1 ? lostRanges.pop() : undefined;
    lostRanges.push({ firstEntry: adjoining?.firstEntry ?? firstEntry, lastEntry: firstEntry + entryCount - 1 });
  }
  const lostEntries = lostRanges.reduce((count, { firstEntry, lastEntry }) => count + lastEntry + 1 - firstEntry, 0);
  const report: LossReport = {
    ...describeLedger(ledgerId, use),
    verdict,
    isAccepted: false,
    lostEntries,
    lostRanges: lostRanges.slice(0, RANGES_SHOWN_MAX),
    keptEntries: Math.max(0, lastCounted + 1 - firstCounted - lostEntries),
    mayHaveLostTail: !survey.isEndCertain && (use.kind === 'cursors' || patch.guessedEnd !== undefined),
    peers: topic ? parts.catalog.peersOf(TopicName.parse(topic.name)) : [],
    downBookies: survey.downBookies.map((id) => ({ id, address: ledgers.roster.get(id)?.address ?? '' })),
  };
  return { row, use, topic, dropGuards, survey, patch, report };
}

/** Says what accepting a ledger's loss would give up, and changes nothing. */
export async function assessLoss(parts: BrokerParts, ledgerId: number): Promise<LossReport> {
  return (await assess(parts, ledgerId, false)).report;
}

/** What must change with the ledger's record, so that its owner does not go on from a log that is no more. */
async function restartOf(
  { region, shardMap }: BrokerParts,
  { row, use, topic, patch }: Assessment,
): Promise<{ guards: Guard[]; puts: Put[] }> {
  const guards: Guard[] = [];
  const puts: Put[] = [];
  if (topic && patch.guessedEnd) {
    // Cursors and peers may know the sequences that come next, so later sends get an origin of their own.
    guards.push(topic);
    const after = Math.max(Number(row.name), topic.value.resumptions.at(-1)?.origin ?? 0);
    const resumption = { origin: await region.stamps.mint(after), offset: patch.guessedEnd.offset };
    puts.push(region.topics.put(topic.name, { ...topic.value, resumptions: [...topic.value.resumptions, resumption] }));
  }
  if (row.value.state === 'closed' && !patch.guessedEnd && use.kind !== 'annex') return { guards, puts };
  const number =
    use.kind === 'cursors'
      ? use.shard
      : shardMap.shardOf(TopicName.parse((use.kind === 'topic' ? use.segment : use.annex).value.topic));
  const shard = await region.shards.get(String(number));
  if (shard) {
    // A new revision ends the owner's tenure, and the same broker begins another.
    guards.push(shard);
    puts.push(region.shards.put(shard.name, shard.value));
  }
  return { guards, puts };
}

/** False if a record has changed since the assessment. */
async function apply(parts: BrokerParts, assessment: Assessment): Promise<boolean> {
  const { store, ledgers, troubles } = parts.region;
  const { row, use, dropGuards, survey, patch, report } = assessment;
  const guards = use.kind === 'cursors' ? [row] : [row, use.kind === 'topic' ? use.segment : use.annex];
  const trouble = troubles.key(row.name);
  const deletes = [...guards.map(({ key }) => key), trouble];
  if (report.verdict === 'archived') return (await commit(store, { guards, deletes })) !== undefined;
  const restart = await restartOf(parts, assessment);
  if (dropGuards) {
    const drop = { guards: [...guards, ...dropGuards, ...restart.guards], puts: restart.puts, deletes };
    return (await commit(store, drop)) !== undefined;
  }
  const closed = ledgers.put(row.name, {
    ...row.value,
    state: 'closed',
    fragments: survey.fragments,
    lastEntry: row.value.state === 'closed' ? row.value.lastEntry : patch.lastEntry,
    sizeBytes: survey.sizeBytes,
    standIns: [...row.value.standIns, ...patch.standIns].sort((one, other) => one.firstEntry - other.firstEntry),
  });
  if (closed.value.length > RECORD_BYTES_MAX) {
    throw new BrokerError(
      'notAllowed',
      `ledger ${survey.ledgerId} has too many gaps to record (${survey.gaps.length})`,
    );
  }
  const transaction = { guards: [...guards, ...restart.guards], puts: [closed, ...restart.puts], deletes: [trouble] };
  return (await commit(store, transaction)) !== undefined;
}

/** Gives up what no running bookie has of a ledger, so that the rest can be read. */
export async function acceptLoss(parts: BrokerParts, ledgerId: number): Promise<LossReport> {
  const { region, logger } = parts;
  for (let attempts = 0; attempts < ATTEMPTS_MAX; attempts++) {
    const assessment = await assess(parts, ledgerId, true);
    const { row, report } = assessment;
    if (report.verdict === 'whole') {
      throw new BrokerError('conflict', `ledger ${ledgerId} is whole: there is no loss to accept`);
    }
    if (row.value.state === 'open') {
      const marked = region.ledgers.put(row.name, { ...row.value, state: 'inRecovery' });
      await commit(region.store, { guards: [row], puts: [marked] });
    } else if (await apply(parts, assessment)) {
      const { topic, shard, verdict, lostEntries, mayHaveLostTail } = report;
      logger.warn({ ledgerId, topic, shard, verdict, lostEntries, mayHaveLostTail }, 'an operator has accepted a loss');
      return { ...report, isAccepted: true };
    }
  }
  throw new BrokerError('tryAgain', `the record of ledger ${ledgerId} keeps changing: try again`);
}
