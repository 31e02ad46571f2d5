import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import { folderOf, type Roster } from '../../../lib/metadata/roster.js';

/** For bookies that are starting, and that the backup does not know. */
const QUIET_MS = 2000;
/** The same, where there is no backup to know any. */
const BLIND_QUIET_MS = 10_000;
/** For a bookie without which every confirmed entry still has a copy. */
const GRACE_MS = 30_000;

export interface RollCall {
  /** Addresses, by bookie id. */
  readonly present: Map<string, string>;
  /** Folder ids. */
  readonly absent: string[];
  /** Undefined once there is nothing to wait for. */
  readonly awaited: string | undefined;
}

/** Decides when enough bookies are running for their inventory to be trusted. */
export class BookieRoll {
  readonly #named = new Set<string>();
  readonly #ackQuorum: number;
  #present = '';
  #changedAtMs = 0;

  constructor(
    private readonly roster: Roster,
    oldRecords: Iterable<LedgerRecord>,
    ackQuorum: number,
    /** Where nothing tells which bookies the region had: how many it probably had, at the least. */
    private readonly likelyCount?: number,
  ) {
    let lowest = ackQuorum;
    for (const record of oldRecords) {
      lowest = Math.min(lowest, record.ackQuorum);
      for (const { ensemble } of record.fragments) for (const bookie of ensemble) this.#named.add(folderOf(bookie));
    }
    this.#ackQuorum = lowest;
  }

  call(givenUp: readonly string[], nowMs: number): RollCall {
    const present = new Map(this.roster.nodes.rows().map(({ name, value }) => [name, value.address]));
    const ids = [...present.keys()].sort();
    if (ids.join() !== this.#present) this.#changedAtMs = nowMs;
    this.#present = ids.join();

    const inUse = this.roster.entries().filter(({ isDraining }) => !isDraining);
    const addresses = new Set(present.values());
    const running = new Set(ids.map(folderOf));
    const unread = [...new Set([...this.#named, ...inUse.map(({ id }) => folderOf(id))])].filter(
      (folder) => !running.has(folder),
    );
    // One whose address another has taken was wiped, and will not come back.
    const isGone = (folder: string): boolean =>
      givenUp.includes(folder) || addresses.has(this.roster.get(folder)?.address ?? '');
    const absent = unread.filter((folder) => !isGone(folder)).sort();
    // Those that are gone count too: an absent one may have the last copy of what they held.
    const canDoWithout = present.size > 0 && unread.length < this.#ackQuorum;
    return { present, absent, awaited: this.#awaited(present.size, absent, canDoWithout, nowMs - this.#changedAtMs) };
  }

  #awaited(presentCount: number, absent: string[], canDoWithout: boolean, quietMs: number): string | undefined {
    if (absent.length === 0) {
      if (presentCount === 0) return 'a bookie to start';
      if (this.likelyCount === undefined) return quietMs < QUIET_MS ? 'any more bookies that are starting' : undefined;
      const spellMs = presentCount < this.likelyCount ? GRACE_MS : BLIND_QUIET_MS;
      if (quietMs >= spellMs) return undefined;
      return `any bookies beyond the ${presentCount} now running, until none has started for ${spellMs / 1000} s`;
    }
    if (canDoWithout && quietMs >= GRACE_MS) return undefined;
    const names = absent.map((folder) => `${folder} (${this.roster.get(folder)?.address ?? 'address unknown'})`);
    const advice = canDoWithout
      ? `for ${GRACE_MS / 1000} s at most`
      : 'which may hold the only copies of messages; for any that is gone for good, run "geminga metadata proceed ID"';
    return `${absent.length === 1 ? 'bookie' : 'bookies'} ${names.join(', ')}, ${advice}`;
  }
}
