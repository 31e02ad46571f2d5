import { hash } from 'node:crypto';
import { coverage } from '../../../lib/ledger/fragments.js';
import { chooseSites } from '../../../lib/ledger/placement.js';
import { folderOf } from '../../../lib/metadata/roster.js';
import type { Row } from '../../../lib/metadata/table.js';
import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import type { EntryRun } from '../../../lib/ledger/runs.js';
import type { RepairParts } from './parts.js';
import { holesIn, spansOf, type Span } from '../../../lib/ledger/spans.js';
import type { Survey } from './survey.js';

/** The lots are drawn anew this often, so that a bookie which is listed but gets nothing done holds no ledger up. */
const LOTS_LAST_MS = 5 * 60_000;

export interface Join {
  readonly span: Span;
  /** The member whose place this bookie takes. None if the ensemble is short. */
  readonly replaced: string | undefined;
}

/** An unclosed ledger's last fragment, which its writer should leave. */
export interface Ending {
  /** `hit` has a member that is leaving, and `short` only too few. `stuck` has too few left to be recovered. */
  readonly kind: 'hit' | 'short' | 'stuck';
  /** Changes with any sign that a writer is at work on it. */
  readonly state: string;
}

/** What this bookie should do about one ledger. */
export interface Plan {
  /** Missing from its own copy, or from the one that it is about to make. */
  readonly holes: (EntryRun & { readonly isConfirmed: boolean })[];
  readonly joins: Join[];
  ending?: Ending;
  /** Another bookie has work to do on it. */
  isWeak: boolean;
  isSurplus: boolean;
}

/** Most ledgers are closed and whole, and that can be told with no plan and no wait. */
export function isPlainlySound(
  { bookieId, storage, presence }: RepairParts,
  { name, value }: Row<LedgerRecord>,
): boolean {
  const [fragment, next] = value.fragments;
  if (value.state !== 'closed' || !fragment || next || fragment.ensemble.length < value.writeQuorum) return false;
  const isFit = (member: string): boolean =>
    presence.healthOf(member) === 'up' && !presence.roster.get(member)?.isReadOnly;
  if (!fragment.ensemble.every(isFit)) return false;
  const own = storage.ledgers.byId.get(Number(name));
  if (!fragment.ensemble.includes(bookieId)) return !own;
  const [run] = own?.runs ?? [];
  return run?.first === 0 && run.last >= value.lastEntry;
}

/** Decides from the record and the roster alone who copies what, so bookies that see the same need not talk. */
export async function planRepair(parts: RepairParts, row: Row<LedgerRecord>, survey: Survey): Promise<Plan> {
  const { bookieId, storage } = parts;
  const plan: Plan = { holes: [], joins: [], isWeak: false, isSurplus: false };
  const spans = spansOf(row.value);
  const own = (): { runs: EntryRun[]; lastAddConfirmed: number } =>
    storage.ledgers.byId.get(Number(row.name)) ?? { runs: [], lastAddConfirmed: -1 };
  for (const span of spans) {
    const isMember = span.ensemble.includes(bookieId);
    const leaving = await leavingMembers(parts, row, span, survey);
    const newcomers = await chooseNewcomers(parts, row, span, leaving, survey);
    const place = newcomers.indexOf(bookieId);
    plan.isWeak ||= newcomers.length > 0;
    if (!span.isSettled) {
      if (isMember || place >= 0)
        plan.ending = await endingOf(parts, row, span, { leaving, isChosen: place >= 0 }, survey);
    } else if (place >= 0) {
      const former = leaving.find((member) => folderOf(member) === folderOf(bookieId));
      plan.joins.push({ span, replaced: former ?? leaving[0] });
    } else if (leaving.length > 0 && span.ensemble.length - leaving.length >= row.value.writeQuorum) {
      // An ensemble is longer than its quorum only after a loss was accepted.
      if (isMember && !leaving.includes(bookieId)) plan.joins.push({ span, replaced: leaving[0] });
    }
    if (storage.space.isReadOnly || !(isMember || (span.isSettled && place >= 0))) continue;
    const lastEntry = span.isSettled ? Infinity : await tailOf(parts, row, span, survey);
    for (const hole of holesIn(span, own().runs, lastEntry)) {
      plan.holes.push({ ...hole, isConfirmed: span.isSettled || hole.first <= own().lastAddConfirmed });
    }
  }
  // A copy that is longer than its ledger may hold what a restore did not find.
  const isCovered = row.value.state === 'closed' && (own().runs.at(-1)?.last ?? Infinity) <= row.value.lastEntry;
  plan.isSurplus = isCovered && (await isSurplus(parts, row, spans, survey));
  return plan;
}

/** The most useless first. */
async function leavingMembers(
  { presence, bookieId }: RepairParts,
  row: Row<LedgerRecord>,
  span: Span,
  survey: Survey,
): Promise<string[]> {
  const inState = (health: string): string[] => span.ensemble.filter((member) => presence.healthOf(member) === health);
  const stunted: string[] = [];
  for (const member of span.isSettled && !span.ensemble.includes(bookieId) ? inState('up') : []) {
    // A full bookie cannot fill its own holes.
    const held = presence.roster.get(member)?.isReadOnly && (await survey.runsOf(member, Number(row.name)));
    if (held && holesIn(span, held).length > 0) stunted.push(member);
  }
  // A life in limbo comes last, since its successor will take its place with little to copy.
  return [...inState('lost'), ...stunted, ...inState('draining'), ...inState('limbo')];
}

async function chooseNewcomers(
  { presence }: RepairParts,
  row: Row<LedgerRecord>,
  span: Span,
  leaving: string[],
  survey: Survey,
): Promise<string[]> {
  const staying = span.ensemble.filter((member) => !leaving.includes(member));
  if (staying.length >= row.value.writeQuorum) return [];
  const all = presence.roster.entries();
  const needNoRoom: string[] = [];
  for (const former of span.isSettled ? leaving.filter((member) => presence.healthOf(member) === 'limbo') : []) {
    const successor = presence.roster.get(former);
    const held = successor?.isReadOnly && (await survey.runsOf(former, Number(row.name)));
    if (held && holesIn(span, held).length === 0) needNoRoom.push(successor.id);
  }
  const lots = `${row.name} ${Math.floor(Date.now() / LOTS_LAST_MS)}`;
  return chooseSites({
    placement: row.value,
    all,
    candidates: all.filter(
      ({ id, isListed, isReadOnly }) =>
        isListed && (!isReadOnly || needNoRoom.includes(id)) && !span.ensemble.includes(id),
    ),
    kept: staying.flatMap((member) => presence.roster.get(member) ?? []),
    count: row.value.writeQuorum - staying.length,
    handicap: ({ id }) => Number(!leaving.some((member) => folderOf(member) === folderOf(id))),
    draw: ({ id }) => hash('sha1', `${lots} ${id}`, 'buffer').readUInt32LE() / 2 ** 32,
  }).map(({ id }) => id);
}

async function endingOf(
  { presence }: RepairParts,
  row: Row<LedgerRecord>,
  span: Span,
  { leaving, isChosen }: { leaving: string[]; isChosen: boolean },
  survey: Survey,
): Promise<Ending | undefined> {
  const state = `${span.firstEntry} ${span.ensemble.join()}`;
  const witnesses = span.ensemble.filter((member) => !['lost', 'limbo'].includes(presence.healthOf(member)));
  if (witnesses.length < coverage(span, row.value.ackQuorum)) return { kind: 'stuck', state };
  if (!isChosen) return undefined;
  if (leaving.length > 0) return { kind: 'hit', state };
  // A writer that cannot reach this bookie would only open another short ledger, so one that is writing is left alone.
  return { kind: 'short', state: `${state} ${await farthestEntry(span.ensemble, Number(row.name), survey)}` };
}

async function farthestEntry(members: readonly string[], ledgerId: number, survey: Survey): Promise<number> {
  let farthest = -1;
  for (const member of members)
    farthest = Math.max(farthest, (await survey.runsOf(member, ledgerId))?.at(-1)?.last ?? -1);
  return farthest;
}

/**
 * How far a copy of an open fragment should reach. Beyond its own end, that is only for a ledger that has gone quiet:
 * otherwise the rest is on its way. An unconfirmed block may be copied too, since that is no more than a late add.
 */
async function tailOf(parts: RepairParts, row: Row<LedgerRecord>, span: Span, survey: Survey): Promise<number> {
  const ledgerId = Number(row.name);
  const ownEnd = (): number => parts.storage.ledgers.byId.get(ledgerId)?.lastEntry ?? -1;
  const before = ownEnd();
  const others = span.ensemble.filter((member) => folderOf(member) !== folderOf(parts.bookieId));
  const farthest = Math.max(before, await farthestEntry(others, ledgerId, survey));
  if (farthest > ownEnd()) await survey.settle();
  return ownEnd() === before ? farthest : ownEnd();
}

/** Not by the record alone: the bookies that it names must be there, and have it all. */
async function isSurplus(parts: RepairParts, row: Row<LedgerRecord>, spans: Span[], survey: Survey): Promise<boolean> {
  const { bookieId, presence } = parts;
  const members = spans.flatMap(({ ensemble }) => ensemble);
  if (members.some((member) => folderOf(member) === folderOf(bookieId) || presence.healthOf(member) !== 'up')) {
    return false;
  }
  for (const span of spans) {
    if (span.ensemble.length < row.value.writeQuorum) return false;
    for (const member of span.ensemble) {
      const held = await survey.runsOf(member, Number(row.name));
      if (!held || holesIn(span, held).length > 0) return false;
    }
  }
  return true;
}
