import { randomUUID } from 'node:crypto';
import type { RegionRecord } from '../../proto/generated/geminga/RegionRecord.js';
import type { StampReservation } from '../../proto/generated/geminga/StampReservation.js';
import { records } from '../../proto/records.js';
import { pause } from '../runtime/async.js';
import { SetupError } from '../runtime/errors.js';
import { BackupFile, type BackupHeader } from './backup-file.js';
import { Batch } from './batch.js';
import { checkFormat, Region, regionPrefix, regionRecords, stampReservations } from './region.js';
import { Restoration, RESTORE_POLL_MS } from './restoration.js';
import { reservedBelow, stampLater, stampName } from './stamps.js';
import { Table } from './table.js';
import { commit, scanPages, type Guard, type MetadataStore, type Stored } from './store.js';

/** Longer than a broker that has been killed stays listed. */
const BROKER_PATIENCE_MS = 6000;
/** How far behind the last reservation a stamp may be that is minted after it. */
const STAMP_LAG_MS_MAX = 10 * 60_000;
/** What any service writes on its first start. */
const DEFAULT_SETTING = /^(tenants\/public|namespaces\/public\/default|clusters\/.*)$/;
/** Keys that describe running processes, or that the restore writes itself. */
const NOT_COPIED = /^(region$|stamps$|shards\/|troubles\/|restore\/(?!resumptions\/))/;
const LEDGER_KEY = /^(?:restore\/)?ledgers\/(.*)/;

interface Contents {
  readonly keyCount: number;
  readonly reservation: StampReservation;
  readonly knownBeforeStamp: number;
}

async function verify(backup: BackupFile): Promise<Contents> {
  let keyCount = 0;
  let reservation = { endTick: 0, holder: '' };
  let knownBeforeStamp: number | undefined;
  for await (const { key, value } of backup.pairs()) {
    keyCount++;
    if (key === 'stamps') reservation = records.StampReservation.deserialize(value);
    // A backup of a restore that was not over knows no more than the backup before it.
    if (key === 'restore/state') ({ knownBeforeStamp } = records.RestoreRecord.deserialize(value));
  }
  knownBeforeStamp ??= stampLater(reservedBelow(reservation), -STAMP_LAG_MS_MAX);
  return { keyCount, reservation, knownBeforeStamp };
}

async function checkNoBrokers(region: Region): Promise<void> {
  const deadlineMs = performance.now() + BROKER_PATIENCE_MS;
  for (;;) {
    const names = (await region.nodes('broker').list()).map(({ name }) => name);
    if (names.length === 0) return;
    if (performance.now() > deadlineMs) {
      throw new SetupError(`region ${region.name} has running brokers (${names.join(', ')}): stop them first`);
    }
    await pause(RESTORE_POLL_MS);
  }
}

/** Whether a service made the region on finding the store empty, and no one has used it since. */
async function isUnused(region: Region): Promise<boolean> {
  if ((await region.topics.first('')) ?? (await region.ledgers.first(''))) return false;
  for await (const { name } of region.settings.scan()) if (!DEFAULT_SETTING.test(name)) return false;
  return true;
}

async function checkReplaceable(region: Region, { identity }: RegionRecord, force: boolean): Promise<void> {
  await checkNoBrokers(region);
  const isSame = region.identity === identity;
  if (force || (isSame ? await new Restoration(region).state.get('') : await isUnused(region))) return;
  const held = isSame
    ? `already holds region ${region.name}`
    : `holds another region named ${region.name}, which may have been made when a service found it empty`;
  throw new SetupError(`the metadata store ${held}: --force replaces that with the backup`);
}

/** Resolves to the guard's new revision. */
async function replaceKeys(
  { store, name }: Pick<Region, 'store' | 'name'>,
  backup: BackupFile,
  { reservation, knownBeforeStamp }: Contents,
  guard: Stored,
): Promise<number> {
  const prefix = regionPrefix(name);
  const restoration = new Restoration({ store, name });
  const reservations = stampReservations(store, name);
  const batch = new Batch(store, guard);
  // Clients may still hold ids that these have made void. They are set aside first, for a restore that is cut short.
  for await (const { value } of new Table(store, `${prefix}topics/`, records.TopicRecord).scan()) {
    for (const one of value.resumptions) {
      await batch.put(restoration.resumptions.put(stampName(one.origin), { ...value, resumptions: [one] }));
    }
  }
  const isKept = (key: string): boolean =>
    key === guard.key || key === reservations.key('') || key.startsWith(restoration.resumptions.prefix);
  for await (const { items } of scanPages(store, prefix)) {
    for (const { key } of items) if (!isKept(key)) await batch.delete(key);
  }
  for await (const { key, value } of backup.pairs()) {
    const ledger = LEDGER_KEY.exec(key)?.[1];
    if (ledger) await batch.put({ key: restoration.oldLedgers.key(ledger), value });
    else if (!NOT_COPIED.test(key)) await batch.put({ key: prefix + key, value });
  }
  if (reservation.endTick > ((await reservations.get(''))?.value.endTick ?? 0)) {
    await batch.put(reservations.put('', reservation));
  }
  await batch.put(restoration.state.put('', { knownBeforeStamp }));
  return batch.flush();
}

/** Puts a backup in place of whatever the store holds of the region. If it is cut short, it can be run again. */
export function restore(
  store: MetadataStore,
  name: string,
  file: string,
  { force }: { readonly force: boolean },
): Promise<BackupHeader & { keyCount: number }> {
  return BackupFile.read(file, async (backup) => {
    const header = await backup.header();
    const contents = await verify(backup);
    if (header.region !== name) throw new SetupError(`${file} is a backup of region ${header.region}, not of ${name}`);
    checkFormat(name, header.record);

    const regions = regionRecords(store, name);
    const found = await regions.get('');
    if (found && !found.value.isHalfRestored)
      await checkReplaceable(await Region.open(store, name), header.record, force);
    const record = { ...header.record, restoreId: randomUUID() };
    const write = async (guard: Guard, isHalfRestored: boolean): Promise<Stored> => {
      const put = regions.put('', { ...record, isHalfRestored });
      const revision = await commit(store, { guards: [guard], puts: [put] });
      if (revision === undefined) throw new SetupError(`another process changed region ${name} during the restore`);
      return { ...put, revision };
    };
    const guard = await write(regions.guard('', found), true);
    const revision = await replaceKeys({ store, name }, backup, contents, guard);
    await write({ key: guard.key, revision }, false);
    return { ...header, keyCount: contents.keyCount };
  });
}
