import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import { inGroups, tierOf } from '../../../lib/ledger/placement.js';
import type { Region } from '../../../lib/metadata/region.js';
import { folderOf, type RosterEntry } from '../../../lib/metadata/roster.js';
import type { BrokerParts } from '../parts.js';
import { describeLedger, useOf } from '../salvage/ledger-use.js';
import type {
  BookieReport,
  BookieState,
  DrainReport,
  StorageReport,
  TroubleReport,
  Troubles,
} from './storage-reports.js';

const TROUBLES_SHOWN_MAX = 1000;

function stateOf({ isListed, isDraining, isReadOnly }: RosterEntry, ledgers: number): BookieState {
  if (!isListed) return 'down';
  if (isDraining) return ledgers > 0 ? 'draining' : 'drained';
  return isReadOnly ? 'read-only' : 'writable';
}

function reportOf(bookie: RosterEntry, ledgers: number): BookieReport {
  const { id, address, zone, rack, group, freeBytes, capacityBytes } = bookie;
  return { id, address, zone, rack, group, state: stateOf(bookie, ledgers), freeBytes, capacityBytes, ledgers };
}

/** For a bookie that was last run before bookies described themselves. */
function unknownBookie(id: string): RosterEntry {
  const disk = { freeBytes: 0, capacityBytes: 0, isReadOnly: false, generation: 0, highestLedgerId: 0 };
  return { id, address: '', zone: '', rack: '', group: '', ...disk, isDraining: false, isListed: false };
}

function foldersOf({ fragments }: LedgerRecord): Set<string> {
  return new Set(fragments.flatMap(({ ensemble }) => ensemble.map(folderOf)));
}

async function listTroubles(region: Region, matters: (record: LedgerRecord) => boolean): Promise<Troubles> {
  const troubled: TroubleReport[] = [];
  let troubledCount = 0;
  for await (const { name, value } of region.troubles.scan()) {
    const record = (await region.ledgers.get(name))?.value;
    if (!record || !matters(record) || ++troubledCount > TROUBLES_SHOWN_MAX) continue;
    const use = await useOf(region, record);
    if (use) troubled.push({ ...describeLedger(Number(name), use), cause: value.cause });
  }
  return { troubledCount, troubled };
}

/** Passes over every ledger's record, a page at a time. */
export async function takeCensus({ region, ledgers: { roster } }: BrokerParts): Promise<StorageReport> {
  const counts = new Map<string, number>();
  const isRunning = (id: string): boolean => roster.nodes.get(id) !== undefined && (roster.get(id)?.id ?? id) === id;
  let ledgers = 0;
  let belowFullStrength = 0;
  const troubledNames = new Set<string>();
  for await (const { name } of region.troubles.scan()) troubledNames.add(name);
  for await (const { name, value } of region.ledgers.scan()) {
    ledgers++;
    for (const folder of foldersOf(value)) counts.set(folder, (counts.get(folder) ?? 0) + 1);
    const isShort = value.fragments.some(({ ensemble }) => ensemble.filter(isRunning).length < value.writeQuorum);
    if (isShort || troubledNames.has(name)) belowFullStrength++;
  }
  const bookies = [...roster.entries(), ...[...counts.keys()].filter((id) => !roster.get(id)).map(unknownBookie)]
    .map((bookie) => reportOf(bookie, counts.get(folderOf(bookie.id)) ?? 0))
    .filter((bookie) => bookie.state !== 'down' || bookie.ledgers > 0)
    .sort((one, other) => one.address.localeCompare(other.address) || one.id.localeCompare(other.id));
  return { bookies, ledgers, belowFullStrength, ...(await listTroubles(region, () => true)) };
}

/** Undefined if the other bookies could keep as many copies of the ledger as it has now. */
function whyStuck(record: LedgerRecord, folder: string, all: readonly RosterEntry[]): string | undefined {
  const tier = tierOf(record, all);
  for (const { ensemble } of record.fragments) {
    const members = ensemble.map(folderOf);
    if (!members.includes(folder)) continue;
    const others = all.filter(({ isListed, isDraining }) => isListed && !isDraining);
    const homes = others.filter(
      (bookie) =>
        members.includes(folderOf(bookie.id)) ||
        (tier(bookie) !== undefined && (record.mayUseReserve || !bookie.isReadOnly)),
    ).length;
    const copies = Math.min(record.writeQuorum, ensemble.length);
    if (homes < copies) {
      const kept = `${copies} ${copies === 1 ? 'copy' : 'copies'}${inGroups(record)}`;
      return `keeps ${kept}, and the other bookies that are running and have room can hold ${homes}`;
    }
  }
  return undefined;
}

/** What is left on a bookie, and whether it could go elsewhere. */
export async function surveyDrain({ region, ledgers }: BrokerParts, bookie: RosterEntry): Promise<DrainReport> {
  const folder = folderOf(bookie.id);
  const all = ledgers.roster
    .entries()
    .map((other) => (folderOf(other.id) === folder ? { ...other, isDraining: true } : other));
  let count = 0;
  let stuckCount = 0;
  let example = '';
  for await (const { name, value } of region.ledgers.scan()) {
    if (!foldersOf(value).has(folder)) continue;
    count++;
    const cause = whyStuck(value, folder, all);
    if (cause && stuckCount++ === 0) example = `ledger ${Number(name)} ${cause}`;
  }
  return {
    bookie: reportOf(bookie, count),
    isDraining: bookie.isDraining,
    ...(stuckCount > 0 && { obstacle: `${stuckCount} of its ${count} ledgers have nowhere to go: ${example}` }),
    ...(await listTroubles(region, (record) => foldersOf(record).has(folder))),
  };
}
