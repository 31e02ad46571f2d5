import { createRequire } from 'node:module';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Role } from '../../lib/metadata/region.js';
import { brokerConfigSchema } from '../../services/broker/config.js';
import { etcdTlsFlags } from '../certs/etcd-flags.js';
import { tlsFlags, type RegionFiles } from '../certs/region-files.js';
import type { Cluster, ProcessEntry } from './cluster-file.js';
import { etcdCommand, loopbackUrl, type EtcdMember } from './etcd.js';
import type { Layout } from './layout.js';
import { LOOPBACK, type PortClaim } from './ports.js';
import { authenticationFlags, certificatesOf, securityOf } from './security.js';

const MAIN = path.join(
  path.dirname(createRequire(import.meta.url).resolve('geminga/package.json')),
  'dist/cli/main.js',
);
/** Lets a script run the commands of a whole region at once. */
const ETCD_WAIT_SECONDS = 5;

export interface PlannedProcess {
  readonly region: string;
  /** Such as `east/bookie-1`. */
  readonly label: string;
  readonly entry: ProcessEntry;
  /** The first is the one that it lists in etcd, or etcd's own. */
  readonly ports: readonly [number, ...number[]];
  readonly etcdEndpoints: string[];
  /** Undefined in a plain cluster. */
  readonly certificates: RegionFiles | undefined;
}

export interface Plan {
  readonly processes: PlannedProcess[];
  /** Shares its entries with `processes`. */
  readonly cluster: Cluster;
}

type Flags = Record<string, string | number | true | undefined>;

function toArguments(flags: Flags): string[] {
  return Object.entries(flags).flatMap(([name, value]) => {
    if (value === undefined) return [];
    return value === true ? [`--${name}`] : [`--${name}`, String(value)];
  });
}

function numbered(role: ProcessEntry['role'], count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${role}-${index + 1}`);
}

/** Works out every process's command. Ports that the layout lacks are taken from the claim, and added to it. */
export async function planCluster(dir: string, layout: Layout, etcdBinary: string, claim: PortClaim): Promise<Plan> {
  const security = layout.secure ? securityOf(dir) : undefined;
  const pulsar = layout.secure ? 'pulsar+ssl' : 'pulsar';
  const plan: Plan = { processes: [], cluster: { regions: {}, security } };
  const defaults = brokerConfigSchema.parse({});
  const portOf = async (...key: string[]): Promise<number> => (layout.ports[key.join('/')] ??= await claim.take());

  for (const region of layout.regions) {
    const certificates = layout.secure ? certificatesOf(dir, region) : undefined;
    const members: (EtcdMember & { name: string })[] = [];
    for (const name of numbered('metadata', layout.etcdMembers)) {
      members.push({
        name,
        clientPort: await portOf(region, name, 'grpc'),
        peerPort: await portOf(region, name, 'peer'),
      });
    }
    const etcdEndpoints = members.map(({ clientPort }) => loopbackUrl(clientPort, layout.secure));
    const entries: ProcessEntry[] = [];
    const dataDirOf = (name: string): string => path.join(dir, 'data', region, name);
    const logOf = (name: string): string => path.join(dir, 'logs', region, `${name}.log`);
    const add = (
      role: ProcessEntry['role'],
      name: string,
      ports: PlannedProcess['ports'],
      command: string[],
    ): ProcessEntry => {
      const entry = { name, role, pid: null, command, dataDir: dataDirOf(name), log: logOf(name) };
      entries.push(entry);
      plan.processes.push({ region, label: `${region}/${name}`, entry, ports, etcdEndpoints, certificates });
      return entry;
    };
    const addService = async (
      role: Role,
      name: string,
      ports: PlannedProcess['ports'],
      flags: Flags,
    ): Promise<ProcessEntry> => {
      const metricsPort = layout.metrics ? await portOf(region, name, 'metrics') : undefined;
      const common = {
        region,
        etcd: etcdEndpoints.join(','),
        'etcd-wait-seconds': ETCD_WAIT_SECONDS,
        'log-file': logOf(name),
        'node-name': name,
        ...(certificates && tlsFlags('internal-tls', certificates.service)),
        ...(metricsPort && { 'metrics-port': metricsPort, 'metrics-token-file': security?.adminToken }),
      };
      const args = toArguments({ ...common, ...flags });
      const entry = add(role, name, metricsPort ? [...ports, metricsPort] : ports, [
        process.execPath,
        MAIN,
        role,
        ...args,
      ]);
      if (metricsPort) entry.metricsUrl = `${loopbackUrl(metricsPort, false)}/metrics`;
      return entry;
    };

    const etcdTls = certificates && etcdTlsFlags(region, certificates.etcd);
    for (const member of members) {
      const { name, clientPort, peerPort } = member;
      // etcd splits this flag at commas, and reads each part as a URL.
      const log = `--log-outputs=${pathToFileURL(logOf(name)).href.replaceAll(',', '%2C')}`;
      add(
        'metadata',
        name,
        [clientPort, peerPort],
        [...etcdCommand(etcdBinary, dataDirOf(name), member, members, etcdTls), log],
      );
    }

    for (const name of numbered('bookie', layout.bookies)) {
      const port = await portOf(region, name, 'grpc');
      await addService('bookie', name, [port], { port, 'data-dir': dataDirOf(name) });
    }

    const brokers: { address: string; adminUrl: string }[] = [];
    for (const name of numbered('broker', layout.brokers)) {
      const port = await portOf(region, name, 'pulsar');
      const adminPort = await portOf(region, name, 'admin');
      const grpcPort = await portOf(region, name, 'grpc');
      const entry = await addService('broker', name, [grpcPort, port, adminPort], {
        ...(certificates
          ? { 'tls-port': port, 'admin-tls-port': adminPort, ...tlsFlags('tls', certificates.broker) }
          : { port, 'admin-port': adminPort }),
        ...(security && authenticationFlags(security)),
        'grpc-port': grpcPort,
        copies: Math.min(defaults.copies, layout.bookies),
        'ack-copies': Math.min(defaults.ackCopies, layout.bookies),
      });
      entry.serviceUrl = `${pulsar}://${LOOPBACK}:${port}`;
      entry.adminUrl = loopbackUrl(adminPort, layout.secure);
      brokers.push({ address: `${LOOPBACK}:${port}`, adminUrl: entry.adminUrl });
    }

    const replicators = numbered('replicator', layout.replicators);
    const peers: string[] = [];
    for (const peer of layout.regions.filter((name) => name !== region)) {
      const proxies = layout.via.filter((proxy) => proxy.startsWith(`${region}/${peer}=`));
      peers.push(...proxies.map((proxy) => proxy.slice(region.length + 1)));
      if (proxies.length > 0) continue;
      for (const name of replicators) peers.push(`${peer}=${LOOPBACK}:${await portOf(peer, name, 'grpc')}`);
    }
    for (const name of replicators) {
      const port = await portOf(region, name, 'grpc');
      await addService('replicator', name, [port], {
        port,
        peers: peers.join(',') || undefined,
        ...(certificates && tlsFlags('tls', certificates.link)),
      });
    }

    const offloaderPort = await portOf(region, 'offloader-1', 'grpc');
    await addService('offloader', 'offloader-1', [offloaderPort], {
      port: offloaderPort,
      bucket: layout.bucket,
      'bucket-prefix': layout.bucketPrefix,
      's3-endpoint': layout.s3Endpoint,
      's3-region': layout.s3Region,
      's3-addressing': layout.s3Addressing,
      's3-storage-class': layout.s3StorageClass,
      's3-encryption': layout.s3Encryption,
      's3-kms-key-id': layout.s3KmsKeyId,
      'bucket-dir': layout.bucket ? undefined : path.join(dir, 'bucket'),
    });

    for (const name of numbered('worker', layout.workers)) {
      const port = await portOf(region, name, 'grpc');
      await addService('worker', name, [port], { port, 'broker-ca': certificates?.broker.ca });
    }

    plan.cluster.regions[region] = {
      serviceUrl: `${pulsar}://${brokers.map(({ address }) => address).join(',')}`,
      adminUrl: brokers[0]?.adminUrl ?? '',
      processes: entries,
    };
  }
  return plan;
}
