import { backUp } from '../../lib/metadata/backup.js';
import { Region } from '../../lib/metadata/region.js';
import { AWAITING_OFFLOADER, releaseLedger, Restoration } from '../../lib/metadata/restoration.js';
import { restore } from '../../lib/metadata/restore.js';
import { folderOf } from '../../lib/metadata/roster.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { commit, type DumpableStore } from '../../lib/metadata/store.js';
import { SetupError } from '../../lib/runtime/errors.js';

const BUCKET = 'bucket';

export async function backUpTo(store: DumpableStore, name: string, file: string): Promise<void> {
  const { keyCount, revision } = await backUp(store, name, file);
  console.log(`Wrote ${keyCount} keys of region ${name}, as of revision ${revision}, to ${file}.`);
}

export async function restoreFrom(store: DumpableStore, name: string, file: string, force: boolean): Promise<void> {
  const { keyCount, takenAtMs } = await restore(store, name, file, { force });
  console.log(
    `Restored ${keyCount} keys of region ${name}, from the backup of ${new Date(takenAtMs).toISOString()}.\n` +
      'Start every bookie and an offloader, then the brokers: they bring back what was written since the backup.\n' +
      '"geminga metadata status" says what they wait for, and what could not be brought back.',
  );
}

export async function showStatus(store: DumpableStore, name: string): Promise<void> {
  const region = await Region.openExisting(store, name);
  const restoration = new Restoration(region);
  const row = await restoration.state.get('');
  if (!row) {
    console.log(region.restoreId ? `The restore of ${name} is over.` : `Region ${name} has never been restored.`);
  } else {
    const pending = row.value;
    const isWorkedOn = await restoration.isTaken(row);
    const ofBroker = isWorkedOn ? pending.awaited || 'a broker to finish reading the bookies' : 'a broker to start';
    console.log(`The restore of ${name} is waiting for ${pending.isBucketRead ? ofBroker : AWAITING_OFFLOADER}.`);
  }
  for await (const { value } of restoration.notes.scan()) console.log(`- ${value.text}`);
}

export async function proceedWithout(store: DumpableStore, name: string, parts: string[]): Promise<void> {
  const region = await Region.openExisting(store, name);
  const restoration = new Restoration(region);
  const row = await restoration.state.get('');
  if (!row) throw new SetupError(`no restore of region ${name} is under way`);
  if (parts.includes(BUCKET) && (await region.bucket.get(''))) {
    throw new SetupError(`region ${name} has history in a bucket: start an offloader on it`);
  }
  const folders = parts.filter((part) => part !== BUCKET).map(folderOf);
  const stranger = folders.find((folder) => !row.value.awaitedFolders.includes(folder));
  if (stranger !== undefined) throw new SetupError(`the restore is not waiting for a bookie named ${stranger}`);
  await restoration.update(row, {
    isBucketRead: row.value.isBucketRead || parts.includes(BUCKET),
    givenUp: [...new Set([...row.value.givenUp, ...folders])],
  });
  console.log(`The restore of ${name} goes on without ${parts.join(', ')}.`);
}

export async function release(store: DumpableStore, name: string, ids: string[]): Promise<void> {
  const region = await Region.openExisting(store, name);
  const { state, notes } = new Restoration(region);
  if (await state.get('')) throw new SetupError(`the restore of region ${name} is not over, and may need any ledger`);
  const noteKeyOf = (id: string): string => notes.key(`ledger/${stampName(Number(id))}`);
  for (const id of ids) {
    if (!/^\d{1,16}$/.test(id) || !(await store.get(noteKeyOf(id)))) {
      throw new SetupError(`${JSON.stringify(id)} is not a ledger that "geminga metadata status" lists as kept`);
    }
  }
  for (const id of ids) {
    if (!(await releaseLedger(region, Number(id)))) throw new SetupError(`ledger ${id} is in use`);
    await commit(store, { deletes: [noteKeyOf(id)] });
    console.log(`Released ledger ${id}.`);
  }
}
