import type { Logger } from 'pino';
import { tagOf } from '../../../lib/metadata/stamps.js';
import { backoffMs, deferred, pause, type Deferred } from '../../../lib/runtime/async.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import type { Append, LogGate, TopicLog } from '../log/topic-log.js';
import type { LogSpans } from './log-spans.js';
import { postmarkOf, searchFromMs, SoughtSet, type EntryName, type Postmark } from './sought.js';
import { TwinSearch, type Candidate, type SearchedLog } from './twin-search.js';

export interface GateHost {
  readonly log: Pick<TopicLog, 'enter' | 'lastEntered' | 'nextOffset' | 'settleEntered'>;
  readonly reader: SearchedLog;
  readonly logger: Pick<Logger, 'warn'>;
}

interface Arrival extends Candidate {
  readonly entry: Append;
}

/** Entries that are judged by one search. */
interface Round {
  readonly arrivals: Arrival[];
  readonly entered: Deferred<void>;
}

const VOID_POSTMARK: Postmark = { nameHash: 0, publishedMs: 0 };
const isVoid = ({ entry }: Arrival): boolean => entry.payload.length === 0;

/**
 * Lets an entry into the log as hidden if its twin is there already. One that may have a twin waits for a search, and
 * its region's later entries wait behind it. Other regions' go on, and are compared with those that are waiting.
 */
export class TwinGate implements LogGate {
  /** By region's tag: the round under way, and at most one more that gathers. */
  readonly #lanes = new Map<number, Round[]>();
  readonly #heldCounts = new Map<number, number>();
  readonly #sought = new SoughtSet();
  readonly #search: TwinSearch;
  #ended: Error | undefined;

  constructor(
    private readonly host: GateHost,
    readonly spans: LogSpans,
    /** Called once both are confirmed: until then, a crash could give their sequences to other entries. */
    private readonly onPaired: (hidden: EntryName, shown: EntryName) => void,
  ) {
    this.#search = new TwinSearch(host.reader, spans, this.#sought, () => {
      if (this.#ended) throw this.#ended;
    });
  }

  get isHolding(): boolean {
    return this.#lanes.size > 0;
  }

  takes(origin: number, entry: Append): boolean {
    const postmark = entry.payload.length > 0 ? postmarkOf(entry.payload) : VOID_POSTMARK;
    const arrival = { origin, entry, postmark, shown: undefined };
    if (this.#ended) entry.release?.();
    else if (this.#lanes.has(tagOf(origin)) || this.#mayHaveTwin(arrival)) this.#hold(arrival);
    else this.#enter(arrival);
    return true;
  }

  heldCount(origin: number): number {
    return this.#heldCounts.get(origin) ?? 0;
  }

  whenEntered(origin?: number): Promise<unknown> | undefined {
    const lanes = origin === undefined ? [...this.#lanes.values()] : [this.#lanes.get(tagOf(origin))];
    const lastRounds = lanes.flatMap((rounds) => rounds?.at(-1) ?? []);
    return lastRounds.length > 0 ? Promise.all(lastRounds.map(({ entered }) => entered.promise)) : undefined;
  }

  drop(reason: Error): void {
    for (const { arrivals, entered } of [...this.#lanes.values()].flat()) {
      this.#ended = reason;
      for (const { entry } of arrivals) entry.release?.();
      entered.reject(reason);
    }
    this.#lanes.clear();
  }

  #mayHaveTwin(arrival: Arrival): boolean {
    const { origin, entry, postmark } = arrival;
    if (isVoid(arrival)) return false;
    return this.spans.mustRead(origin, searchFromMs(entry)) || this.spans.mayHoldTwin(origin, postmark);
  }

  #hold(arrival: Arrival): void {
    const { origin } = arrival;
    this.#heldCounts.set(origin, this.heldCount(origin) + 1);
    if (!isVoid(arrival)) this.#sought.add(arrival);
    const rounds = this.#lanes.get(tagOf(origin));
    if (rounds) {
      if (rounds.length === 1) rounds.push({ arrivals: [], entered: deferred() });
      rounds[1]?.arrivals.push(arrival);
    } else {
      const started = [{ arrivals: [arrival], entered: deferred() }];
      this.#lanes.set(tagOf(origin), started);
      void this.#serve(tagOf(origin), started);
    }
  }

  async #serve(tag: number, rounds: Round[]): Promise<void> {
    for (let round; (round = rounds[0]); rounds.shift()) {
      const candidates = round.arrivals.filter((arrival) => !arrival.shown && this.#mayHaveTwin(arrival));
      if (candidates.length > 0) await this.#searchUntilDone(candidates);
      if (this.#ended) return;
      for (const arrival of round.arrivals) {
        this.#heldCounts.set(arrival.origin, this.heldCount(arrival.origin) - 1);
        if (!isVoid(arrival)) this.#sought.delete(arrival);
        this.#enter(arrival);
      }
      round.entered.resolve();
    }
    this.#lanes.delete(tag);
  }

  async #searchUntilDone(candidates: readonly Candidate[]): Promise<void> {
    const hasEnded = (): boolean => this.#ended !== undefined;
    for (let failures = 0; !hasEnded(); failures++) {
      try {
        await this.host.log.settleEntered();
        await this.#search.run(candidates);
        return;
      } catch (error) {
        if (hasEnded()) return;
        if (failures % 20 === 0) this.host.logger.warn(`cannot search for a resent message: ${messageOf(error)}`);
        await pause(backoffMs(failures));
      }
    }
  }

  #enter(arrival: Arrival): void {
    const { origin, entry, postmark, shown } = arrival;
    const { log } = this.host;
    if (!isVoid(arrival)) this.spans.note(origin, postmark, log.nextOffset);
    if (shown) {
      log.enter(origin, this.#hide(entry, { origin, sequence: log.lastEntered(origin) + 1 }, shown));
      return;
    }
    log.enter(origin, entry);
    if (!this.#sought.isEmpty && !isVoid(arrival)) this.#sought.offer(origin, log.lastEntered(origin), entry.payload);
  }

  #hide(entry: Append, name: EntryName, shown: EntryName): Append {
    const { payload, batchSize, originTime, publishTime } = entry;
    const stored = (stamp: number, offset: number): void => {
      this.onPaired(name, shown);
      entry.stored?.(stamp, offset);
    };
    return { payload, batchSize, originTime, publishTime, isHidden: true, stored, release: () => entry.release?.() };
  }
}
