import { counted } from '../lib/runtime/counted.js';
import type { DoctorReport, Finding } from '../services/broker/doctor/findings.js';
import type { AdminFlags } from './bookie/flags.js';
import { callAdmin } from './bookie/storage-api.js';
import { print } from './bookie/wording.js';
import { printable } from './exit.js';

const FINDINGS_EXIT_CODE = 2;
const UNCHECKED_EXIT_CODE = 3;

export interface DoctorFlags extends AdminFlags {
  readonly tenant?: string;
}

function linesOf({ severity, kind, subject, sinceMs, cause, evidence, advice, command }: Finding): string[] {
  return [
    `${severity.toUpperCase()} ${kind}: ${subject}`,
    `  ${cause}`,
    `  Since:    ${new Date(sinceMs).toISOString()}`,
    `  Evidence: ${evidence}`,
    `  To do:    ${advice}`,
    `    ${command}`,
    '',
  ];
}

export async function doctor(flags: DoctorFlags): Promise<void> {
  const path = flags.tenant === undefined ? 'doctor' : `tenants/${encodeURIComponent(flags.tenant)}/doctor`;
  const report = await callAdmin<DoctorReport>(flags.adminUrl, 'GET', path);
  const { findings, omitted, unchecked } = report;
  const more = omitted > 0 ? `, and ${omitted} more of the same kinds` : '';
  const lines = [
    ...findings.flatMap(linesOf),
    findings.length > 0 ? `${counted(findings.length, 'finding')}${more}.` : 'No findings.',
    ...unchecked.map((what) => `Not checked: ${what}.`),
  ];
  print(flags, report, lines.map(printable));
  if (findings.length > 0) process.exitCode = FINDINGS_EXIT_CODE;
  else if (unchecked.length > 0) process.exitCode = UNCHECKED_EXIT_CODE;
}
