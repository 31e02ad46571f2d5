import { checkNamespaceName, TopicName } from '../lib/log/names.js';
import { counted } from '../lib/runtime/counted.js';
import { SetupError } from '../lib/runtime/errors.js';
import type { TracedMessage, TraceEvent, TracePage, Whereabouts } from '../services/broker/trace/answer.js';
import type { AdminFlags } from './bookie/flags.js';
import { callAdmin } from './bookie/storage-api.js';
import { print } from './bookie/wording.js';
import { printable } from './exit.js';

const NOT_FOUND_EXIT_CODE = 2;
const PAGE_MESSAGES_MAX = 100;

export interface TraceFlags extends AdminFlags {
  readonly id?: string;
  readonly key?: string;
  readonly businessId?: string;
  readonly from?: number;
  readonly to?: number;
  readonly limit: string;
}

const STORAGES: Record<Whereabouts['storage'], string> = {
  bookies: 'on the bookies',
  bucket: 'in the bucket',
  both: 'on the bookies and in the bucket',
  removed: 'removed by retention',
};

const timeOf = (timeMs: number): string => new Date(timeMs).toISOString();

function detailsOf({ kind, subscription, client, address, role, region, writeMs }: TraceEvent): string {
  const toClient = { delivered: 'to', returned: 'from' }[kind as string] ?? 'by';
  const toRegion = { arrived: 'from', replicated: 'to' }[kind as string] ?? 'in';
  const parts = [
    subscription !== undefined && `on ${subscription}`,
    client !== undefined && `${toClient} ${client || 'a consumer'} at ${address ?? ''}`,
    role !== undefined && `as ${role}`,
    region !== undefined && `${toRegion} ${region}`,
    writeMs !== undefined && `in ${writeMs} ms`,
  ];
  return parts.filter(Boolean).join(' ');
}

function linesOf({ topic, messageId, events, omittedEvents, now, problem }: TracedMessage): string[] {
  return [
    `${messageId} of ${topic}`,
    ...events.map((event) => `  ${timeOf(event.timestamp)}  ${event.kind.padEnd(12)}  ${detailsOf(event)}`.trimEnd()),
    ...(events.length === 0 ? ['  No events: it came before tracing was on, or they are past their retention.'] : []),
    ...(omittedEvents ? [`  ${counted(omittedEvents, 'event')} from the middle are left out.`] : []),
    `  Now: ${now ? STORAGES[now.storage] : `not known, since ${problem ?? ''}`}`,
    ...(now?.subscriptions ?? []).map(
      ({ name, state, consumer }) => `    ${name}: ${state}${consumer === undefined ? '' : ` to ${consumer}`}`,
    ),
    '',
  ];
}

function queryOf(where: string, { id, key, businessId, from, to }: TraceFlags): [string, URLSearchParams] {
  const topic = where.split('/').length === 2 ? undefined : TopicName.parse(where);
  if ((id ?? key ?? businessId) === undefined) throw new SetupError('give one of --id, --key and --business-id');
  if (id !== undefined && !topic) throw new SetupError('--id needs a topic, since each has its own ids');
  const given = Object.entries({
    topic: topic?.full,
    messageId: id,
    key,
    businessId,
    from: from?.toString(),
    to: to?.toString(),
  });
  const query = new URLSearchParams(given.filter((pair): pair is [string, string] => pair[1] !== undefined));
  return [topic?.namespace ?? checkNamespaceName(where), query];
}

export async function trace(where: string, flags: TraceFlags): Promise<void> {
  const [namespace, query] = queryOf(where, flags);
  if (!/^[1-9]\d{0,4}$/.test(flags.limit)) throw new SetupError('--limit must be from 1 to 99999');
  const messages: TracedMessage[] = [];
  const gaps = new Map<number, TracePage['gaps'][number]>();
  let next: string | undefined;
  do {
    query.set('limit', String(Math.min(PAGE_MESSAGES_MAX, Number(flags.limit) - messages.length)));
    if (next !== undefined) query.set('cursor', next);
    const page = await callAdmin<TracePage>(flags.adminUrl, 'GET', `namespaces/${namespace}/traces?${String(query)}`);
    messages.push(...page.messages);
    for (const gap of page.gaps) gaps.set(gap.from, gap);
    ({ next } = page);
  } while (next !== undefined && messages.length < Number(flags.limit));
  const more = next === undefined ? '' : ' There may be older ones: raise --limit.';
  const lines = [
    ...messages.flatMap(linesOf),
    messages.length > 0 ? `${counted(messages.length, 'message')}.${more}` : 'No message was found.',
    ...[...gaps.values()].map(({ from, to }) => `A broker had to drop events from ${timeOf(from)} to ${timeOf(to)}.`),
  ];
  print(flags, { messages, gaps: [...gaps.values()] }, lines.map(printable));
  if (messages.length === 0) process.exitCode = NOT_FOUND_EXIT_CODE;
}
