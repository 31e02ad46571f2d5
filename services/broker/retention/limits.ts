import type { Policies, Quota, Retention } from '../../../lib/metadata/policies.js';

export const isLimited = ({ minutes, megabytes }: Retention): boolean => minutes >= 0 || megabytes >= 0;
export const retentionMs = ({ minutes }: Retention): number => (minutes < 0 ? Infinity : minutes * 60_000);
export const retentionBytes = ({ megabytes }: Retention): number => (megabytes < 0 ? Infinity : megabytes * 2 ** 20);
export const evicts = ({ limit, action }: Quota): boolean => limit >= 0 && action === 'consumer_backlog_eviction';
export const blocks = (quota: Quota): boolean => quota.limit >= 0 && !evicts(quota);

/** A quota that only closes producers has nothing to do on a topic without any. */
export function actWhenIdle({ retention, messageTtlSeconds, sizeQuota, ageQuota }: Policies): boolean {
  return isLimited(retention) || messageTtlSeconds > 0 || evicts(sizeQuota) || evicts(ageQuota);
}

export function hasLimits(policies: Policies): boolean {
  return actWhenIdle(policies) || policies.sizeQuota.limit >= 0 || policies.ageQuota.limit >= 0;
}
