import { counted } from '../../lib/runtime/counted.js';
import { SetupError } from '../../lib/runtime/errors.js';
import type { BookieReport, StorageReport } from '../../services/broker/admin/storage-reports.js';
import type { AdminFlags } from './flags.js';
import { poller } from './polling.js';
import { callStorage } from './storage-api.js';
import { commandLine, nameOfLedger, print, sizeText, table, weaknessOf } from './wording.js';

const HEADINGS = ['ID', 'ADDRESS', 'ZONE', 'RACK', 'GROUP', 'STATE', 'FREE', 'LEDGERS'];

function rowOf({ id, address, zone, rack, group, state, freeBytes, ledgers }: BookieReport): string[] {
  const free = state === 'down' ? '' : sizeText(freeBytes);
  return [id, address, zone, rack, group, state, free, String(ledgers)].map((cell) => cell || '-');
}

function linesOf(flags: AdminFlags, report: StorageReport): string[] {
  const { bookies, ledgers, belowFullStrength, weak, troubled, troubledCount } = report;
  const lines = [
    ...table([HEADINGS, ...bookies.map(rowOf)]),
    '',
    `${counted(ledgers, 'ledger')}, ${belowFullStrength} below full strength.`,
    ...weak.map((ledger) => `  Ledger ${weaknessOf(ledger)}`),
  ];
  const unnamed = belowFullStrength - troubledCount - weak.length;
  if (unnamed > 0) lines.push(`  And ${unnamed} more.`);
  for (const ledger of troubled) {
    lines.push('', `Ledger ${nameOfLedger(ledger)} cannot be repaired: ${ledger.cause}`);
    lines.push(
      `  If no bookie that is down can come back, run: ${commandLine(flags, `accept-loss ${ledger.ledgerId}`)}`,
    );
  }
  if (troubledCount > troubled.length) lines.push('', `${troubledCount - troubled.length} more cannot be repaired.`);
  return lines;
}

/** Resolves to the report that ends the wait, for better or worse. Progress goes to standard error. */
async function awaitFullStrength(
  { adminUrl }: AdminFlags,
  first: StorageReport,
  endMs: number,
): Promise<StorageReport> {
  const poll = poller<StorageReport>(adminUrl, '', endMs);
  let shown = '';
  for (let report = first; ; report = await poll()) {
    const { belowFullStrength, troubledCount, weak } = report;
    if (belowFullStrength === 0 || troubledCount > 0 || performance.now() >= endMs) return report;
    const example = weak.find(({ remedy }) => remedy) ?? weak[0];
    const progress = `${counted(belowFullStrength, 'ledger')} below full strength${example ? `, such as ${weaknessOf(example)}` : ''}`;
    if (progress !== shown) console.error(`Waiting for ${(shown = progress)}`);
  }
}

/** `wait` is in seconds, or true for no limit. */
export async function list(flags: AdminFlags & { readonly wait?: number | true }): Promise<void> {
  const { adminUrl, wait } = flags;
  const endMs = performance.now() + (typeof wait === 'number' ? wait * 1000 : Infinity);
  const first = await callStorage<StorageReport>(adminUrl, 'GET');
  const report = wait === undefined ? first : await awaitFullStrength(flags, first, endMs);
  print(flags, report, linesOf(flags, report));
  const { belowFullStrength, troubledCount } = report;
  if (wait === undefined || belowFullStrength === 0) return;
  throw new SetupError(
    troubledCount > 0
      ? `${counted(troubledCount, 'ledger')} cannot be repaired: bring back the bookies that are down, or see "${commandLine(flags, 'accept-loss')}"`
      : `${counted(belowFullStrength, 'ledger is', 'ledgers are')} still below full strength`,
  );
}
