import { pause } from '../../lib/runtime/async.js';
import { counted } from '../../lib/runtime/counted.js';
import { SetupError } from '../../lib/runtime/errors.js';
import { ACK_WAIT_MS_MAX, serviceUrlOf, type Migration } from '../../services/broker/geo/migration-state.js';
import type { SwitchReport } from '../../services/broker/geo/reports.js';
import type { AdminFlags } from '../bookie/flags.js';
import { outwait } from '../bookie/polling.js';
import { callAdmin } from '../bookie/storage-api.js';
import { print, sizeText } from '../bookie/wording.js';
import { namespacesIn, parseScope, type Call, type Scope } from './scope.js';
import { survey, type Survey } from './survey.js';
import type { PeerStatus } from './tally.js';

export interface MigrateFlags extends AdminFlags {
  readonly to?: string;
  readonly toServiceUrl?: string;
  readonly toServiceUrlTls?: string;
  readonly toAdminUrl?: string;
  /** In seconds. */
  readonly ackWait?: number;
  readonly leaveBehind?: boolean;
  readonly dryRun?: boolean;
  readonly copyOnly?: boolean;
  readonly abort?: boolean;
  readonly force?: boolean;
}

const POLL_MS = 500;
/** With either, the producers wait only a moment for the rest at the cut-over. */
const NEAR_SECONDS = 2;
const NEAR_BYTES = 1 << 20;
/** They may differ for good, by changes in the target that cannot get here. */
const SETTINGS_WAIT_MS = 10_000;
const LEFT_BEHIND_EXIT_CODE = 4;

const pathOf = (namespace: string): string => `geo/namespaces/${namespace}/migration`;

/** Empty if the target is to get everything. */
function leftBehindIn({ peers: [target], regional }: Survey): string[] {
  const partOf = (kind: 'withheldEntries' | 'regionalSubscriptions', wordsFor: (count: number) => string): string[] => {
    const example = target?.worst.find((topic) => topic[kind] > 0);
    return target?.[kind] ? [`${wordsFor(target[kind])}${example ? `, as in ${example.topic}` : ''}`] : [];
  };
  const unnamed = regional.count - regional.first.length;
  return [
    ...partOf(
      'withheldEntries',
      (count) => `${counted(count, 'entry', 'entries')} of messages that name other regions`,
    ),
    ...partOf('regionalSubscriptions', (count) => `the place of ${counted(count, 'regional subscription')}`),
    ...regional.first.map(({ topic, cause }) => `part of ${topic}: ${cause}`),
    ...(unnamed > 0 ? [`parts of ${counted(unnamed, 'more topic')}`] : []),
  ];
}

/** Empty if the cut-over may begin. */
function copyLeft({ lag, topics, worst, settings, schemas, reasons, isReachable }: PeerStatus): string {
  const { messages, bytes, seconds, isEstimate } = lag;
  const isNear = seconds <= NEAR_SECONDS || bytes <= NEAR_BYTES;
  const doubted = worst.find(({ doubt }) => doubt);
  if (isNear && topics.unknown === 0 && settings === 'same' && schemas === 'same') return '';
  if (!isReachable || (messages === 0 && !doubted)) return `waiting, since ${reasons.join('; ')}`;
  const amount = `${isEstimate ? 'about ' : ''}${counted(messages, 'message')} (${sizeText(bytes)})`;
  const trouble = doubted ? `; ${doubted.topic}: ${doubted.doubt ?? ''}` : '';
  return `${amount} to go, in ${topics.behind} of ${counted(topics.all, 'topic')}${trouble}`;
}

/** Drives the brokers through a migration, and keeps nothing itself. Progress goes to standard error. */
class Mover {
  #shown = '';

  constructor(
    private readonly call: Call,
    private readonly flags: MigrateFlags,
    private readonly target: string,
  ) {}

  async begin(namespaces: readonly string[], isDryRun: boolean): Promise<Map<string, Migration>> {
    const { toServiceUrl, toServiceUrlTls, toAdminUrl, ackWait } = this.flags;
    const body = {
      target: this.target,
      brokerServiceUrl: toServiceUrl,
      brokerServiceUrlTls: toServiceUrlTls,
      [toAdminUrl?.startsWith('https:') ? 'serviceUrlTls' : 'serviceUrl']: toAdminUrl,
      ackWaitMs: ackWait === undefined ? undefined : ackWait * 1000,
    };
    const migrations = new Map<string, Migration>();
    for (const namespace of namespaces) {
      migrations.set(namespace, await this.call('PUT', `${pathOf(namespace)}?dryRun=${isDryRun}`, body));
    }
    return migrations;
  }

  async catchUp(namespaces: readonly string[]): Promise<void> {
    while (namespaces.length > 0) {
      const startMs = performance.now();
      const found = await survey(this.call, namespaces, { peer: this.target });
      const [unlisted] = found.localNamespaces.first;
      const [status] = found.peers;
      if (unlisted !== undefined || !status) {
        throw new SetupError(
          `${unlisted ?? ''} is no longer replicated with ${this.target}: was its migration aborted?`,
        );
      }
      const left = leftBehindIn(found);
      if (left.length > 0 && !this.flags.leaveBehind) {
        throw new SetupError(
          `${this.target} would not get ${left.join('; nor ')}. No client has been moved: go on with --leave-behind, or use --abort`,
        );
      }
      const progress = copyLeft(status);
      if (!progress) return;
      this.#show(`Copying to ${this.target}: ${progress}`);
      // A look at many topics is given as long a rest.
      await pause(Math.max(POLL_MS, performance.now() - startMs));
    }
  }

  /** The broker takes a moment over each answer. */
  async cutOver(namespace: string): Promise<void> {
    this.#show(`Cutting ${namespace} over to ${this.target}`);
    for (;;) {
      const { migration, handedOver, waiting } = await this.call<SwitchReport>('POST', `${pathOf(namespace)}/cut-over`);
      if (migration.phase === 'moved') return;
      const hindrance = waiting[0] ? `; ${waiting[0].topic}: ${waiting[0].failure}` : '';
      if (handedOver > 0 || hindrance)
        this.#show(`${namespace}: ${counted(handedOver, 'topic')} handed over${hindrance}`);
    }
  }

  /** The last step of a move back has to reach the target before that serves all who come. */
  async conclude(namespaces: readonly string[]): Promise<string[]> {
    for (const endMs = performance.now() + SETTINGS_WAIT_MS; ;) {
      const found = await survey(this.call, namespaces, { peer: this.target });
      if (found.peers[0]?.settings !== 'different' || performance.now() > endMs) return leftBehindIn(found);
      this.#show(`Waiting for ${this.target} to have the settings`);
      await pause(POLL_MS);
    }
  }

  #show(progress: string): void {
    if (progress !== this.#shown) console.error((this.#shown = progress));
  }
}

/** A tenant's namespaces that other regions hold, and this one only knows of, are not this one's to move. */
async function namespacesToMove(call: Call, scope: Scope, region: string): Promise<string[]> {
  const chosen: string[] = [];
  for (const namespace of await namespacesIn(call, scope)) {
    const isHere =
      scope.namespace ?? (await call<string[]>('GET', `namespaces/${namespace}/replication`)).includes(region);
    if (isHere) chosen.push(namespace);
  }
  if (chosen.length === 0) throw new SetupError(`tenant ${scope.tenant ?? ''} has no namespace in ${region}`);
  return chosen;
}

async function abort(call: Call, namespaces: readonly string[], flags: MigrateFlags): Promise<void> {
  const aborted: string[] = [];
  const cutOver: string[] = [];
  for (const namespace of namespaces) {
    const migration = await call<Migration | undefined>('GET', pathOf(namespace));
    if (!migration) continue;
    const isRefused = migration.phase !== 'copying' && !flags.force;
    (isRefused ? cutOver : aborted).push(namespace);
    if (!isRefused) await call('DELETE', `${pathOf(namespace)}?force=${flags.force ?? false}`);
  }
  const lines = aborted.map(
    (namespace) => `The migration of ${namespace} is aborted. The target keeps what it has been sent.`,
  );
  if (aborted.length > 0 || cutOver.length === 0)
    print(flags, { aborted }, lines.length > 0 ? lines : ['No migration is under way.']);
  if (cutOver.length === 0) return;
  throw new SetupError(
    `${cutOver.join(', ')}: the cut-over has begun. Finish the migration and migrate back, or, if the target is lost, add --force`,
  );
}

export async function migrate(scopeText: string, flags: MigrateFlags): Promise<void> {
  const scope = parseScope(scopeText);
  const { to: target, adminUrl } = flags;
  if (scope.topic !== undefined) throw new SetupError('name a tenant or a namespace: a topic moves with its namespace');
  if (flags.force && !flags.abort) throw new SetupError('--force goes with --abort');
  if (target === undefined && !flags.abort) throw new SetupError('name the target with --to');
  if ((flags.ackWait ?? 0) * 1000 > ACK_WAIT_MS_MAX)
    throw new SetupError(`--ack-wait is at most ${ACK_WAIT_MS_MAX / 1000} seconds`);
  const { region } = await callAdmin<{ region: string }>(adminUrl, 'GET', 'geo');
  const call: Call = (method, path, body) => outwait(() => callAdmin(adminUrl, method, path, body));
  const namespaces = await namespacesToMove(call, scope, region);
  if (target === undefined) return abort(call, namespaces, flags);

  const mover = new Mover(call, flags, target);
  const outcome = { source: region, target, namespaces };
  const names = namespaces.length > 3 ? counted(namespaces.length, 'namespace') : namespaces.join(', ');
  // All are checked before any is begun.
  const planned = await mover.begin(namespaces, true);
  const urlIn = (all: Map<string, Migration>): string => serviceUrlOf([...all.values()][0]?.urls ?? {});
  if (flags.dryRun) {
    const url = urlIn(planned);
    print(flags, { ...outcome, phase: 'checked', url }, [
      `The settings of ${names} allow a move to ${target}, at ${url}.`,
    ]);
    return;
  }
  const migrations = await mover.begin(namespaces, false);
  const inPhase = (phase: string): string[] => namespaces.filter((name) => migrations.get(name)?.phase === phase);
  // These have clients waiting, or soon may.
  for (const namespace of inPhase('switching')) await mover.cutOver(namespace);
  await mover.catchUp(inPhase('copying'));
  if (flags.copyOnly && inPhase('copying').length > 0) {
    const next = 'Run this again without --copy-only to move the clients.';
    print(flags, { ...outcome, phase: 'copying' }, [`${target} has caught up with ${names}, and keeps up. ${next}`]);
    return;
  }
  for (const namespace of inPhase('copying')) await mover.cutOver(namespace);
  const leftBehind = await mover.conclude(namespaces);
  const url = urlIn(migrations);
  print(flags, { ...outcome, phase: 'moved', url, leftBehind }, [
    `Moved ${names} to ${target}. ${region} keeps its data, and sends clients on to ${url}.`,
    ...leftBehind.map((part) => `Left behind: ${part}.`),
    `Give the clients that URL. ${region} goes on replicating until you take it off the list of clusters.`,
  ]);
  if (leftBehind.length > 0 && !flags.leaveBehind) process.exitCode = LEFT_BEHIND_EXIT_CODE;
}
