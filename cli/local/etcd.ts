import which from 'which';
import type { CertificateFiles } from '../certs/region-files.js';
import { LOOPBACK } from './ports.js';
import { getJson } from './probe.js';

export const HOW_TO_INSTALL_ETCD =
  'install it with "apt-get install etcd-server" or "brew install etcd", or from https://etcd.io';

/** The most that etcd recommends. Its default is 2 GiB, beyond which it refuses writes. */
export const ETCD_QUOTA_BYTES = 8 * 2 ** 30;

export function etcdOnPath(): string | undefined {
  return which.sync('etcd', { nothrow: true }) ?? undefined;
}

export interface EtcdMember {
  readonly clientPort: number;
  readonly peerPort: number;
}

export function loopbackUrl(port: number, isSecure = false): string {
  return `${isSecure ? 'https' : 'http'}://${LOOPBACK}:${port}`;
}

/** One member of a cluster on loopback. With `tlsFlags`, its URLs are `https://`. */
export function etcdCommand(
  binary: string,
  dataDir: string,
  self: EtcdMember,
  members = [self],
  tlsFlags?: readonly string[],
): string[] {
  const urlOf = (port: number): string => loopbackUrl(port, tlsFlags !== undefined);
  const isLone = members.length === 1;
  const nameOf = (member: EtcdMember): string => (isLone ? 'geminga' : `geminga-${members.indexOf(member) + 1}`);
  const clientUrl = urlOf(self.clientPort);
  const peerUrl = urlOf(self.peerPort);
  return [
    // etcd 3.4 refuses to run on Arm without this variable, and has no flag for it.
    ...(process.arch === 'arm64' ? ['/usr/bin/env', 'ETCD_UNSUPPORTED_ARCH=arm64'] : []),
    binary,
    `--name=${nameOf(self)}`,
    `--data-dir=${dataDir}`,
    `--listen-client-urls=${clientUrl}`,
    `--advertise-client-urls=${clientUrl}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=${members.map((member) => `${nameOf(member)}=${urlOf(member.peerPort)}`).join(',')}`,
    '--auto-compaction-mode=periodic',
    '--auto-compaction-retention=5m',
    `--quota-backend-bytes=${ETCD_QUOTA_BYTES}`,
    // A lone member has no one to wait for before it elects itself, but each of its heartbeats costs CPU.
    // With pre-vote, a member that comes back does not unseat the leader.
    ...(isLone
      ? ['--heartbeat-interval=100', '--election-timeout=500']
      : ['--heartbeat-interval=50', '--election-timeout=500', '--pre-vote=true']),
    ...(tlsFlags ?? []),
    '--logger=zap',
    '--log-level=warn',
  ];
}

export async function isEtcdHealthy(endpoint: string, files?: CertificateFiles): Promise<boolean> {
  try {
    return ((await getJson(`${endpoint}/health`, files)) as { health?: string }).health === 'true';
  } catch {
    return false;
  }
}
