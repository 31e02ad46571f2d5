import { backUp } from '../../lib/metadata/backup.js';
import { Region } from '../../lib/metadata/region.js';
import { AWAITING_OFFLOADER, releaseLedger, Restoration } from '../../lib/metadata/restoration.js';
import { folderOf } from '../../lib/metadata/roster.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { commit, type DumpableStore } from '../../lib/metadata/store.js';
import { explainBlank, isBlank } from '../../lib/metadata/unused.js';
import { SetupError } from '../../lib/runtime/errors.js';

const BUCKET = 'bucket';

export async function backUpTo(store: DumpableStore, name: string, file: string): Promise<void> {
  const { keyCount, revision } = await backUp(store, name, file);
  console.log(`Wrote ${keyCount} keys of region ${name}, as of revision ${revision}, to ${file}.`);
}

export async function showStatus(store: DumpableStore, name: string, isStandalone: boolean): Promise<void> {
  const region = await Region.openExisting(store, name);
  const restoration = new Restoration(region);
  const row = await restoration.state.get('');
  if (await isBlank(region)) {
    console.log(`Region ${explainBlank(region)}.`);
  } else if (!row) {
    console.log(region.restoreId ? `The restore of ${name} is over.` : `Region ${name} has never been restored.`);
  } else {
    const { awaited, isBucketRead } = row.value;
    const isWorkedOn = await restoration.isTaken(row);
    const ofBroker = isWorkedOn ? awaited || 'a broker to finish reading the bookies' : 'a broker to start';
    const ofCluster = isBucketRead ? ofBroker : awaited || AWAITING_OFFLOADER;
    const ofStandalone = row.value.awaitedFolders.length > 0 ? awaited : 'the standalone to start';
    console.log(`The restore of ${name} is waiting for ${isStandalone ? ofStandalone : ofCluster}.`);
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
    isBucketGivenUp: row.value.isBucketGivenUp || parts.includes(BUCKET),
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
