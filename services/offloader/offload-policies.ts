import { TopicName } from '../../lib/log/names.js';
import { positionFromRecord } from '../../lib/log/position.js';
import type { Mirror } from '../../lib/metadata/mirror.js';
import { firstUnoffloadedOffset, isRequestOpen, requestFailure } from '../../lib/metadata/offload-progress.js';
import { offloadThresholds, resolvePolicies, type Policies } from '../../lib/metadata/policies.js';
import { settingName, settingValue } from '../../lib/metadata/settings.js';
import { splitSettingName } from '../../lib/metadata/sharing.js';
import { commit } from '../../lib/metadata/store.js';
import type { SegmentRecord } from '../../proto/generated/geminga/SegmentRecord.js';
import type { SettingRecord } from '../../proto/generated/geminga/SettingRecord.js';
import type { Roots } from './roots.js';
import type { SegmentIndex } from './segment-index.js';

const CAUSE_LENGTH_MAX = 1000;

function settingNamesOf(topic: string): string[] {
  const { namespace, base } = TopicName.parse(topic);
  return [settingName('namespaces', namespace), settingName('topics', base.path)];
}

/** The same for two states of a setting that mean the same to an offloader. */
function fingerprintOf(record: SettingRecord | undefined): string {
  const policies = settingValue('topics', record);
  return [policies?.offloadThresholdBytes, policies?.offloadThresholdSeconds, policies?.offloadDeletionLagMs].join();
}

/** Says when a sealed segment goes to the bucket, and when it leaves the bookies. A wait of 0 or less means now. */
export class OffloadPolicies {
  constructor(
    private readonly settings: Mirror<SettingRecord>,
    private readonly roots: Roots,
    private readonly segments: SegmentIndex,
  ) {}

  /** Tells of each change to a policy, with a prefix of the full names of the topics whose waits it may have changed. */
  onChange(listener: (topicPrefix: string) => void): void {
    this.settings.onChange((name, row, previous) => {
      if (fingerprintOf(row?.value) === fingerprintOf(previous?.value)) return;
      const [kind, path] = splitSettingName(name);
      // A topic's name is a prefix of its partitions' names. Any others that it matches are woken for nothing.
      listener(kind === 'topics' ? TopicName.parse(path).full : `persistent://${path}/`);
    });
  }

  /** Tells of each life that someone has asked to have offloaded. */
  onRequest(listener: (origin: number) => void): void {
    this.roots.follow((origin, root, wasPending) => {
      // The report of a failure must not end the back-off that follows it.
      if (isRequestOpen(root) && (!wasPending || requestFailure(root) === undefined)) listener(origin);
    });
  }

  /** For just before acting: the copy of the settings may lag behind that of the segments. */
  async refresh({ topic }: SegmentRecord): Promise<void> {
    await Promise.all(settingNamesOf(topic).map((name) => this.settings.refresh(name)));
  }

  uploadWaitMs(segment: SegmentRecord): number {
    const request = this.roots.pending(segment.origin)?.value.offloadRequest;
    if (positionFromRecord(segment.start).offset < (request?.endOffset ?? 0)) return 0;
    const { sizeBytes, ageMs } = offloadThresholds(this.policiesOf(segment));
    if (this.segments.exceeds(segment, sizeBytes)) return 0;
    return (segment.writtenAtMs ?? segment.sealedAtMs) + ageMs - Date.now();
  }

  dropWaitMs(segment: SegmentRecord): number {
    const lagMs = this.policiesOf(segment).offloadDeletionLagMs;
    if (lagMs === 0) return 0;
    return lagMs < 0 ? Infinity : segment.offloadedAtMs + lagMs - Date.now();
  }

  /** Tells whoever has asked for an offload why it is stuck. If that fails too, the next failed attempt tells. */
  reportFailure(origin: number, cause: string): void {
    const { table } = this.roots;
    const row = this.roots.pending(origin);
    const request = row?.value.offloadRequest;
    if (!request || !isRequestOpen(row.value) || requestFailure(row.value) !== undefined) return;
    const failure = { offset: firstUnoffloadedOffset(row.value), cause: cause.slice(0, CAUSE_LENGTH_MAX) };
    const put = table.put(row.name, { ...row.value, offloadRequest: { ...request, failure } });
    commit(table.store, { guards: [row], puts: [put] }).catch(() => undefined);
  }

  policiesOf({ topic }: SegmentRecord): Policies {
    const levels = settingNamesOf(topic).map((name) => settingValue('topics', this.settings.get(name)?.value));
    return resolvePolicies(...levels);
  }
}
