import { hash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { SetupError } from '../../lib/runtime/errors.js';
import { etcdTlsFlags } from '../certs/etcd-flags.js';
import { CATALOG } from '../config/catalog.js';
import { ETCD_QUOTA_BYTES } from '../local/etcd.js';
import { STOP_TIMEOUT_MS } from '../service/lifetime.js';
import type { Description, EtcdDescription, ServiceDescription } from './description.js';
import type { Installed, NodeFolder } from './folder.js';
import { S3_CREDENTIALS } from './secrets.js';

export const GEMINGA = [process.execPath, fileURLToPath(new URL('../main.js', import.meta.url))];
const STOP_MARGIN_SECONDS = 5;

const ETCD_DEFAULTS = {
  'auto-compaction-mode': 'periodic',
  'auto-compaction-retention': '5m',
  'quota-backend-bytes': String(ETCD_QUOTA_BYTES),
  'pre-vote': 'true',
  logger: 'zap',
  'log-level': 'warn',
};

interface Program extends Pick<Installed, 'command' | 'environment'> {
  /** What else it reads only when it starts. */
  readonly fixed: unknown;
}

function etcdProgram(folder: NodeFolder, description: EtcdDescription, program: string | undefined): Program {
  const { region, name, host, address, ports, etcd, dataDir, settings } = description;
  if (!program) throw new SetupError('--etcd-program is required for a member of etcd');
  const certificate = folder.certificate('etcd');
  const ownFlags = [
    `--name=${name}`,
    `--data-dir=${dataDir}`,
    `--listen-client-urls=https://${host}:${ports.client}`,
    `--advertise-client-urls=https://${address}:${ports.client}`,
    `--listen-peer-urls=https://${host}:${ports.peer}`,
    `--initial-advertise-peer-urls=https://${address}:${ports.peer}`,
    `--initial-cluster=${etcd.map((member) => `${member.name}=${member.peerUrl}`).join(',')}`,
    `--initial-cluster-token=geminga-${region}`,
    ...etcdTlsFlags(region, certificate),
  ];
  const taken = Object.keys(settings).find((key) => ownFlags.some((flag) => flag.split('=')[0] === `--${key}`));
  if (taken) throw new SetupError(`the installer sets etcd's ${taken} itself: take that out of the settings`);
  const otherFlags = Object.entries({ ...ETCD_DEFAULTS, ...settings }).map(([key, value]) => `--${key}=${value}`);
  return {
    command: [program, ...ownFlags, ...otherFlags],
    // etcd 3.4 refuses to run on Arm without it.
    environment: process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {},
    fixed: readFileSync(certificate.ca, 'utf8'),
  };
}

function serviceProgram(folder: NodeFolder, { role, settings, environment }: ServiceDescription): Program {
  const isLive = (key: string): boolean =>
    CATALOG[role].settings.some((setting) => [setting.name, setting.key].includes(key) && setting.reach !== 'restart');
  const credentials = path.join(folder.secrets, S3_CREDENTIALS);
  const hasCredentials = existsSync(credentials);
  return {
    command: [...GEMINGA, role, `--config=${folder.config}`],
    environment: { ...environment, ...(hasCredentials && { AWS_SHARED_CREDENTIALS_FILE: credentials }) },
    fixed: [
      Object.entries(settings).filter(([key]) => !isLive(key)),
      hasCredentials && readFileSync(credentials, 'utf8'),
    ],
  };
}

/** How the node is to run, given the secrets that are in its folder. */
export function programOf(folder: NodeFolder, description: Description, etcd: string | undefined): Installed {
  const program =
    description.role === 'etcd' ? etcdProgram(folder, description, etcd) : serviceProgram(folder, description);
  const { command, environment } = program;
  const restartKey = hash('sha256', JSON.stringify([program, description.supervisor]));
  return { formatVersion: 1, description, installer: GEMINGA, command, environment, restartKey };
}

/** How long it gets after SIGTERM, before it is killed. */
export function stopSeconds({ role, settings }: Description): number {
  const drain = role === 'broker' ? CATALOG.broker.settings.find(({ key }) => key === 'drainSeconds') : undefined;
  const text = drain && (settings[drain.name] ?? settings[drain.key]);
  const drainSeconds = (drain?.parse(text === undefined ? undefined : { text, source: drain.name }) ?? 0) as number;
  return Math.ceil(drainSeconds + STOP_TIMEOUT_MS / 1000 + STOP_MARGIN_SECONDS);
}
