import type { SegmentRecord } from '../../../proto/generated/geminga/SegmentRecord.js';
import { configTables } from '../../../lib/config/tables.js';
import { JobName, titleOf } from '../../../lib/jobs/names.js';
import { TopicName } from '../../../lib/log/names.js';
import { checkRegion } from '../../../lib/metadata/check.js';
import { OffloadLag } from '../../../lib/metadata/offload-progress.js';
import type { Finding } from '../../../lib/metadata/check-finding.js';
import type { ScanPace } from '../../../lib/metadata/scan-pace.js';
import { regionPrefix, type Region } from '../../../lib/metadata/region.js';
import type { DumpableStore } from '../../../lib/metadata/store.js';
import { counted } from '../../../lib/runtime/counted.js';
import { shellWord } from '../../../lib/runtime/shell.js';
import { takeCensus } from '../admin/census.js';
import type { LedgerReport } from '../admin/storage-reports.js';
import { chooseMoves } from '../balance/placement.js';
import { holderOf, idOf, survey } from '../balance/survey.js';
import { Inspection } from '../jobs/inspection.js';
import type { BrokerParts } from '../parts.js';
import type { Symptom } from './chart.js';
import type { Kind } from './findings.js';
import { LedgerPatrol } from './ledger-patrol.js';

const FREE_SHARE_MIN = 0.1;
/** A check holds every key in memory, and judges them in one turn. */
const CHECKED_KEYS_MAX = 50_000;
/** Longer than the takeover from a dead broker, and the first round of its successor's chores. */
const SETTLE_MS = 15_000;
const FAILURE_CHARACTERS_MAX = 300;
const GIGABYTE = 2 ** 30;

export interface RegionCheck {
  readonly kind: Kind;
  readonly what: string;
  /** The least time between two runs, in patiences. */
  readonly gap: number;
  run(parts: BrokerParts, pace: ScanPace): AsyncGenerator<Symptom> | Generator<Symptom>;
}

function* fillingBookies({ ledgers }: BrokerParts): Generator<Symptom> {
  for (const { address, isListed, isDraining, isReadOnly, freeBytes, capacityBytes } of ledgers.roster.entries()) {
    if (!isListed || isDraining || (!isReadOnly && freeBytes >= capacityBytes * FREE_SHARE_MIN)) continue;
    yield {
      kind: 'filling-bookie',
      subject: address,
      isCertain: true,
      diagnose: () => ({
        cause: `The bookie's disk is nearly full${isReadOnly ? ', and it takes no more messages' : ''}.`,
        evidence: `${(freeBytes / GIGABYTE).toFixed(2)} of ${(capacityBytes / GIGABYTE).toFixed(2)} GiB are free.`,
        advice: 'Grow the disk or add a bookie. Offloading, or a retention, frees what it holds.',
        command: 'geminga bookie list',
      }),
    };
  }
}

async function* weakLedgers(parts: BrokerParts, pace: ScanPace): AsyncGenerator<Symptom> {
  const { ledgers, belowFullStrength, weak, troubled } = await takeCensus(parts, pace.scan.bind(pace));
  const [lost] = troubled;
  const example = lost ?? weak.find(({ remedy }) => remedy) ?? weak[0];
  if (!example) return;
  const nameOf = ({ ledgerId, topic }: LedgerReport): string => `ledger ${ledgerId} of ${topic ?? 'cursors'}`;
  const remedy = weak.find((one) => one.remedy)?.remedy;
  yield {
    kind: 'under-replicated',
    subject: parts.region.name,
    diagnose: () => ({
      cause: lost ? 'Some ledgers cannot be repaired.' : 'Some ledgers have fewer whole copies than they should.',
      evidence: `${belowFullStrength} of ${counted(ledgers, 'ledger')}, such as ${nameOf(example)}: ${example.cause}.`,
      advice: `Bring back any bookie that is down${remedy ? `, or ${remedy}` : ''}. Stop no other until this has passed.`,
      command: lost ? 'geminga bookie list' : 'geminga bookie list --wait 600',
    }),
  };
}

async function* unevenBrokers(parts: BrokerParts): AsyncGenerator<Symptom> {
  const takers = parts.shardMap.takers();
  if (takers.length < 2) return;
  const holders = (await survey(parts, takers))
    .filter(({ report }) => report)
    .map((one) => ({ ...holderOf(parts, one), name: idOf(one.broker) }));
  const threshold = parts.config.balanceThresholdPercent / 100;
  const moves = chooseMoves(holders, { threshold, movesMax: 1, mayMove: () => true, mayGive: () => true });
  const move = moves.find(({ isIdle }) => !isIdle);
  if (!move) return;
  const loadOf = (broker: string): string => {
    const shards = holders.find(({ name }) => name === broker)?.shards ?? [];
    return `${broker} carries ${shards.reduce((total, { points }) => total + points, 0).toFixed(1)} points of load`;
  };
  const why = parts.config.balance === 'off' ? 'balancing is off' : 'the balancer has not evened it out';
  yield {
    kind: 'uneven-brokers',
    subject: move.from,
    diagnose: () => ({
      cause: `The broker carries more than its share, and ${why}.`,
      evidence: `${loadOf(move.from)}, and ${loadOf(move.to)}.`,
      advice: 'Move shards to the lighter broker, or let the balancer.',
      command: `geminga admin brokers move --shard ${move.shard} --to ${shellWord(move.to)}`,
    }),
  };
}

async function* livesOn({ region }: BrokerParts, pace: ScanPace): AsyncGenerator<SegmentRecord[]> {
  const life: SegmentRecord[] = [];
  for await (const { items } of pace.scan(region.store, region.segments.prefix)) {
    for (const { value } of items.map((stored) => region.segments.decode(stored))) {
      if (life[0] && life[0].origin !== value.origin) yield life.splice(0);
      if (value.sealedAtMs > 0) life.push(value);
    }
  }
  yield life;
}

async function hasEverOffloaded({ region }: BrokerParts): Promise<boolean> {
  for await (const { value } of region.archives.scan()) if (value.page) return true;
  return false;
}

async function* stuckOffloads(parts: BrokerParts, pace: ScanPace): AsyncGenerator<Symptom> {
  const running = (await parts.region.nodes('offloader').list()).length;
  if (running === 0 && !(await hasEverOffloaded(parts))) return;
  const due = new OffloadLag(Date.now());
  for await (const life of livesOn(parts, pace))
    due.add(life, ({ topic }) => parts.catalog.policiesOf(TopicName.parse(topic)));
  const { first } = due;
  if (!first) return;
  yield {
    kind: 'offload-stuck',
    subject: parts.region.name,
    state: first.ledgerId,
    diagnose: () => ({
      cause: `Sealed ledgers stay on the bookies, since ${running > 0 ? 'their uploads fail or lag' : 'no offloader runs'}.`,
      evidence: `Due: ${counted(due.ledgers, 'ledger')} of ${(due.bytes / GIGABYTE).toFixed(2)} GiB. One of ${first.topic} has been due since ${new Date(due.sinceMs).toISOString()}.`,
      advice: running > 0 ? "The offloaders' logs name the cause, and this tries the bucket." : 'Start an offloader.',
      command: `geminga offload verify ${shellWord(first.topic)}`,
    }),
  };
}

async function* expiringCertificates({ region }: BrokerParts): AsyncGenerator<Symptom> {
  for await (const { value } of configTables(region).reports.scan()) {
    const { role, node, expiring } = value;
    if (!expiring[0]) continue;
    const { file } = expiring[0];
    yield {
      kind: 'expiring-certificate',
      subject: `${role} ${node}`,
      isCertain: true,
      diagnose: () => ({
        cause: 'A certificate of the node is near its end, after which connections that rest on it fail.',
        evidence: expiring
          .map((one) => `${one.file} has one that expires on ${new Date(one.atMs).toISOString()}.`)
          .join(' '),
        advice: 'Renew it, with --ca naming its authority, or apply the Terraform module. The node needs no restart.',
        command: `geminga certs renew ${shellWord(file)}`,
      }),
    };
  }
}

async function* downJobs(parts: BrokerParts): AsyncGenerator<Symptom> {
  for (const { name, value } of parts.jobs.records.rows()) {
    if (value.isStopped) continue;
    const job = JobName.parse(name);
    const instances = await new Inspection(parts, job, value).instances();
    const down = instances.filter(({ state }) => state !== 'running');
    if (!down[0]) continue;
    const { index, state, worker, lastFailure } = down[0];
    const failure = lastFailure ? `: ${JSON.stringify(lastFailure.slice(0, FAILURE_CHARACTERS_MAX))}` : '';
    yield {
      kind: 'job-down',
      subject: titleOf(job),
      diagnose: () => ({
        cause: worker ? 'An instance fails, or does not finish starting.' : 'No worker has room for an instance.',
        evidence: `${down.length} of ${instances.length} instances do not run. Instance ${index} is ${state}${failure}.`,
        advice: worker
          ? 'Mend what its status and its log name.'
          : "Start a worker, or raise the workers' --max-instances or --memory-megabytes.",
        command: `geminga ${job.kind} status ${shellWord(job.full)}`,
      }),
    };
  }
}

const patrols = new WeakMap<Region, LedgerPatrol>();

async function findLeaks(region: Region): Promise<readonly Pick<Finding, 'type' | 'key' | 'problem'>[]> {
  const { name, store } = region;
  if ((await store.count(regionPrefix(name))) <= CHECKED_KEYS_MAX) {
    return (await checkRegion(store as DumpableStore, name, SETTLE_MS)).findings;
  }
  const patrol = patrols.get(region) ?? new LedgerPatrol(region);
  patrols.set(region, patrol);
  return (await patrol.findLeaked()).map((key) => ({
    type: 'leaked-ledger',
    key,
    problem: 'no record names this ledger',
  }));
}

async function* leakedMetadata({ region }: BrokerParts): AsyncGenerator<Symptom> {
  const { name } = region;
  const prefix = regionPrefix(name);
  const command = `geminga metadata check --region ${shellWord(name)}`;
  const findings = await findLeaks(region);
  const [first] = findings;
  if (!first) return;
  const evidence = `${counted(findings.length, 'key')}, such as ${first.key.slice(prefix.length)} (${first.type}): ${first.problem}.`;
  const advice = "With the region's etcd flags, this lists them all, and mends those that can be mended safely.";
  yield {
    kind: 'leaked-metadata',
    subject: name,
    isCertain: true,
    diagnose: () => ({
      cause: 'The metadata has keys that nothing refers to, or that refer to nothing.',
      evidence,
      advice,
      command: `${command} --repair`,
    }),
  };
}

/** What one broker looks at for the whole region. */
export const REGION_CHECKS: readonly RegionCheck[] = [
  { kind: 'filling-bookie', what: "the bookies' disks", gap: 0, run: fillingBookies },
  { kind: 'uneven-brokers', what: "the brokers' load", gap: 0.25, run: unevenBrokers },
  { kind: 'expiring-certificate', what: 'the certificates', gap: 0.5, run: expiringCertificates },
  { kind: 'under-replicated', what: "the ledgers' copies", gap: 0.5, run: weakLedgers },
  { kind: 'offload-stuck', what: 'offloading', gap: 0.5, run: stuckOffloads },
  { kind: 'job-down', what: 'functions and connectors', gap: 0.25, run: downJobs },
  { kind: 'leaked-metadata', what: 'the metadata', gap: 30, run: leakedMetadata },
];
