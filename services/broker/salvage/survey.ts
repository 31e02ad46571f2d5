import type { Fragment } from '../../../proto/generated/geminga/Fragment.js';
import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import { blockLastEntry, blockLedgerBytes } from '../../../lib/ledger/block.js';
import { coverage, lastFragment, locate } from '../../../lib/ledger/fragments.js';
import type { LedgerClient } from '../../../lib/ledger/ledger-client.js';
import { standInAt } from '../../../lib/ledger/stand-ins.js';
import { folderOf } from '../../../lib/metadata/roster.js';
import { findCopies, type Copy } from './copies.js';

/** Consecutive entries of which no running bookie has a good copy. */
export interface Gap {
  readonly firstEntry: number;
  readonly lastEntry: number;
}

const READ_BYTES = 1 << 20;

/** Reads a ledger from whatever is left of it. Its fields are final once `blocks` has run to its end. */
export class Survey {
  readonly gaps: Gap[] = [];
  /** The last entry that is known to exist, or to have been confirmed. */
  lastEntry: number;
  /** Whether enough bookies vouch that no entry after it was ever confirmed. */
  isEndCertain: boolean;
  sizeBytes: number;
  /** By a fragment's ensemble: the bookies outside it that alone have some of its entries. */
  readonly #helpers = new Map<readonly string[], Set<string>>();
  readonly #lastConfirmed: number;

  private constructor(
    readonly ledgerId: number,
    readonly record: LedgerRecord,
    private readonly copies: readonly Copy[],
  ) {
    this.isEndCertain = record.state === 'closed';
    this.sizeBytes = record.sizeBytes;
    this.#lastConfirmed = this.isEndCertain
      ? record.lastEntry
      : Math.max(lastFragment(record).firstEntry - 1, ...copies.map((copy) => copy.lastAddConfirmed));
    this.lastEntry = this.isEndCertain
      ? record.lastEntry
      : Math.max(this.#lastConfirmed, ...copies.map((copy) => copy.lastHeld));
  }

  static async begin(ledgers: LedgerClient, ledgerId: number, record: LedgerRecord, fence = false): Promise<Survey> {
    return new Survey(ledgerId, record, await findCopies(ledgers, ledgerId, record, fence));
  }

  /** Whether reads and recovery can do without help. */
  get isWhole(): boolean {
    return this.isEndCertain && this.gaps.length === 0 && this.#helpers.size === 0;
  }

  /** The bookies that the record names, and that are not running. */
  get downBookies(): string[] {
    const named = new Set(this.record.fragments.flatMap(({ ensemble }) => ensemble));
    return [...named].filter((bookie) => !this.#isRunning(bookie));
  }

  /** The record's, with each helper in the place of a bookie that is down, or else added. */
  get fragments(): Fragment[] {
    return this.record.fragments.map(({ firstEntry, ensemble }) => {
      const helpers = [...(this.#helpers.get(ensemble) ?? [])];
      const members = ensemble.map((bookie) => (this.#isRunning(bookie) ? bookie : (helpers.pop() ?? bookie)));
      return { firstEntry, ensemble: [...members, ...helpers] };
    });
  }

  /** Every block that can be had, earlier stand-ins included, in order. */
  async *blocks(): AsyncGenerator<Buffer> {
    for (let entry = 0; entry <= this.lastEntry;) {
      const blocks = await this.#read(entry);
      for (const block of blocks) {
        this.sizeBytes = Math.max(this.sizeBytes, blockLedgerBytes(block));
        entry = blockLastEntry(block) + 1;
        yield block;
      }
      if (blocks.length > 0) continue;
      if (entry > this.#lastConfirmed && (await this.#isVouchedFor(entry, ['absent']))) {
        // As in a recovery: what follows was never confirmed, and keeping it would put it out of order.
        this.lastEntry = entry - 1;
        this.isEndCertain = true;
        return;
      }
      const held = this.copies.map((copy) => copy.firstWorthAsking(entry + 1));
      const unconfirmed = entry <= this.#lastConfirmed ? this.#lastConfirmed + 1 : Infinity;
      const next = Math.min(...held, unconfirmed, this.#nextStandIn(entry), this.lastEntry + 1);
      const previous = this.gaps.at(-1)?.lastEntry === entry - 1 ? this.gaps.pop() : undefined;
      this.gaps.push({ firstEntry: previous?.firstEntry ?? entry, lastEntry: next - 1 });
      entry = next;
    }
    // A ledger that is being written may have grown meanwhile.
    this.isEndCertain ||= await this.#isVouchedFor(this.lastEntry + 1, ['absent', 'found']);
  }

  async #read(firstEntry: number): Promise<Buffer[]> {
    const { ledgerId, record } = this;
    const standIn = standInAt(ledgerId, record, firstEntry);
    if (standIn) return [standIn];
    const { ensemble, lastEntry: fragmentEnd } = locate(record, firstEntry);
    const lastEntry = Math.min(fragmentEnd, this.lastEntry, this.#nextStandIn(firstEntry) - 1);
    const isMember = (copy: Copy): boolean => ensemble.some((bookie) => folderOf(bookie) === folderOf(copy.bookie));
    const holders = this.copies.filter((copy) => copy.firstWorthAsking(firstEntry) === firstEntry);
    for (const copy of holders.sort((one, other) => Number(isMember(other)) - Number(isMember(one)))) {
      // A helper is asked for one block at a time, since a member may have the next.
      const blocks = await copy.read({ firstEntry, lastEntry, bytesMax: isMember(copy) ? READ_BYTES : 1 });
      if (blocks.length === 0) continue;
      if (!isMember(copy)) this.#helpers.set(ensemble, new Set(this.#helpers.get(ensemble)).add(copy.bookie));
      return blocks;
    }
    return [];
  }

  /** Whether bookies that meet every ack quorum give one of these answers. A later life of a folder has no say. */
  async #isVouchedFor(entry: number, outcomes: readonly string[]): Promise<boolean> {
    const fragment = lastFragment(this.record);
    const members = this.copies.filter(({ bookie }) => fragment.ensemble.includes(bookie));
    const replies = await Promise.all(members.map((copy) => copy.probe(entry)));
    const vouching = replies.filter(({ outcome }) => outcomes.includes(outcome)).length;
    return vouching >= coverage(fragment, this.record.ackQuorum);
  }

  #nextStandIn(entry: number): number {
    return this.record.standIns.find(({ firstEntry }) => firstEntry > entry)?.firstEntry ?? Infinity;
  }

  #isRunning(bookie: string): boolean {
    return this.copies.some((copy) => folderOf(copy.bookie) === folderOf(bookie));
  }
}
