import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import type { ReadReply } from '../../proto/generated/geminga/ReadReply.js';
import { blockFirstEntry, blockLastEntry, blockLedgerId, blockSize, isIntact } from './block.js';
import type { BookieLink } from './bookie-link.js';
import { ticksIn, type Ticking } from './clock.js';
import { DATA_FRAME_BYTES_MAX } from './data-frames.js';
import type { Environment } from './environment.js';
import { locate } from './fragments.js';
import { LedgerError, type ReadRange } from './ledgers.js';

/** After this long the next copy is asked for too, and the first good reply wins. */
export const READ_PATIENCE_MS = 500;
/** A bookie that takes this long is still waited for, but the next reads prefer another. */
export const SLOW_READ_MS = 200;
const READ_BYTES_MAX = DATA_FRAME_BYTES_MAX / 2;
/** A prime, because the low bits of a ledger's id are the same throughout a region. */
const SPREAD_MODULUS = 1021;

/** The leading blocks of a reply that are intact, of this ledger, consecutive from `firstEntry`, and in range. */
export function verifiedBlocks(reply: ReadReply, ledgerId: number, firstEntry: number, lastEntry: number): Buffer[] {
  if (reply.outcome !== 'found') return [];
  const bytes = reply.blocks;
  const blocks: Buffer[] = [];
  for (let at = 0, entry = firstEntry; entry <= lastEntry && isIntact(bytes, at); at += blockSize(bytes, at)) {
    const start = blockFirstEntry(bytes, at);
    const holdsEntry = at === 0 ? start <= entry && entry <= blockLastEntry(bytes, at) : start === entry;
    if (!holdsEntry || blockLedgerId(bytes, at) !== ledgerId) break;
    blocks.push(bytes.subarray(at, at + blockSize(bytes, at)));
    entry = blockLastEntry(bytes, at) + 1;
  }
  return blocks;
}

/** Why a reply held no good block. */
export function describeMiss(reply: ReadReply | Error): string {
  if (reply instanceof Error) return reply.message;
  return reply.outcome === 'found' ? 'damaged' : reply.outcome;
}

/** Reads confirmed blocks from one fragment, trying its bookies in turn. */
export class BlockRead implements Ticking {
  readonly #range: ReadRange;
  readonly #untried: BookieLink[] = [];
  readonly #misses: string[] = [];
  #awaitedCount = 0;
  #latest: BookieLink | undefined;
  #waitedTicks = 0;
  #isOver = false;

  constructor(
    private readonly environment: Environment,
    private readonly ledgerId: number,
    record: LedgerRecord,
    { firstEntry, lastEntry, bytesMax }: ReadRange,
    private readonly done: (blocks: Buffer[] | LedgerError) => void,
  ) {
    const { ensemble, lastEntry: lastHeld } = locate(record, firstEntry);
    this.#range = {
      firstEntry,
      lastEntry: Math.min(lastEntry, lastHeld),
      bytesMax: Math.min(bytesMax, READ_BYTES_MAX),
    };
    // Ledgers spread over the copies, while each keeps to one, whose caches then serve it.
    const first = (ledgerId % SPREAD_MODULUS) % ensemble.length;
    for (const bookie of [...ensemble.slice(first), ...ensemble.slice(0, first)]) {
      const link = environment.bookies.source(bookie);
      if (link) this.#untried.push(link);
      else this.#misses.push(`${bookie}: not listed`);
    }
    const doubt = (link: BookieLink): number => (link.isWorking ? Number(link.isSuspect || !link.isListed) : 2);
    this.#untried.sort((one, other) => doubt(one) - doubt(other));
  }

  start(): void {
    this.environment.clock.watch(this);
    this.#askNext();
  }

  tick(): void {
    if (++this.#waitedTicks === ticksIn(SLOW_READ_MS)) this.#latest?.suspect();
    if (this.#waitedTicks === ticksIn(READ_PATIENCE_MS)) this.#askNext();
  }

  cancel(): void {
    this.#isOver = true;
    this.environment.clock.unwatch(this);
  }

  #askNext(): void {
    const link = this.#untried.shift();
    if (link) {
      this.#latest = link;
      this.#waitedTicks = 0;
      this.#awaitedCount += 1;
      link.connection.read({ ledgerId: this.ledgerId, ...this.#range, fence: false }, (reply) => {
        if (!this.#isOver) this.#answered(link, reply);
      });
    } else if (this.#awaitedCount === 0) {
      const message = `no bookie has a good copy of entry ${this.#range.firstEntry} of ledger ${this.ledgerId}`;
      this.#finish(
        new LedgerError('unreadable', `${message} (${this.#misses.join('; ') || 'there is no other copy'})`),
      );
    }
  }

  #answered(link: BookieLink, reply: ReadReply | Error): void {
    this.#awaitedCount -= 1;
    const { firstEntry, lastEntry } = this.#range;
    const blocks = reply instanceof Error ? [] : verifiedBlocks(reply, this.ledgerId, firstEntry, lastEntry);
    if (blocks.length > 0) {
      this.#finish(blocks);
      return;
    }
    // A bookie may rightly lack a block that was confirmed without it.
    if (reply instanceof Error || reply.outcome !== 'absent') link.suspect();
    if (link === this.#latest) this.#latest = undefined;
    this.#misses.push(`${link.bookie}: ${describeMiss(reply)}`);
    this.#askNext();
  }

  #finish(outcome: Buffer[] | LedgerError): void {
    this.cancel();
    this.done(outcome);
  }
}
