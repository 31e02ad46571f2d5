import { once } from 'node:events';
import { connect } from 'node:net';
import type { Role } from '../../lib/metadata/region.js';
import { READY_MESSAGE } from '../service/lifetime.js';
import { isEtcdHealthy, loopbackUrl } from './etcd.js';
import type { Launched } from './launch.js';
import type { PlannedProcess } from './plan.js';
import { LOOPBACK } from './ports.js';
import { getJson, PROBE_TIMEOUT_MS, readFiles } from './probe.js';

async function isListening(port: number): Promise<boolean> {
  const socket = connect({ host: LOOPBACK, port });
  try {
    await once(socket, 'connect', { signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) });
    return true;
  } finally {
    socket.destroy();
  }
}

async function isListed(role: Role, { region, ports, etcdEndpoints, certificates }: PlannedProcess): Promise<boolean> {
  // Slow to load, and a first start does without them.
  const { EtcdStore } = await import('../../lib/metadata/etcd-store.js');
  const { EtcdTls } = await import('../../lib/metadata/etcd-tls.js');
  const { Region } = await import('../../lib/metadata/region.js');
  const { createLogger } = await import('../service/logger.js');
  const tls = certificates && new EtcdTls(() => readFiles(certificates.service));
  const store = await EtcdStore.connect(etcdEndpoints, createLogger('silent'), tls);
  try {
    const nodes = await (await Region.open(store, region)).nodes(role).list();
    return nodes.some(({ value }) => value.address === `${LOOPBACK}:${ports[0]}`);
  } finally {
    await store.close();
  }
}

async function knowsRegions(adminUrl: string, regions: string[], { certificates }: PlannedProcess): Promise<boolean> {
  const known = (await getJson(`${adminUrl}/admin/v2/clusters`, certificates?.admin)) as string[];
  return regions.every((region) => known.includes(region));
}

/**
 * A service that was just launched says so in its log: its listing in etcd could still be its last run's.
 * One that was found running may have been frozen or cut off, and is ready once it is listed again.
 */
export async function isReady(
  planned: PlannedProcess,
  launched: Launched | undefined,
  regions: string[],
): Promise<boolean> {
  const { role, adminUrl } = planned.entry;
  const service = planned.certificates?.service;
  if (role === 'metadata') return isEtcdHealthy(loopbackUrl(planned.ports[0], service !== undefined), service);
  try {
    const isUp = launched
      ? (await launched.readLog()).includes(`"msg":"${READY_MESSAGE}"`)
      : (await isListening(planned.ports[0])) && (await isListed(role, planned));
    return isUp && (adminUrl === undefined || (await knowsRegions(adminUrl, regions, planned)));
  } catch {
    return false;
  }
}
