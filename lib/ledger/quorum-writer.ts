import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import type { Refusal } from '../../proto/generated/geminga/Refusal.js';
import type { BlockSender, OutgoingBlock } from './add-queue.js';
import type { BookieLink } from './bookie-link.js';
import { ticksIn, type Ticking } from './clock.js';
import type { Environment, StoredLedger } from './environment.js';
import { lastFragment, withTail } from './fragments.js';
import { LedgerError, type WriterListener } from './ledgers.js';
import type { Placement } from './placement.js';
import { RecordUpdate } from './record-update.js';

export const STALL_MS_MAX = 30_000;
/** Bounds a ledger's record. A writer that would pass it ends, and its log goes on in a new ledger. */
export const FRAGMENTS_MAX = 1000;

interface Member {
  readonly bookie: string;
  /** While set, every unconfirmed block from `storedEnd` on is queued there. */
  link: BookieLink | undefined;
  /** It holds every unconfirmed block below this entry. */
  storedEnd: number;
  /** False for a newcomer until its fragment is known to be recorded. */
  counts: boolean;
}

export interface QuorumListener extends WriterListener {
  /** Everything is confirmed, and no ensemble change is under way. */
  drained(): void;
}

export interface QuorumWriterOptions {
  readonly ledgerId: number;
  /** An open record, whose last fragment starts no later than `firstEntry`. */
  readonly stored: StoredLedger;
  readonly firstEntry: number;
  readonly isRecovery: boolean;
  readonly listener: QuorumListener;
}

export function lostLedgerError(ledgerId: number, stored: StoredLedger | undefined): LedgerError {
  return stored
    ? new LedgerError('fenced', `ledger ${ledgerId} has been taken over`)
    : new LedgerError('deleted', `ledger ${ledgerId} has been deleted`);
}

/**
 * Copies sealed blocks to a ledger's last fragment and confirms them in order, for a writer or for a recovery.
 *
 * A failed, full or draining bookie is replaced if another is free. If none is, it stays in the ensemble, and gets blocks again once it
 * is back. While a new fragment may or may not be recorded, only the acks of bookies in both ensembles count, so a
 * confirmed block has its quorum whichever of the two a recovery finds.
 */
export class QuorumWriter implements BlockSender<BookieLink>, Ticking {
  readonly isRecovery: boolean;
  readonly #ledgerId: number;
  readonly #listener: QuorumListener;
  #stored: StoredLedger;
  #members: Member[];
  #oldest: OutgoingBlock<BookieLink> | undefined;
  #newest: OutgoingBlock<BookieLink> | undefined;
  #confirmedEnd: number;
  #ensembleChange: RecordUpdate | undefined;
  /** The pool's epoch when the ensemble was last found sound. */
  #soundAtEpoch = -1;
  /** Bookies that refused a block. They are left out until the next tick. */
  #shunned: string[] = [];
  /** Since the first sign of trouble that no confirmation has followed. */
  #stalledTicks: number | undefined;
  #isStopped = false;

  constructor(
    private readonly environment: Environment,
    options: QuorumWriterOptions,
  ) {
    this.isRecovery = options.isRecovery;
    this.#ledgerId = options.ledgerId;
    this.#listener = options.listener;
    this.#stored = options.stored;
    this.#confirmedEnd = options.firstEntry;
    const { ensemble } = lastFragment(options.stored.value);
    this.#members = ensemble.map((bookie) => ({ bookie, link: undefined, storedEnd: 0, counts: true }));
  }

  /** Every confirmed block is on an ack quorum of its fragment in this record. */
  get record(): StoredLedger {
    return this.#stored;
  }

  get lastAddConfirmed(): number {
    return this.#confirmedEnd - 1;
  }

  get isDrained(): boolean {
    return !this.#oldest && !this.#ensembleChange;
  }

  send(bytes: Buffer, firstEntry: number, endEntry: number): void {
    assert(firstEntry === (this.#newest?.endEntry ?? this.#confirmedEnd), 'blocks are sent in order');
    const block = { bytes, firstEntry, endEntry, sender: this, isAwaited: true, next: undefined };
    // First, so that no link that has failed meanwhile is handed the block.
    const isSound = this.#soundAtEpoch === this.environment.bookies.epoch;
    if (!isSound) this.#relink();
    if (this.#newest) this.#newest.next = block;
    else this.#oldest = block;
    this.#newest = block;
    for (const { link } of this.#members) link?.send(block);
    if (!isSound) this.#review();
  }

  stored(block: OutgoingBlock<BookieLink>, link: BookieLink): void {
    if (!block.isAwaited) return;
    const member = this.#memberAt(link);
    // An ack that follows a gap says nothing of the blocks in the gap.
    if (!member || block.firstEntry > Math.max(member.storedEnd, this.#confirmedEnd)) return;
    member.storedEnd = Math.max(member.storedEnd, block.endEntry);
    this.#confirm();
  }

  refused(reason: Refusal['reason'], link: BookieLink): void {
    if (!this.#memberAt(link)) return;
    if (reason === 'fenced' && !this.isRecovery) {
      this.#fail(new LedgerError('fenced', `ledger ${this.#ledgerId} has been fenced`));
      return;
    }
    // A full bookie refuses every ledger, and says so itself.
    const level = reason === 'full' ? 'debug' : 'warn';
    this.environment.logger[level](
      { ledgerId: this.#ledgerId, bookie: link.bookie, reason },
      'a bookie refused a block',
    );
    this.#shunned.push(link.bookie);
    this.environment.clock.watch(this);
    this.dropped(link);
  }

  dropped(link: BookieLink): void {
    const member = this.#memberAt(link);
    if (!member) return;
    member.link = undefined;
    this.#soundAtEpoch = -1;
    if (!this.#oldest) return;
    this.#noteStall();
    this.#review();
  }

  tick(): void {
    if (this.#shunned.length > 0) {
      this.#shunned = [];
      this.#soundAtEpoch = -1;
    }
    if (this.#oldest && this.#soundAtEpoch !== this.environment.bookies.epoch) this.#review();
    if (this.#stalledTicks === undefined) {
      this.environment.clock.unwatch(this);
      return;
    }
    const obstacle = this.#lastingObstacle();
    if (obstacle) {
      this.#fail(obstacle);
    } else if (++this.#stalledTicks >= ticksIn(STALL_MS_MAX)) {
      const message =
        `ledger ${this.#ledgerId} could not store a block on ${this.#stored.value.ackQuorum} bookies ` +
        `for ${STALL_MS_MAX / 1000} s: ${this.#workingCount()} of its ${this.#members.length} are working`;
      this.#fail(new LedgerError('tooFewBookies', message, { cause: this.#ensembleChange?.lastError }));
    }
  }

  /** For an idle ledger, since repair can copy only the fragments before the last. True if a change has begun. */
  moveOn(): boolean {
    if (this.#isStopped || this.#ensembleChange || this.isRecovery) return false;
    const { bookies } = this.environment;
    const isLeaving = this.#members.some(
      ({ bookie }) => bookies.isLeaving(bookie) || this.#isFull(bookies.link(bookie)),
    );
    if (!isLeaving && this.#members.length >= this.#stored.value.writeQuorum) return false;
    const members = this.#members;
    this.#review();
    return this.#members !== members;
  }

  /** The listener hears no more. Blocks that are queued still go out. */
  stop(): void {
    this.#isStopped = true;
    for (let block = this.#oldest; block; block = block.next) block.isAwaited = false;
    this.#oldest = this.#newest = undefined;
    this.#members = [];
    this.#ensembleChange?.cancel();
    this.environment.clock.unwatch(this);
  }

  #memberAt(link: BookieLink): Member | undefined {
    for (const member of this.#members) if (member.link === link) return member;
    return undefined;
  }

  #isFull(link: BookieLink | undefined): boolean {
    return link?.isReadOnly === true && !this.#placement.mayUseReserve;
  }

  #workingCount(): number {
    return this.#members.filter(({ link, counts }) => link && counts).length;
  }

  #confirm(): void {
    for (let block = this.#oldest; block; block = this.#oldest) {
      let copies = 0;
      for (const { counts, storedEnd } of this.#members) if (counts && storedEnd >= block.endEntry) copies += 1;
      if (copies < this.#stored.value.ackQuorum) return;
      this.#oldest = block.next;
      if (!block.next) this.#newest = undefined;
      block.next = undefined;
      block.isAwaited = false;
      this.#confirmedEnd = block.endEntry;
      this.#stalledTicks = undefined;
      this.#listener.confirmed(block.bytes);
    }
    if (!this.#isStopped && !this.#ensembleChange) this.#listener.drained();
  }

  /** What no wait would mend. The blocks that wait would keep their clients' sockets, and so their acks, unread. */
  #lastingObstacle(): LedgerError | undefined {
    if (this.#ensembleChange || this.#workingCount() >= this.#stored.value.ackQuorum) return undefined;
    if (this.#stored.value.fragments.length >= FRAGMENTS_MAX) {
      return new LedgerError(
        'tooFewBookies',
        `ledger ${this.#ledgerId} has changed its bookies ${FRAGMENTS_MAX} times`,
      );
    }
    return this.environment.bookies.whyFull(this.#placement);
  }

  get #placement(): Placement {
    return this.isRecovery ? { ...this.#stored.value, mayUseReserve: true } : this.#stored.value;
  }

  #review(): void {
    this.#relink();
    if (!this.#ensembleChange) this.#changeEnsemble();
    const hasQuorum = this.#workingCount() >= this.#stored.value.ackQuorum;
    this.#soundAtEpoch = hasQuorum ? this.environment.bookies.epoch : -1;
    if (!hasQuorum) this.#noteStall();
  }

  /** Lets go of members that have failed, and sends those that are new or back what they lack. */
  #relink(): void {
    for (const member of this.#members) {
      const known = this.environment.bookies.link(member.bookie);
      const link =
        known?.isWorking && !this.#isFull(known) && !this.#shunned.includes(member.bookie) ? known : undefined;
      if (link === member.link) continue;
      member.link = link;
      for (let block = this.#oldest; link && block; block = block.next) {
        if (block.endEntry > member.storedEnd) link.send(block);
      }
    }
  }

  #changeEnsemble(): void {
    const { bookies } = this.environment;
    const { writeQuorum, fragments } = this.#stored.value;
    const staying = this.#members.filter(({ bookie, link }) => link && !bookies.isLeaving(bookie));
    if (staying.length >= writeQuorum || fragments.length >= FRAGMENTS_MAX) return;
    const kept = staying.map(({ bookie }) => bookie);
    const newcomers = bookies
      .choose(this.#placement, kept, [...this.#shunned, ...this.#members.map(({ bookie }) => bookie)])
      .map((bookie): Member => ({ bookie, link: undefined, storedEnd: 0, counts: false }));
    if (newcomers.length === 0) return;
    // With too few newcomers, a member that still works stays ahead of one that may come back, and of one that will not.
    const rank = ({ bookie, link }: Member): number => (link ? 0 : 1 + Number(bookies.isLeaving(bookie)));
    const others = this.#members.filter((member) => !staying.includes(member)).sort((a, b) => rank(a) - rank(b));
    this.#members = [...staying, ...newcomers, ...others].slice(0, writeQuorum);
    this.#relink();
    const fragment = { firstEntry: this.#confirmedEnd, ensemble: this.#members.map(({ bookie }) => bookie) };
    this.#ensembleChange = new RecordUpdate(this.environment, this.#ledgerId, {
      decide: (record) =>
        record.state === 'open' && !isDeepStrictEqual(lastFragment(record).ensemble, fragment.ensemble)
          ? withTail(record, [fragment])
          : undefined,
      settled: (stored): void => {
        this.#ensembleChanged(stored);
      },
    });
    this.#ensembleChange.start(this.#stored);
  }

  #ensembleChanged(stored: StoredLedger | undefined): void {
    this.#ensembleChange = undefined;
    if (stored?.value.state !== 'open') {
      this.#fail(lostLedgerError(this.#ledgerId, stored));
      return;
    }
    this.#stored = stored;
    for (const member of this.#members) member.counts = true;
    this.#soundAtEpoch = -1;
    this.#confirm();
    if (this.#oldest) this.#review();
    else this.moveOn();
  }

  #noteStall(): void {
    if (!this.#oldest) return;
    this.#stalledTicks ??= 0;
    this.environment.clock.watch(this);
  }

  #fail(error: LedgerError): void {
    this.stop();
    this.#listener.failed(error);
  }
}
