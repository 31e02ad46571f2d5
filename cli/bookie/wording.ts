import type { LedgerReport, WeakReport } from '../../services/broker/admin/storage-reports.js';
import type { Examples } from './examples.js';
import type { AdminFlags } from './flags.js';

export function nameOfLedger({ ledgerId, topic, annex, shard }: LedgerReport): string {
  const part = annex === undefined ? '' : `${annex === 'compacted' ? 'compacted view' : 'delay index'} of `;
  return `${ledgerId} (${part}${topic ?? `cursors of shard ${String(shard)}`})`;
}

export function weaknessOf(ledger: WeakReport): string {
  const remedy = ledger.remedy ? `. No running bookie can take the missing copy: ${ledger.remedy}` : '';
  return `${nameOfLedger(ledger)}: ${ledger.cause}${remedy}`;
}

export function nameOfBookie({ id, address }: { readonly id: string; readonly address: string }): string {
  return address ? `${id} (${address})` : id;
}

/** A command that can be pasted, and reaches the same region. */
export function commandLine({ adminUrl }: AdminFlags, words: string): string {
  return `geminga bookie ${words} --admin-url ${adminUrl}`;
}

export function sizeText(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return power === 0 ? `${bytes} B` : `${(bytes / 1024 ** power).toFixed(1)} ${'KMGT'.charAt(power - 1)}iB`;
}

export function table(rows: readonly (readonly string[])[]): string[] {
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))) ?? [];
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

export function listed<Example>(
  heading: string,
  { count, first }: Examples<Example>,
  lineOf: (one: Example) => string,
): string[] {
  if (count === 0) return [];
  const more = count > first.length ? [`And ${count - first.length} more.`] : [];
  return ['', heading, ...[...first.map(lineOf), ...more].map((line) => `  ${line}`)];
}

export function print(flags: AdminFlags, outcome: unknown, lines: readonly string[]): void {
  console.log(flags.json ? JSON.stringify(outcome, undefined, 2) : lines.join('\n'));
}
