import { counted } from '../../lib/runtime/counted.js';
import { SetupError } from '../../lib/runtime/errors.js';
import type { LossReport, StorageReport } from '../../services/broker/admin/storage-reports.js';
import type { AdminFlags } from './flags.js';
import { AdminError, callStorage } from './storage-api.js';
import { commandLine, nameOfBookie, nameOfLedger, print } from './wording.js';

const RANGES_SHOWN_MAX = 10;

interface Refusal {
  readonly ledgerId: number;
  readonly reason: string;
}

function describe(report: LossReport): string[] {
  const { verdict, isAccepted, lostEntries, lostRanges, keptEntries, mayHaveLostTail, downBookies, shard } = report;
  const title = `Ledger ${nameOfLedger(report)}`;
  if (verdict === 'whole') return [`${title} is whole, and is left as it is.`];
  const fate = isAccepted ? 'has been dropped' : 'would be dropped';
  if (verdict === 'archived')
    return [`${title} is in the bucket, so nothing is lost. Its damaged copy on the bookies ${fate}.`];
  if (verdict === 'derived') return [`${title} can be made again from the topic, so nothing is lost. It ${fate}.`];
  const ranges = lostRanges
    .slice(0, RANGES_SHOWN_MAX)
    .map(({ firstEntry, lastEntry }) => (firstEntry === lastEntry ? firstEntry : `${firstEntry}-${lastEntry}`));
  if (lostRanges.length > RANGES_SHOWN_MAX) ranges.push('…');
  const losses = [
    ...(lostEntries > 0 ? [`${counted(lostEntries, 'entry', 'entries')} (${ranges.join(', ')})`] : []),
    ...(mayHaveLostTail ? ['whatever may have been written after the last known entry'] : []),
  ];
  const lines = [
    `${title}:`,
    `  ${isAccepted ? 'Gave up' : 'Would give up'} ${losses.join(', and ') || 'nothing'}.`,
    `  ${counted(keptEntries, 'entry is', 'entries are')} kept.`,
  ];
  if (report.annex !== undefined && lostEntries > 0) {
    lines.push('  Each is a page of up to 256 KiB. Compacted readers will lack its keys until they are written again.');
  }
  if (shard !== undefined && losses.length > 0) {
    lines.push(`  Subscriptions on the topics of shard ${shard} may get messages again, or be missing.`);
  }
  if (!isAccepted && lostEntries > 0 && report.peers.length > 0) {
    lines.push(
      `  The topic is replicated with ${report.peers.join(', ')}, which may still hold these entries. A subscription that ` +
        'passes over them here acknowledges them there too, so let its consumers read them there first.',
    );
  }
  if (!isAccepted && downBookies.length > 0) {
    lines.push(
      `  Down, and worth starting first if the data is still there: ${downBookies.map(nameOfBookie).join(', ')}.`,
    );
  }
  return lines;
}

export async function acceptLoss(
  given: readonly number[],
  flags: AdminFlags & { readonly yes?: boolean },
): Promise<void> {
  const { adminUrl, yes, json } = flags;
  const storage = given.length > 0 ? undefined : await callStorage<StorageReport>(adminUrl, 'GET');
  // Oldest first, since a topic's ledger may take its start from the one before.
  const ledgerIds = (storage?.troubled.map(({ ledgerId }) => ledgerId) ?? [...given]).sort((one, other) => one - other);
  const ledgers: LossReport[] = [];
  const refusals: Refusal[] = [];
  for (const ledgerId of ledgerIds) {
    const path = `/ledgers/${ledgerId}/loss`;
    try {
      let report = await callStorage<LossReport>(adminUrl, 'GET', path);
      if (report.verdict !== 'whole' && yes) report = await callStorage<LossReport>(adminUrl, 'POST', path);
      if (report.verdict === 'whole' && !storage) {
        refusals.push({ ledgerId, reason: `ledger ${ledgerId} is whole: there is no loss to accept` });
        continue;
      }
      ledgers.push(report);
      if (!json) console.log(describe(report).join('\n'));
    } catch (error) {
      if (!(error instanceof AdminError)) throw error;
      // A troubled ledger that has been deleted, or made whole, since the list was made needs nothing more.
      if (!storage || ![404, 409].includes(error.status)) refusals.push({ ledgerId, reason: error.message });
      if (error.status === 0) break;
    }
  }

  const open = ledgers.filter(({ verdict, isAccepted }) => verdict !== 'whole' && !isAccepted);
  const unlisted = storage ? storage.troubledCount - storage.troubled.length : 0;
  const closing: string[] = [];
  if (ledgers.length + refusals.length === 0) {
    closing.push('No ledger is troubled.');
    const weak = storage?.belowFullStrength ?? 0;
    if (weak > 0) {
      closing.push(
        `${counted(weak, 'is', 'are')} below full strength. Repair can take a minute to give up on one: ask again, or give its id.`,
      );
    }
  }
  if (open.length > 0) {
    const words = ['accept-loss', ...(storage ? [] : open.map(({ ledgerId }) => ledgerId)), '--yes'].join(' ');
    closing.push(`Nothing has been changed. To go ahead, which cannot be undone, run: ${commandLine(flags, words)}`);
  }
  if (unlisted > 0) closing.push(`${unlisted} more are troubled, and are left for another run.`);
  if (json || closing.length > 0) print(flags, { ledgers, refusals }, closing);
  const [refusal] = refusals;
  if (!refusal) return;
  const others = refusals.slice(1).map(({ ledgerId }) => ledgerId);
  const also = others.length > 0 ? ` (also refused: ${others.slice(0, RANGES_SHOWN_MAX).join(', ')})` : '';
  throw new SetupError(refusal.reason + also);
}
