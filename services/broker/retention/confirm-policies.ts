import { isDeepStrictEqual } from 'node:util';
import { resolvePolicies, type Policies } from '../../../lib/metadata/policies.js';
import { readSetting, replicationPeers, settingName, settingValue } from '../../../lib/metadata/settings.js';
import { BrokerError } from '../errors.js';
import type { Topic } from '../topic/topic.js';

/**
 * For just before anything is given up or removed. The broker's copy of the settings may lag, and a read of the log takes
 * time, so it throws unless the store still has the policies that were gone by. Resolves to the namespace's other regions.
 */
export async function confirmPolicies({ name, tenure: { region } }: Topic, policies: Policies): Promise<string[]> {
  const [namespace, own] = await Promise.all([
    region.settings.get(settingName('namespaces', name.namespace)),
    readSetting(region, 'topics', name.base.path),
  ]);
  if (!isDeepStrictEqual(policies, resolvePolicies(settingValue('namespaces', namespace?.value), own))) {
    throw new BrokerError('tryAgain', `the policies of ${name.full} have just changed`);
  }
  return replicationPeers(region.name, namespace?.value);
}
