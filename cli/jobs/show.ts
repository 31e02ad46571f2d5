import { stringify } from 'yaml';
import { titleOf, type JobKind } from '../../lib/jobs/names.js';
import type { InstanceStatus, JobStatus, StateEntry } from '../../lib/jobs/status.js';
import { counted } from '../../lib/runtime/counted.js';
import type { AdminFlags } from '../bookie/flags.js';
import { print, table } from '../bookie/wording.js';
import { oneLine, printable } from '../exit.js';
import { jobNamed, readJob, readNames } from './jobs-api.js';
import { fieldsOf } from './spec-settings.js';

const COLUMNS = ['INSTANCE', 'STATE', 'WORKER', 'RESTARTS', 'RECEIVED', 'SENT', 'FAILED', 'DEAD-LETTERED'];

export async function list(kind: JobKind, namespace: string, flags: AdminFlags): Promise<void> {
  const names = await readNames(flags, kind, namespace);
  if (flags.json || names.length > 0) print(flags, names, names);
}

export async function get(kind: JobKind, name: string, flags: AdminFlags): Promise<void> {
  const job = jobNamed(kind, name);
  const stored = await readJob<{ spec: Record<string, unknown> }>(flags, job);
  const spelled = Object.fromEntries(fieldsOf(kind).map((field) => [field.name, stored.spec[field.key]]));
  // Or a job that is created from these settings would take this one's messages.
  if (spelled.subscription === job.full) delete spelled.subscription;
  print(flags, stored, stringify(spelled).trimEnd().split('\n').map(printable));
}

function rowOf({ index, state, worker = '-', restarts, report }: InstanceStatus): string[] {
  const counts = [report?.received, report?.sent, report?.failed, report?.deadLettered];
  return [index, state, printable(worker), restarts, ...counts].map((cell) => String(cell ?? '-'));
}

function troublesOf({ index, lastFailure, report }: InstanceStatus): string[] {
  return [
    ...(lastFailure ? [`Instance ${index} last ended because: ${oneLine(lastFailure)}`] : []),
    ...(report?.lastError ? [`Instance ${index}'s last error: ${oneLine(report.lastError)}`] : []),
  ];
}

export async function status(kind: JobKind, name: string, flags: AdminFlags): Promise<void> {
  const job = jobNamed(kind, name);
  const found = await readJob<JobStatus>(flags, job, '/status');
  const { version, isStopped, lag, instances } = found;
  const behind = lag === undefined ? 'Its lag is not known.' : `Its lag is ${counted(lag, 'message')}.`;
  const lags = instances.flatMap(({ report }) => Object.entries(report?.lag ?? {})).filter(([, count]) => count > 0);
  const isWaiting = instances.some(({ state }) => state === 'waiting');
  const sections = [
    [`The ${titleOf(job)} is ${isStopped ? 'stopped, ' : ''}at version ${version}. ${behind}`],
    table([COLUMNS, ...instances.map(rowOf)]),
    lags.length > 0 ? table([['PARTITION', 'LAG'], ...lags.map(([part, count]) => [printable(part), `${count}`])]) : [],
    instances.flatMap(troublesOf),
    isWaiting ? ['An instance waits until a "geminga worker" of this region has room for it.'] : [],
  ];
  print(flags, found, [sections.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n')]);
}

export async function state(name: string, key: string, flags: AdminFlags): Promise<void> {
  const below = `/state?${String(new URLSearchParams({ key }))}`;
  const entry = await readJob<StateEntry>(flags, jobNamed('functions', name), below);
  print(flags, entry, [printable(JSON.stringify(entry))]);
}
