import type { SettingRecord } from '../../proto/generated/geminga/SettingRecord.js';
import { TopicName } from '../../lib/log/names.js';
import { DELETIONS, isSeenBy } from '../../lib/metadata/deletions.js';
import { settingName } from '../../lib/metadata/settings.js';
import { holdersOf } from '../../lib/metadata/sharing.js';
import type { LocalRegion } from './local-region.js';

/** Whether it is the tombstone of a topic, and the peer is still to apply it. */
export function isAwaited(
  { settings }: LocalRegion,
  setting: string,
  record: SettingRecord | undefined,
  peer: string,
): boolean {
  if (!record || !setting.startsWith(DELETIONS) || isSeenBy(record, peer)) return false;
  return [...record.audience, ...holdersOf(settings, setting)].includes(peer);
}

/**
 * The topics that a peer has yet to delete. Until it has, it is not told that their policies, their namespace or their
 * tenant are deleted: it would keep those for the topics' sake, or run the topics without them.
 */
export class AwaitedDeletions {
  /** By the setting that has to wait: the tombstones that it waits for. */
  readonly #awaited = new Map<string, Set<string>>();

  constructor(
    private readonly local: LocalRegion,
    private readonly peer: string,
  ) {
    for (const { name } of local.settings.rows()) this.note(name);
  }

  holdsBack(setting: string): boolean {
    return this.#awaited.has(setting);
  }

  /** For each setting that changes. Returns those that have no more to wait for. */
  note(setting: string): string[] {
    if (!setting.startsWith(DELETIONS)) return [];
    const { base, namespace, tenant } = TopicName.parse(setting.slice(DELETIONS.length));
    const parents = [
      settingName('topics', base.path),
      settingName('namespaces', namespace),
      settingName('tenants', tenant),
    ];
    if (isAwaited(this.local, setting, this.local.settings.get(setting)?.value, this.peer)) {
      for (const parent of parents) this.#awaited.set(parent, (this.#awaited.get(parent) ?? new Set()).add(setting));
      return [];
    }
    return parents.filter((parent) => {
      const awaited = this.#awaited.get(parent);
      return awaited?.delete(setting) && awaited.size === 0 && this.#awaited.delete(parent);
    });
  }
}
