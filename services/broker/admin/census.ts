import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import { inGroups } from '../../../lib/ledger/placement.js';
import type { Region } from '../../../lib/metadata/region.js';
import { folderOf, type RosterEntry } from '../../../lib/metadata/roster.js';
import { scanPages } from '../../../lib/metadata/store.js';
import type { Row } from '../../../lib/metadata/table.js';
import { counted } from '../../../lib/runtime/counted.js';
import type { BrokerParts } from '../parts.js';
import { describeLedger, useOf } from '../salvage/ledger-use.js';
import { RollCall } from './roll-call.js';
import type {
  BookieReport,
  BookieState,
  DrainReport,
  StorageReport,
  Strength,
  TroubleReport,
  Troubles,
  WeakReport,
} from './storage-reports.js';
import { countHomes, findWeak } from './strength.js';

const TROUBLES_SHOWN_MAX = 1000;
const WEAK_SHOWN_MAX = 20;

export type StorageParts = Pick<BrokerParts, 'region' | 'ledgers'>;

type Page = Row<LedgerRecord>[];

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

async function listTroubles(
  region: Region,
  matters: (name: string, record: LedgerRecord) => boolean,
): Promise<Troubles> {
  const troubled: TroubleReport[] = [];
  let troubledCount = 0;
  for await (const { name, value } of region.troubles.scan()) {
    const record = (await region.ledgers.get(name))?.value;
    if (!record || !matters(name, record) || ++troubledCount > TROUBLES_SHOWN_MAX) continue;
    const use = await useOf(region, record);
    if (use) troubled.push({ ...describeLedger(Number(name), use), cause: value.cause });
  }
  return { troubledCount, troubled };
}

/** Passes over every ledger's record, a page at a time, and judges those that `select` picks from each. */
async function measureStrength(
  region: Region,
  call: RollCall,
  select: (page: Page) => Page | Promise<Page>,
  scan = scanPages,
): Promise<Strength & Troubles> {
  const troubledNames = new Set<string>();
  for await (const { name } of region.troubles.scan()) troubledNames.add(name);
  const selectedTroubles = new Set<string>();
  const weak: WeakReport[] = [];
  let weakCount = 0;
  for await (const { items } of scan(region.store, region.ledgers.prefix)) {
    if (items.length === 0) continue;
    const rows = await select(items.map((stored) => region.ledgers.decode(stored)));
    for (const { name } of rows) if (troubledNames.has(name)) selectedTroubles.add(name);
    const untroubled = rows.filter(({ name }) => !troubledNames.has(name));
    for (const [{ name, value }, weakness] of await findWeak(call, untroubled)) {
      weakCount++;
      const use = weak.length < WEAK_SHOWN_MAX && (await useOf(region, value));
      if (use) weak.push({ ...describeLedger(Number(name), use), ...weakness });
    }
  }
  const troubles = await listTroubles(region, (name) => selectedTroubles.has(name));
  return { belowFullStrength: weakCount + selectedTroubles.size, weak, ...troubles };
}

export async function takeCensus({ region, ledgers: client }: StorageParts, scan = scanPages): Promise<StorageReport> {
  const call = await RollCall.take(client);
  const counts = new Map<string, number>();
  let ledgers = 0;
  const count = (page: Page): Page => {
    ledgers += page.length;
    for (const { value } of page)
      for (const folder of foldersOf(value)) counts.set(folder, (counts.get(folder) ?? 0) + 1);
    return page;
  };
  const strength = await measureStrength(region, call, count, scan);
  const bookies = [...call.bookies(), ...[...counts.keys()].filter((id) => !client.roster.get(id)).map(unknownBookie)]
    .map((bookie) => reportOf(bookie, counts.get(folderOf(bookie.id)) ?? 0))
    .filter((bookie) => bookie.state !== 'down' || bookie.ledgers > 0)
    .sort((one, other) => one.address.localeCompare(other.address) || one.id.localeCompare(other.id));
  return { bookies, ledgers, ...strength };
}

/** Undefined if the other bookies could keep as many copies of the ledger as it has now. */
function whyStuck(record: LedgerRecord, folder: string, all: readonly RosterEntry[]): string | undefined {
  for (const { ensemble } of record.fragments) {
    const members = ensemble.map(folderOf);
    if (!members.includes(folder)) continue;
    const homes = countHomes(record, members, all);
    const copies = Math.min(record.writeQuorum, ensemble.length);
    if (homes < copies) {
      const kept = `${counted(copies, 'copy', 'copies')}${inGroups(record)}`;
      return `keeps ${kept}, and the other bookies that are running and have room can hold ${homes}`;
    }
  }
  return undefined;
}

/** A copy that no record names may yet be the best one left. A bookie that does not answer may have any. */
async function heldBy(call: RollCall, bookie: string, page: Page): Promise<Page> {
  const holdings = await call.ask(
    bookie,
    page.map(({ name }) => Number(name)),
  );
  return page.filter(({ name }) => holdings?.has(Number(name)) ?? true);
}

/** What is left on a bookie, and whether it could go elsewhere. */
export async function surveyDrain({ region, ledgers }: StorageParts, bookie: RosterEntry): Promise<DrainReport> {
  const folder = folderOf(bookie.id);
  const call = await RollCall.take(ledgers);
  const all = call.bookies().map((other) => (folderOf(other.id) === folder ? { ...other, isDraining: true } : other));
  let count = 0;
  let stuckCount = 0;
  let example = '';
  for await (const { name, value } of region.ledgers.scan()) {
    if (!foldersOf(value).has(folder)) continue;
    count++;
    const cause = whyStuck(value, folder, all);
    if (cause && stuckCount++ === 0) example = `ledger ${Number(name)} ${cause}`;
  }
  const strength =
    count === 0
      ? await measureStrength(region, call, (page) => heldBy(call, bookie.id, page))
      : {
          belowFullStrength: 0,
          weak: [],
          ...(await listTroubles(region, (_, record) => foldersOf(record).has(folder))),
        };
  const isListed = all.some((other) => other.id === bookie.id && other.isListed);
  return {
    bookie: reportOf({ ...bookie, isListed }, count),
    isDraining: bookie.isDraining,
    ...(stuckCount > 0 && { obstacle: `${stuckCount} of its ${count} ledgers have nowhere to go: ${example}` }),
    ...strength,
  };
}
