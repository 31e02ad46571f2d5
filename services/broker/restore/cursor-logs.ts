import type { CursorLedgerHeader } from '../../../proto/generated/geminga/CursorLedgerHeader.js';
import type { CursorLogRecord } from '../../../proto/generated/geminga/CursorLogRecord.js';
import { records } from '../../../proto/records.js';
import { blockBody } from '../../../lib/ledger/block.js';
import { LedgerError, type ClosedLedger } from '../../../lib/ledger/ledgers.js';
import { gapsFromRecords, type Gap } from '../../../lib/log/gaps.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import { mapConcurrently } from '../../../lib/runtime/async.js';
import { ledgersOf } from '../cursors/cursor-ledgers.js';
import { readEntries } from '../cursors/cursor-log-format.js';
import { report, type Attempt } from './parts.js';

const SHARDS_AT_ONCE = 8;

/** What the cursor logs tell of topics, by origin. */
export interface Mentions {
  readonly names: Map<number, string>;
  readonly deleted: Set<number>;
  /** Those that have had a message. */
  readonly written: Set<number>;
  /** What retention had removed by the last checkpoint. */
  readonly gaps: Map<number, Gap[]>;
}

type Log = Pick<CursorLogRecord, 'snapshotLedgerId' | 'deltaLedgerIds'>;
type Headed = [ledgerId: number, header: CursorLedgerHeader];

const lastDeltaOf = ({ deltaLedgerIds }: Log): number => deltaLedgerIds.at(-1) ?? 0;

/** Undefined if none of a delta can be read, or not all of a snapshot. */
async function endOf({ inventory }: Attempt, ledgerId: number, isSnapshot: boolean): Promise<ClosedLedger | undefined> {
  const ledger = inventory.ledgers.get(ledgerId);
  if (!ledger || ledger.lastUnbroken < 0) return undefined;
  if (ledger.closed && !ledger.isBroken)
    return { lastEntry: ledger.closed.lastEntry, sizeBytes: ledger.closed.sizeBytes };
  const last = await inventory.endAt(ledger, ledger.lastUnbroken);
  return !isSnapshot || (last && records.CursorLogEntry.deserialize(blockBody(last.block)).endsSnapshot)
    ? last?.end
    : undefined;
}

/**
 * The newest delta names the log that it continues, unless a snapshot has been written beside it since. Such a snapshot
 * may never have been installed, but then no later owner has written anything that could contradict it.
 */
async function newestLog(attempt: Attempt, old: Log | undefined, newestFirst: Headed[]): Promise<Log> {
  let log = old ?? { snapshotLedgerId: 0, deltaLedgerIds: [] };
  const [deltaId = 0, delta] = newestFirst.find(([, { kind }]) => kind === 'delta') ?? [];
  if (delta && deltaId > lastDeltaOf(log)) log = { ...delta, deltaLedgerIds: [...delta.deltaLedgerIds, deltaId] };
  for (const [id, header] of newestFirst) {
    if (header.kind === 'snapshot' && lastDeltaOf(header) >= lastDeltaOf(log) && (await endOf(attempt, id, true))) {
      return { snapshotLedgerId: id, deltaLedgerIds: [lastDeltaOf(header)] };
    }
  }
  return log;
}

/**
 * The ledgers that the log is known to have grown from. Any other may be from a bookie that an earlier restore went
 * without, and hold acks that the log lacks.
 */
function supersededBy(log: number[], old: CursorLogRecord | undefined, newestFirst: Headed[]): number[] {
  const lineage = new Set([...log, ...(old ? ledgersOf(old) : [])]);
  for (const [id, { snapshotLedgerId, deltaLedgerIds }] of newestFirst) {
    if (lineage.has(id)) for (const earlier of [snapshotLedgerId, ...deltaLedgerIds]) lineage.add(earlier);
  }
  // A snapshot that was never installed holds nothing of its own.
  for (const [id, header] of newestFirst)
    if (header.kind === 'snapshot' && lineage.has(lastDeltaOf(header))) lineage.add(id);
  return [...lineage].filter((id) => id !== 0 && !log.includes(id));
}

/** Resolves to the ledgers of the log, in order. */
async function reconcileShard(
  attempt: Attempt,
  shard: number,
  old: CursorLogRecord | undefined,
  newestFirst: Headed[],
): Promise<Map<number, ClosedLedger>> {
  const { region, inventory, placementOf, batch } = attempt;
  const { snapshotLedgerId, deltaLedgerIds } = await newestLog(attempt, old, newestFirst);
  const referrer = region.cursorLogs.key(String(shard));
  const ends = new Map<number, ClosedLedger>();
  const lost: number[] = [];
  for (const id of [snapshotLedgerId, ...deltaLedgerIds].filter(Boolean)) {
    const ledger = inventory.ledgers.get(id);
    const end = await endOf(attempt, id, id === snapshotLedgerId);
    if (!end || ledger?.isBroken) lost.push(id);
    if (!end || !ledger) continue;
    ends.set(id, end);
    attempt.attached.add(id);
    await batch.put(region.ledgers.put(stampName(id), ledger.toRecord(end, referrer, placementOf())));
  }
  if (lost.length > 0) {
    const text =
      `no bookie has all of ledger ${lost.join(', ')} of the cursor log of shard ${shard}: its topics may deliver ` +
      'acknowledged messages again, and a subscription that is missing must be created anew, at the earliest position';
    await report(attempt, `shard/${shard}`, text);
  } else {
    for (const id of supersededBy([...ends.keys()], old, newestFirst)) attempt.obsolete.add(id);
  }
  await batch.put(
    region.cursorLogs.put(String(shard), {
      snapshotLedgerId: ends.has(snapshotLedgerId) ? snapshotLedgerId : 0,
      deltaLedgerIds: deltaLedgerIds.filter((id) => ends.has(id)),
    }),
  );
  await batch.flush();
  return ends;
}

async function gatherMentions(attempt: Attempt, ledgerId: number, lastEntry: number, into: Mentions): Promise<void> {
  try {
    for await (const { changes } of readEntries(attempt.ledgers, ledgerId, 0, lastEntry)) {
      for (const { origin, deleted, checkpoint } of changes) {
        if (deleted) into.deleted.add(origin);
        if (checkpoint?.offset) into.written.add(origin);
        if (checkpoint?.removed) into.gaps.set(origin, gapsFromRecords(checkpoint.removed.gaps));
        if (checkpoint?.topic) into.names.set(origin, checkpoint.topic);
      }
    }
  } catch (error) {
    // Damage here is no different from damage at any other time, and is for repair to mend or report.
    if (!(error instanceof LedgerError) || error.code !== 'unreadable') throw error;
    attempt.logger.warn(`after the restore: ${error.message}`);
  }
}

/** Points each shard at the newest cursor log that the bookies hold. */
export async function reconcileCursorLogs(
  attempt: Attempt,
  headers: Map<number, CursorLedgerHeader>,
): Promise<Mentions> {
  const old = new Map((await attempt.region.cursorLogs.list()).map(({ name, value }) => [Number(name), value]));
  const byShard = new Map<number, Headed[]>([...old.keys()].map((shard) => [shard, []]));
  for (const [id, header] of [...headers].sort(([one], [other]) => other - one)) {
    byShard.set(header.shard, [...(byShard.get(header.shard) ?? []), [id, header]]);
  }
  const mentions: Mentions = { names: new Map(), deleted: new Set(), written: new Set(), gaps: new Map() };
  await mapConcurrently([...byShard], SHARDS_AT_ONCE, async ([shard, newestFirst]) => {
    for (const [id, { lastEntry }] of await reconcileShard(attempt, shard, old.get(shard), newestFirst)) {
      await gatherMentions(attempt, id, lastEntry, mentions);
    }
  });
  return mentions;
}
