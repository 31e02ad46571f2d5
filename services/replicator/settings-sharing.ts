import { status, type Metadata } from '@grpc/grpc-js';
import type { ReplicatorClient } from '../../proto/generated/geminga/Replicator.js';
import type { SharedSetting } from '../../proto/generated/geminga/SharedSetting.js';
import type { Region } from '../../lib/metadata/region.js';
import { SchemaStore } from '../../lib/metadata/schema-store.js';
import {
  isTombstone,
  listSettings,
  mergeSettings,
  readSetting,
  reviveSetting,
  rewriteSetting,
} from '../../lib/metadata/settings.js';
import { changesPlans, holdersOf, isSameNamespace, splitSettingName, withGuests } from '../../lib/metadata/sharing.js';
import { RpcError, unary } from '../../lib/runtime/grpc.js';
import type { LocalRegion } from './local-region.js';
import { lifetimeOf } from './streams.js';
import { WorkList } from './work-list.js';

const SHARED_KINDS = ['tenants/', 'namespaces/', 'topics/', 'partitioned/'];
const BATCH_SETTINGS_MAX = 100;
const BATCH_TIMEOUT_MS = 60_000;

function sharedWith(local: LocalRegion, peer: string, name: string): SharedSetting[] {
  const record = local.settings.get(name)?.value;
  const holders = holdersOf(local.settings, name);
  return record && holders.includes(peer) && holders.includes(local.region.name) ? [{ name, record }] : [];
}

/** Sends the peer every setting that it has a part in, and then each change, until the connection breaks. */
export async function shareSettings(
  local: LocalRegion,
  peer: string,
  client: ReplicatorClient,
  metadata: Metadata,
  signal: AbortSignal,
): Promise<never> {
  const attendance = lifetimeOf(client.attend({}, metadata), signal);
  await attendance.opened;
  const changed = new WorkList(signal);
  const addAll = (prefix: string): void => {
    for (const { name } of local.settings.rows()) if (name.startsWith(prefix)) changed.add(name);
  };
  const stopListening = local.settings.onChange((setting, row, previous) => {
    changed.add(setting);
    if (!changesPlans(row?.value, previous?.value)) return;
    const [kind, name] = splitSettingName(setting);
    if (kind === 'namespaces') for (const child of ['topics', 'partitioned']) addAll(`${child}/${name}/`);
    if (kind === 'topics') changed.add(`partitioned/${name}`);
  });
  signal.addEventListener('abort', stopListening, { once: true });
  // Parents are created before their children, and deleted after them.
  for (const { name, value } of local.settings.rows())
    if (name.startsWith('namespaces/') && isTombstone(value)) changed.add(name);
  SHARED_KINDS.forEach(addAll);
  const send = async (): Promise<never> => {
    for (;;) {
      const settings = (await changed.take(BATCH_SETTINGS_MAX)).flatMap((name) => sharedWith(local, peer, name));
      if (settings.length === 0) continue;
      await unary((done) =>
        client.shareSettings({ settings }, metadata, { deadline: Date.now() + BATCH_TIMEOUT_MS }, done),
      );
    }
  };
  return Promise.race([send(), attendance.ended]);
}

/** What a tenant or namespace becomes instead of being deleted, if this region still has something in it. */
async function keptInUse(region: Region, name: string): Promise<object | undefined> {
  const children = `${name.slice(name.indexOf('/') + 1)}/`;
  if (name.startsWith('tenants/')) {
    return (await listSettings(region, 'namespaces', children)).length > 0 ? {} : undefined;
  }
  if (!name.startsWith('namespaces/')) return undefined;
  return (await region.topics.first(children)) ? { replicationClusters: [region.name] } : undefined;
}

/** A merge that changes nothing writes nothing, so a setting that comes back stops here. */
export async function acceptSettings(region: Region, settings: readonly SharedSetting[]): Promise<void> {
  for (const { name, record } of settings) {
    if (!record || !SHARED_KINDS.some((kind) => name.startsWith(kind))) {
      throw new RpcError(status.INVALID_ARGUMENT, `${name} is not a setting that regions share`);
    }
    const keptAs = isTombstone(record) ? await keptInUse(region, name) : undefined;
    await rewriteSetting(region, name, (current) => {
      // A topic that is replicated by itself must not have one local namespace take another's list and policies.
      const isNamesake =
        name.startsWith('namespaces/') && current.fields.length > 0 && !isSameNamespace(current, record);
      if (isNamesake && !record.audience.includes(region.name)) return withGuests(current, record.audience);
      const merged = mergeSettings(current, record);
      return keptAs && isTombstone(merged) ? reviveSetting(merged, keptAs, region.name) : merged;
    });
    const namespace = isTombstone(record) ? /^namespaces\/(.*)/.exec(name)?.[1] : undefined;
    if (namespace && !(await readSetting(region, 'namespaces', namespace))) {
      await new SchemaStore(region).dropNamespace(namespace);
    }
  }
}
