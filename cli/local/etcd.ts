import which from 'which';
import { LOOPBACK } from './ports.js';

export const HOW_TO_INSTALL_ETCD =
  'install it with "apt-get install etcd-server" or "brew install etcd", or from https://etcd.io';

export function etcdOnPath(): string | undefined {
  return which.sync('etcd', { nothrow: true }) ?? undefined;
}

/** A cluster of one member, on loopback. */
export function etcdCommand(binary: string, dataDir: string, clientPort: number, peerPort: number): string[] {
  const clientUrl = `http://${LOOPBACK}:${clientPort}`;
  const peerUrl = `http://${LOOPBACK}:${peerPort}`;
  return [
    // etcd 3.4 refuses to run on Arm without this variable, and has no flag for it.
    ...(process.arch === 'arm64' ? ['/usr/bin/env', 'ETCD_UNSUPPORTED_ARCH=arm64'] : []),
    binary,
    '--name=geminga',
    `--data-dir=${dataDir}`,
    `--listen-client-urls=${clientUrl}`,
    `--advertise-client-urls=${clientUrl}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=geminga=${peerUrl}`,
    '--auto-compaction-mode=periodic',
    '--auto-compaction-retention=5m',
    // A lone member has no one to wait for before it elects itself.
    '--heartbeat-interval=20',
    '--election-timeout=200',
    '--logger=zap',
    '--log-level=warn',
  ];
}

export async function isEtcdHealthy(endpoint: string): Promise<boolean> {
  try {
    const response = await fetch(`${endpoint}/health`, { signal: AbortSignal.timeout(2000) });
    return ((await response.json()) as { health?: string }).health === 'true';
  } catch {
    return false;
  }
}
