import { blockFirstEntry, blockLastAddConfirmed, blockLastEntry } from '../../lib/ledger/block.js';
import { without, type EntryRun } from '../../lib/ledger/runs.js';

export interface LogShare {
  readonly logId: number;
  sizeBytes: number;
}

/** What a bookie knows of one ledger. It alone decides that an entry is absent: a failed lookup on disk never does. */
export class Ledger {
  isFenced = false;
  /** The metadata was restored from a backup that may be older, so the lack of a record does not mean deleted. */
  isKept = false;
  lastAddConfirmed = -1;
  /** The entries held, in rising order, with a hole between any two runs. */
  runs: EntryRun[] = [];
  /** The last of them. Nearly every block extends it, and then the array need not be fetched from memory. */
  #tail: EntryRun | undefined;
  /** Its bytes in each entry log, oldest first. */
  shares: LogShare[] = [];
  /** Of its record in the index, or 0 if it has none. */
  recordChecksum = 0;

  constructor(
    readonly id: number,
    /** It may have been deleted and forgotten, so it takes no ordinary add until the metadata shows it open. */
    public isDoubted: boolean,
  ) {}

  get lastEntry(): number {
    return this.#tail?.last ?? -1;
  }

  holdsAny(first: number, last = first): boolean {
    const run = this.runs.findLast((candidate) => candidate.first <= last);
    return run !== undefined && run.last >= first;
  }

  holdBlock(bytes: Buffer, at: number): void {
    this.hold(blockFirstEntry(bytes, at), blockLastEntry(bytes, at));
    this.lastAddConfirmed = Math.max(this.lastAddConfirmed, blockLastAddConfirmed(bytes, at));
  }

  /** Only for a closed ledger, since from here on they are "absent". */
  forget(runs: readonly EntryRun[]): void {
    this.runs = this.runs.flatMap((run) => without(run, runs));
    this.#tail = this.runs.at(-1);
  }

  /** None of the entries is held yet. */
  hold(first: number, last: number): void {
    if (this.#tail?.last === first - 1) {
      this.#tail.last = last;
      return;
    }
    const { runs } = this;
    let place = runs.length;
    while (place > 0 && (runs[place - 1]?.first ?? 0) > first) place--;
    const before = runs[place - 1];
    const after = runs[place];
    const end = after?.first === last + 1 ? after.last : last;
    if (end !== last) runs.splice(place, 1);
    if (before?.last === first - 1) before.last = end;
    else this.runs = runs.toSpliced(place, 0, { first, last: end });
    this.#tail = this.runs.at(-1);
  }

  reduceShare(logId: number, sizeBytes: number): void {
    const share = this.shares.find((candidate) => candidate.logId === logId);
    if (share && (share.sizeBytes -= sizeBytes) === 0) this.shares = this.shares.filter((kept) => kept !== share);
  }

  addShare(logId: number, sizeBytes: number): void {
    const latest = this.shares.at(-1);
    if (latest?.logId === logId) latest.sizeBytes += sizeBytes;
    else this.shares = this.shares.concat({ logId, sizeBytes });
  }
}
