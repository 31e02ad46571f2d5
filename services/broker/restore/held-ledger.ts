import type { Fragment } from '../../../proto/generated/geminga/Fragment.js';
import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import type { ClosedLedger } from '../../../lib/ledger/ledgers.js';
import { locate } from '../../../lib/ledger/fragments.js';
import type { Placement } from '../../../lib/ledger/placement.js';

interface Run {
  readonly bookie: string;
  readonly first: number;
  readonly last: number;
}

/** What the bookies hold of one ledger, beside what the backup says of it. */
export class HeldLedger {
  #runs: Run[] = [];

  constructor(
    readonly id: number,
    readonly old: LedgerRecord | undefined,
  ) {}

  /** The backup's record, if the ledger had ended by then. */
  get closed(): LedgerRecord | undefined {
    return this.old?.state === 'closed' ? this.old : undefined;
  }

  get holders(): string[] {
    return [...new Set(this.#runs.map(({ bookie }) => bookie))];
  }

  /** -1 if nothing is left of it. */
  get lastHeld(): number {
    return this.closed?.lastEntry ?? this.#runs.reduce((highest, { last }) => Math.max(highest, last), -1);
  }

  /** Every entry up to this one can be read. -1 if the first cannot. */
  get lastUnbroken(): number {
    const standIns = (this.old?.standIns ?? []).map(({ firstEntry, entryCount }) => ({
      first: firstEntry,
      last: firstEntry + entryCount - 1,
    }));
    let reached = -1;
    for (const { first, last } of [...this.#runs, ...standIns].sort((one, other) => one.first - other.first)) {
      if (first <= reached + 1) reached = Math.max(reached, last);
    }
    return Math.min(reached, this.closed?.lastEntry ?? Infinity);
  }

  /** Whether something is known to lie beyond `lastUnbroken`. */
  get isBroken(): boolean {
    const { lastUnbroken } = this;
    return this.closed ? lastUnbroken < this.closed.lastEntry : this.#runs.some(({ last }) => last > lastUnbroken);
  }

  /** `bounds` are pairs of a run's first and last entries. They replace what the bookie said before. */
  note(bookie: string, bounds: readonly number[]): void {
    this.#runs = this.#runs.filter((run) => run.bookie !== bookie);
    for (let at = 0; at < bounds.length; at += 2) {
      this.#runs.push({ bookie, first: bounds[at] ?? 0, last: bounds[at + 1] ?? 0 });
    }
  }

  holdersOf(entry: number): string[] {
    return this.#runs.filter(({ first, last }) => first <= entry && entry <= last).map(({ bookie }) => bookie);
  }

  /** A closed record whose fragments name the bookies that have the entries now. Repair adds the copies that it lacks. */
  toRecord(end: ClosedLedger, referrer: string, placement: Placement): LedgerRecord {
    const record: LedgerRecord = {
      ...placement,
      fragments: [],
      ...this.old,
      standIns: (this.old?.standIns ?? []).filter(({ firstEntry }) => firstEntry <= end.lastEntry),
      ...end,
      state: 'closed',
      referrer,
    };
    const starts = new Set([0, ...this.#runs.flatMap(({ first, last }) => [first, last + 1])]);
    const fragments: Fragment[] = [];
    for (const firstEntry of [...starts].filter((entry) => entry <= end.lastEntry).sort((one, other) => one - other)) {
      const recorded = this.old ? locate(this.old, firstEntry).ensemble : [];
      const previous = fragments.at(-1)?.ensemble ?? [];
      const rank = (bookie: string): number =>
        2 * Number(previous.includes(bookie)) + Number(recorded.includes(bookie));
      const holders = this.holdersOf(firstEntry).sort((one, other) => rank(other) - rank(one));
      // Even a hole needs bookies, for repair to find it.
      const members = [holders, recorded, previous].find(({ length }) => length > 0) ?? this.holders;
      const ensemble = members.slice(0, holders.length > 0 ? record.writeQuorum : undefined);
      const isSame = ensemble.length === previous.length && ensemble.every((bookie) => previous.includes(bookie));
      if (!isSame || fragments.length === 0) fragments.push({ firstEntry, ensemble });
    }
    return { ...record, fragments };
  }
}
