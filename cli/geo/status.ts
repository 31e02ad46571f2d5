import { counted } from '../../lib/runtime/counted.js';
import { SetupError } from '../../lib/runtime/errors.js';
import type { Lag } from '../../services/broker/geo/reports.js';
import type { AdminFlags } from '../bookie/flags.js';
import { callAdmin } from '../bookie/storage-api.js';
import { listed, print, sizeText, table } from '../bookie/wording.js';
import { namespacesIn, parseScope, type Call } from './scope.js';
import { survey, type Survey } from './survey.js';
import { worstOf, type PeerStatus, type TopicLag, type Verdict } from './tally.js';

export interface StatusFlags extends AdminFlags {
  readonly peer?: string;
  /** In seconds. */
  readonly timeout: number;
}

export interface StatusReport extends Survey {
  readonly region: string;
  /** In the scope. */
  readonly namespaces: number;
  /** The worst of the peers'. */
  readonly verdict: Verdict;
}

const EXIT_CODES: Record<Verdict, number> = { exact: 0, behind: 2, unknown: 3, partial: 4 };
const OUTLOOKS: Record<Verdict, string> = {
  exact: 'would be exact.',
  partial: 'would be exact only for what is replicated:',
  unknown: 'may not be exact:',
  behind: 'would not be exact:',
};
const LAG_HEADINGS = ['MESSAGES', 'BYTES', 'SECONDS', 'CURSOR CHANGES'];

function lagCells({ messages, bytes, seconds, isEstimate, cursorChanges }: Lag, isInDoubt: boolean): string[] {
  const about = isEstimate ? '~' : '';
  return [
    about + String(messages),
    about + sizeText(bytes),
    seconds.toFixed(1),
    isInDoubt ? '?' : String(cursorChanges),
  ];
}

function peerRow({ peer, isReachable, lag, topics, settings, schemas, verdict }: PeerStatus): string[] {
  return [peer, isReachable ? 'up' : 'down', ...lagCells(lag, topics.unknown > 0), settings, schemas, verdict];
}

function noteOn({ doubt, withheldEntries, regionalSubscriptions }: TopicLag): string {
  if (doubt) return doubt;
  if (withheldEntries > 0) return `${counted(withheldEntries, 'entry', 'entries')} withheld`;
  return regionalSubscriptions > 0 ? counted(regionalSubscriptions, 'regional subscription') : '';
}

function outlookLines({ peer, verdict, reasons, worst, namespaces }: PeerStatus, report: StatusReport): string[] {
  const isPart = report.isComplete && namespaces < report.namespaces;
  const part = isPart ? `, of the ${namespaces} in ${report.namespaces} namespaces that it has,` : '';
  const rows = worst.map((lag) => [lag.topic, ...lagCells(lag, lag.doubt !== undefined), noteOn(lag)]);
  return [
    '',
    `A failover to ${peer} now${part} ${OUTLOOKS[verdict]}`,
    ...reasons.map((reason) => `  - ${reason}`),
    ...(rows.length > 0
      ? ['', ...table([['WORST TOPICS', ...LAG_HEADINGS, 'NOTE'], ...rows]).map((row) => `  ${row}`)]
      : []),
  ];
}

function linesOf(report: StatusReport, { peer }: StatusFlags): string[] {
  const { region, topics, peers, isComplete } = report;
  const headings = ['PEER', 'LINK', ...LAG_HEADINGS, 'SETTINGS', 'SCHEMAS', 'FAILOVER'];
  return [
    `Region ${region}: ${counted(topics, 'topic')} examined${isComplete ? '' : ' before the time was up (see --timeout)'}.`,
    ...(peers.length > 0 ? ['', ...table([headings, ...peers.map(peerRow)])] : []),
    ...peers.flatMap((one) => outlookLines(one, report)),
    ...listed('Replication does not carry:', report.regional, ({ topic, cause }) => `${topic}: ${cause}`),
    ...listed('Sends are refused:', report.sendRefusals, ({ cause }) => cause),
    ...listed(
      'Migrations:',
      report.migrations,
      ({ namespace, target, phase }) => `${namespace}: ${phase} to ${target}`,
    ),
    ...listed(`Not replicated${peer ? ` with ${peer}` : ''}, and so not judged:`, report.localNamespaces, String),
  ];
}

export async function status(scopeText: string | undefined, flags: StatusFlags): Promise<void> {
  const endMs = performance.now() + flags.timeout * 1000;
  const scope = parseScope(scopeText);
  const call: Call = (method, path) => callAdmin(flags.adminUrl, method, path);
  const { region } = await call<{ region: string }>('GET', 'geo');
  if (flags.peer !== undefined) {
    const peers = (await call<string[]>('GET', 'clusters')).filter((name) => name !== region);
    if (!peers.includes(flags.peer)) throw new SetupError(`${flags.peer} is not a peer of ${region}`);
  }
  const namespaces = await namespacesIn(call, scope);
  const found = await survey(call, namespaces, { topic: scope.topic, peer: flags.peer, endMs });
  if (scope.topic && found.isComplete && found.peers.length > 0 && found.topics === 0) {
    throw new SetupError(`${region} has no topic ${scopeText ?? ''}`);
  }
  const verdicts = found.peers.map(({ verdict }) => verdict);
  const verdict =
    worstOf<Verdict>(['exact', 'partial', 'unknown', 'behind'], verdicts) ?? (found.isComplete ? 'partial' : 'unknown');
  const report: StatusReport = { region, verdict, namespaces: namespaces.length, ...found };
  print(flags, report, linesOf(report, flags));
  process.exitCode = EXIT_CODES[verdict];
}
