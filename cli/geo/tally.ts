import { counted } from '../../lib/runtime/counted.js';
import type { Comparison, Lag, Likeness, PeerFinding, TopicFinding } from '../../services/broker/geo/reports.js';

/** Partial: the peer has all that it is to get, and that is not everything. */
export type Verdict = 'exact' | 'partial' | 'unknown' | 'behind';

export interface TopicLag extends Lag {
  readonly topic: string;
  readonly withheldEntries: number;
  readonly regionalSubscriptions: number;
  readonly doubt?: string;
}

export interface PeerStatus {
  readonly peer: string;
  readonly verdict: Verdict;
  /** Why it is not exact. */
  readonly reasons: readonly string[];
  /** How many are replicated with it. The verdict is about those alone. */
  readonly namespaces: number;
  readonly isReachable: boolean;
  readonly settings: Likeness;
  readonly schemas: Likeness;
  /** The seconds are those of the worst topic. */
  readonly lag: Lag;
  readonly withheldEntries: number;
  readonly regionalSubscriptions: number;
  readonly topics: { readonly all: number; readonly behind: number; readonly unknown: number; readonly local: number };
  readonly worst: readonly TopicLag[];
}

const WORST_SHOWN_MAX = 10;
const NO_LAG: Lag = { entries: 0, messages: 0, bytes: 0, seconds: 0, isEstimate: false, cursorChanges: 0 };

export function worstOf<Value>(mildestFirst: readonly Value[], values: readonly Value[]): Value | undefined {
  return mildestFirst.findLast((value) => values.includes(value));
}

function worseLikeness(one: Likeness, other: Likeness): Likeness {
  return worstOf<Likeness>(['same', 'unknown', 'different'], [one, other]) ?? one;
}

function byBadness(one: TopicLag, other: TopicLag): number {
  return (
    other.seconds - one.seconds ||
    other.entries - one.entries ||
    Number(!!other.doubt) - Number(!!one.doubt) ||
    other.cursorChanges - one.cursorChanges ||
    other.withheldEntries - one.withheldEntries
  );
}

/** Adds up what is found about one peer, in memory that does not grow with the topics. */
export class PeerTally {
  #namespaces = 0;
  #lag = NO_LAG;
  #withheldEntries = 0;
  #regionalSubscriptions = 0;
  #settings: Likeness = 'same';
  #schemas: Likeness = 'same';
  #differing: string | undefined;
  #linkFailure: string | undefined;
  #firstDoubt = '';
  #firstLocal = '';
  #worst: TopicLag[] = [];
  readonly #topics = { all: 0, behind: 0, unknown: 0, local: 0 };

  constructor(readonly peer: string) {}

  addComparison(namespace: string, { settings, schemas, failure }: Comparison): void {
    this.#namespaces++;
    this.#settings = worseLikeness(this.#settings, settings);
    this.#schemas = worseLikeness(this.#schemas, schemas);
    this.#linkFailure ??= failure;
    if ([settings, schemas].includes('different')) this.#differing ??= namespace;
  }

  addTopic({ topic, failure, peers }: TopicFinding): void {
    const finding: PeerFinding | undefined = failure
      ? { ...NO_LAG, peer: this.peer, withheldEntries: 0, regionalSubscriptions: 0, doubt: failure }
      : peers.find(({ peer }) => peer === this.peer);
    this.#topics.all++;
    if (!finding) {
      if (this.#topics.local++ === 0) this.#firstLocal = topic;
      return;
    }
    const { entries, messages, bytes, seconds, isEstimate, withheldEntries, regionalSubscriptions, doubt } = finding;
    // A peer that does not answer may have any of them.
    const cursorChanges = doubt ? 0 : finding.cursorChanges;
    const sum = this.#lag;
    this.#lag = {
      entries: sum.entries + entries,
      messages: sum.messages + messages,
      bytes: sum.bytes + bytes,
      seconds: Math.max(sum.seconds, seconds),
      isEstimate: sum.isEstimate || isEstimate,
      cursorChanges: sum.cursorChanges + cursorChanges,
    };
    this.#withheldEntries += withheldEntries;
    this.#regionalSubscriptions += regionalSubscriptions;
    if (entries + cursorChanges > 0) this.#topics.behind++;
    if (doubt && this.#topics.unknown++ === 0) this.#firstDoubt = doubt;
    if (entries + cursorChanges + withheldEntries + regionalSubscriptions === 0 && !doubt) return;
    const figures = { entries, messages, bytes, seconds, isEstimate, cursorChanges };
    const lag = { topic, ...figures, withheldEntries, regionalSubscriptions, doubt };
    this.#worst = [...this.#worst, lag].sort(byBadness).slice(0, WORST_SHOWN_MAX);
  }

  finish(isComplete: boolean): PeerStatus {
    const objections = this.#objections(isComplete);
    return {
      peer: this.peer,
      verdict: objections[0]?.[0] ?? 'exact',
      reasons: objections.map(([, reason]) => reason),
      namespaces: this.#namespaces,
      isReachable: this.#linkFailure === undefined,
      settings: this.#settings,
      schemas: this.#schemas,
      lag: this.#lag,
      withheldEntries: this.#withheldEntries,
      regionalSubscriptions: this.#regionalSubscriptions,
      topics: this.#topics,
      worst: this.#worst,
    };
  }

  /** The gravest first. */
  #objections(isComplete: boolean): [Verdict, string][] {
    const { entries, messages, isEstimate, cursorChanges } = this.#lag;
    const { unknown, local } = this.#topics;
    const withheld = counted(this.#withheldEntries, 'entry', 'entries');
    const regional = counted(this.#regionalSubscriptions, 'subscription is', 'subscriptions are');
    const candidates: [isRaised: boolean, Verdict, string][] = [
      [entries > 0, 'behind', `it has not confirmed ${isEstimate ? 'about ' : ''}${counted(messages, 'message')}`],
      [cursorChanges > 0, 'behind', `it has not confirmed ${counted(cursorChanges, 'change')} to subscriptions`],
      [!!this.#differing, 'behind', `its settings or schemas differ, as in ${this.#differing ?? ''}`],
      [!!this.#linkFailure, 'unknown', `its settings and schemas could not be compared: ${this.#linkFailure ?? ''}`],
      [unknown > 0, 'unknown', `what it has of ${counted(unknown, 'topic')} is not known: ${this.#firstDoubt}`],
      [!isComplete, 'unknown', 'the time was up before every topic had been examined'],
      [this.#withheldEntries > 0, 'partial', `routes, or the regions that messages name, keep ${withheld} from it`],
      [this.#regionalSubscriptions > 0, 'partial', `${regional} regional, with another place in each region`],
      [
        local > 0,
        'partial',
        `${counted(local, 'topic is', 'topics are')} not replicated with it, such as ${this.#firstLocal}`,
      ],
    ];
    return candidates.filter(([isRaised]) => isRaised).map(([, verdict, reason]) => [verdict, reason]);
  }
}
