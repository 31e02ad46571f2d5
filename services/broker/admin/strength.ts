import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import type { Holdings } from '../../../lib/ledger/holdings.js';
import { tierOf } from '../../../lib/ledger/placement.js';
import { holesIn, spansOf, type Span } from '../../../lib/ledger/spans.js';
import { DEFAULT_GROUP, folderOf, type RosterEntry } from '../../../lib/metadata/roster.js';
import type { Row } from '../../../lib/metadata/table.js';
import { pause } from '../../../lib/runtime/async.js';
import { counted } from '../../../lib/runtime/counted.js';
import type { RollCall } from './roll-call.js';
import type { Weakness } from './storage-reports.js';

/** Long enough for a confirmed block to reach its last bookie. */
const SETTLING_MS = 300;

/** By bookie. Undefined for one that did not answer. */
type Answers = Map<string, Holdings | undefined>;

/** A fragment with too few whole copies. */
interface Shortfall {
  readonly span: Span;
  readonly silent: string[];
  readonly holed: { readonly bookie: string; readonly entries: number }[];
}

async function askMembers(call: RollCall, rows: readonly Row<LedgerRecord>[]): Promise<Answers> {
  const asked = new Map<string, number[]>();
  for (const { name, value } of rows) {
    for (const bookie of new Set(value.fragments.flatMap(({ ensemble }) => ensemble))) {
      const ledgerIds = asked.get(bookie) ?? [];
      ledgerIds.push(Number(name));
      asked.set(bookie, ledgerIds);
    }
  }
  return new Map(
    await Promise.all([...asked].map(async ([id, ledgerIds]) => [id, await call.ask(id, ledgerIds)] as const)),
  );
}

/** Only a later block tells the bookies that one is confirmed, so what an ack quorum holds counts too. */
function confirmedEnd({ name, value }: Row<LedgerRecord>, { ensemble }: Span, answers: Answers): number {
  const copies = ensemble.flatMap((bookie) => answers.get(bookie)?.get(Number(name)) ?? []);
  const ends = copies.map(({ runs }) => runs.at(-1)?.last ?? -1).sort((one, other) => other - one);
  return Math.max(ends[value.ackQuorum - 1] ?? -1, ...copies.map(({ lastAddConfirmed }) => lastAddConfirmed));
}

/** An open fragment must reach, in `answers`, as far as was confirmed in `earlier`. */
function shortfallsOf(row: Row<LedgerRecord>, answers: Answers, earlier = answers): Shortfall[] {
  return spansOf(row.value).flatMap((span) => {
    const lastEntry = span.isSettled ? Infinity : confirmedEnd(row, span, earlier);
    const silent = span.ensemble.filter((bookie) => !answers.get(bookie));
    const holed = span.ensemble.flatMap((bookie) => {
      const holdings = answers.get(bookie);
      const holes = holdings ? holesIn(span, holdings.get(Number(row.name))?.runs ?? [], lastEntry) : [];
      const entries = holes.reduce((sum, { first, last }) => sum + last - first + 1, 0);
      return entries > 0 ? { bookie, entries } : [];
    });
    return span.ensemble.length - silent.length - holed.length < row.value.writeQuorum ? { span, silent, holed } : [];
  });
}

/** How many of the bookies could hold a copy of a fragment, of which those in the `holders` folders need no room. */
export function countHomes(record: LedgerRecord, holders: readonly string[], all: readonly RosterEntry[]): number {
  const tier = tierOf(record, all);
  return all.filter(
    (bookie) =>
      bookie.isListed &&
      !bookie.isDraining &&
      (holders.includes(folderOf(bookie.id)) ||
        (tier(bookie) !== undefined && (record.mayUseReserve || !bookie.isReadOnly))),
  ).length;
}

function remedyFor(record: LedgerRecord, { span, holed }: Shortfall, all: readonly RosterEntry[]): string | undefined {
  const holders = span.ensemble.filter((member) => !holed.some(({ bookie }) => bookie === member)).map(folderOf);
  // A draining bookie keeps its copy until there is another.
  const staying = all.map((bookie) =>
    holders.includes(folderOf(bookie.id)) ? { ...bookie, isDraining: false } : bookie,
  );
  const lacking = record.writeQuorum - countHomes(record, holders, staying);
  if (lacking <= 0) return undefined;
  const tier = tierOf(record, all);
  const isConfined = record.groups.length > 0 || all.some((bookie) => tier(bookie) === undefined);
  const groups = record.groups.length > 0 ? [...record.groups, ...record.fallbackGroups] : [DEFAULT_GROUP];
  const hasFull = all.some((bookie) => bookie.isListed && bookie.isReadOnly && tier(bookie) !== undefined);
  return (
    `add ${lacking === 1 ? 'a bookie' : `${lacking} bookies`}${isConfined ? ` in group ${groups.join(' or ')}` : ''}` +
    (hasFull ? ', or make room on a full one' : '')
  );
}

function describe(call: RollCall, all: RosterEntry[], record: LedgerRecord, shortfalls: Shortfall[]): Weakness {
  const causes = shortfalls.flatMap(({ span: { ensemble }, silent, holed }) => [
    ...silent.map((bookie) => `bookie ${bookie} ${call.excuse(bookie)}`),
    ...holed.map(({ bookie, entries }) => `bookie ${bookie} lacks ${counted(entries, 'entry', 'entries')}`),
    ...(ensemble.length < record.writeQuorum
      ? [`it has only ${ensemble.length} of ${record.writeQuorum} bookies`]
      : []),
  ]);
  const remedy = shortfalls.map((shortfall) => remedyFor(record, shortfall, all)).find(Boolean);
  return { cause: [...new Set(causes)].slice(0, record.writeQuorum).join('; '), ...(remedy && { remedy }) };
}

/** Those of a page of ledgers that have fewer whole copies than their write quorum, by the word of their bookies. */
export async function findWeak(
  call: RollCall,
  rows: readonly Row<LedgerRecord>[],
): Promise<Map<Row<LedgerRecord>, Weakness>> {
  const first = await askMembers(call, rows);
  const found = new Map(rows.map((row) => [row, shortfallsOf(row, first)]));
  const doubtful = rows.filter((row) => found.get(row)?.some(({ holed }) => holed.length > 0));
  if (doubtful.length > 0) {
    await pause(SETTLING_MS);
    const second = await askMembers(call, doubtful);
    for (const row of doubtful) found.set(row, shortfallsOf(row, second, first));
  }
  const all = call.bookies();
  return new Map(
    [...found]
      .filter(([, shortfalls]) => shortfalls.length > 0)
      .map(([row, shortfalls]) => [row, describe(call, all, row.value, shortfalls)]),
  );
}
