import { blockFirstEntry, blockLastAddConfirmed, blockLastEntry } from '../../lib/ledger/block.js';
import { without, type EntryRun } from '../../lib/ledger/runs.js';

export interface LogShare {
  readonly logId: number;
  readonly sizeBytes: number;
}

const NONE: readonly never[] = [];

/**
 * What a bookie knows of one ledger. It alone decides that an entry is absent: a failed lookup on disk never does.
 * Most have one run and one share, and a bookie may hold millions, so the last of each is kept in plain fields.
 */
export class Ledger {
  isFenced = false;
  /** The metadata was restored from a backup that may be older, so the lack of a record does not mean deleted. */
  isKept = false;
  lastAddConfirmed = -1;
  #earlierRuns: readonly EntryRun[] = NONE;
  #tailFirst = 0;
  #tailLast = -1;
  #earlierShares: readonly LogShare[] = NONE;
  #latestLogId = -1;
  #latestBytes = 0;
  /** Signed, since a number past 2^31 would take an object of its own. */
  #checksum = 0;

  constructor(
    readonly id: number,
    /** It may have been deleted and forgotten, so it takes no ordinary add until the metadata shows it open. */
    public isDoubted: boolean,
  ) {}

  /** Of its record in the index, or 0 if it has none. */
  get recordChecksum(): number {
    return this.#checksum >>> 0;
  }

  set recordChecksum(checksum: number) {
    this.#checksum = checksum | 0;
  }

  get lastEntry(): number {
    return this.#tailLast;
  }

  /** The entries held now, in rising order, with a hole between any two runs. */
  get runs(): EntryRun[] {
    return this.#tailLast < 0 ? [] : [...this.#earlierRuns, { first: this.#tailFirst, last: this.#tailLast }];
  }

  /** Its bytes in each entry log, oldest first. */
  get shares(): LogShare[] {
    if (this.#latestLogId < 0) return [];
    return [...this.#earlierShares, { logId: this.#latestLogId, sizeBytes: this.#latestBytes }];
  }

  holdsAny(first: number, last = first): boolean {
    if (this.#tailFirst <= last) return this.#tailLast >= Math.max(0, first);
    const run = this.#earlierRuns.findLast((candidate) => candidate.first <= last);
    return run !== undefined && run.last >= first;
  }

  holdBlock(bytes: Buffer, at: number): void {
    this.hold(blockFirstEntry(bytes, at), blockLastEntry(bytes, at));
    this.lastAddConfirmed = Math.max(this.lastAddConfirmed, blockLastAddConfirmed(bytes, at));
  }

  /** Only for a closed ledger, since from here on they are "absent". */
  forget(runs: readonly EntryRun[]): void {
    this.#setRuns(this.runs.flatMap((run) => without(run, runs)));
  }

  /** None of the entries is held yet. */
  hold(first: number, last: number): void {
    if (this.#tailLast === first - 1) {
      this.#tailLast = last;
      return;
    }
    const { runs } = this;
    let place = runs.length;
    while (place > 0 && (runs[place - 1]?.first ?? 0) > first) place--;
    const before = runs[place - 1];
    const after = runs[place];
    const joined = {
      first: before?.last === first - 1 ? before.first : first,
      last: after?.first === last + 1 ? after.last : last,
    };
    const [joinsBefore, joinsAfter] = [Number(joined.first !== first), Number(joined.last !== last)];
    this.#setRuns(runs.toSpliced(place - joinsBefore, joinsBefore + joinsAfter, joined));
  }

  hasShareIn(logId: number): boolean {
    return this.#latestLogId === logId || this.#earlierShares.some((share) => share.logId === logId);
  }

  reduceShare(logId: number, sizeBytes: number): void {
    const { shares } = this;
    const place = shares.findIndex((candidate) => candidate.logId === logId);
    const share = shares[place];
    if (!share) return;
    if (share.sizeBytes === sizeBytes) shares.splice(place, 1);
    else shares[place] = { logId, sizeBytes: share.sizeBytes - sizeBytes };
    const latest = shares.pop();
    this.#earlierShares = shares.length > 0 ? shares : NONE;
    this.#latestLogId = latest?.logId ?? -1;
    this.#latestBytes = latest?.sizeBytes ?? 0;
  }

  addShare(logId: number, sizeBytes: number): void {
    if (this.#latestLogId !== logId) {
      if (this.#latestLogId >= 0) this.#earlierShares = this.shares;
      this.#latestLogId = logId;
      this.#latestBytes = 0;
    }
    this.#latestBytes += sizeBytes;
  }

  #setRuns(runs: EntryRun[]): void {
    const tail = runs.pop();
    this.#earlierRuns = runs.length > 0 ? runs : NONE;
    this.#tailFirst = tail?.first ?? 0;
    this.#tailLast = tail?.last ?? -1;
  }
}
