import type { BookieReport, StorageReport } from '../../services/broker/admin/storage-reports.js';
import type { AdminFlags } from './flags.js';
import { callStorage } from './storage-api.js';
import { commandLine, counted, nameOfLedger, print, sizeText, table } from './wording.js';

const HEADINGS = ['ID', 'ADDRESS', 'ZONE', 'RACK', 'GROUP', 'STATE', 'FREE', 'LEDGERS'];

function rowOf({ id, address, zone, rack, group, state, freeBytes, ledgers }: BookieReport): string[] {
  const free = state === 'down' ? '' : sizeText(freeBytes);
  return [id, address, zone, rack, group, state, free, String(ledgers)].map((cell) => cell || '-');
}

export async function list(flags: AdminFlags): Promise<void> {
  const report = await callStorage<StorageReport>(flags.adminUrl, 'GET');
  const { bookies, ledgers, belowFullStrength, troubled, troubledCount } = report;
  const lines = [
    ...table([HEADINGS, ...bookies.map(rowOf)]),
    '',
    `${counted(ledgers, 'ledger')}, ${belowFullStrength} below full strength.`,
  ];
  for (const ledger of troubled) {
    lines.push('', `Ledger ${nameOfLedger(ledger)} cannot be repaired: ${ledger.cause}`);
    lines.push(
      `  If no bookie that is down can come back, run: ${commandLine(flags, `accept-loss ${ledger.ledgerId}`)}`,
    );
  }
  if (troubledCount > troubled.length) lines.push('', `${troubledCount - troubled.length} more cannot be repaired.`);
  print(flags, report, lines);
}
