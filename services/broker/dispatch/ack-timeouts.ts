import { RangeSet } from '../cursors/range-set.js';

/** So a message comes again at most an eighth of the time-out late. */
const LOOKS_A_TIMEOUT = 8;
/** For one consumer at one look, since nothing limits what an Exclusive or Failover one holds. */
const OVERDUE_ENTRIES_MAX = 100_000;

/** Finds the entries that consumers have held for too long, by looking now and then. A delivery costs it nothing. */
export class AckTimeouts<Consumer extends { readonly unacked: RangeSet }> {
  /** What each consumer held at the last looks, oldest first. */
  readonly #seen = new WeakMap<Consumer, RangeSet[]>();
  readonly #timer: NodeJS.Timeout;

  constructor(
    readonly timeoutMs: number,
    consumers: readonly Consumer[],
    onOverdue: (consumer: Consumer, offsets: number[]) => void,
  ) {
    this.#timer = setInterval(
      () => {
        for (const consumer of consumers) {
          const overdue = this.#look(consumer);
          if (overdue.length > 0) onOverdue(consumer, overdue);
        }
      },
      Math.ceil(timeoutMs / LOOKS_A_TIMEOUT),
    );
  }

  /** For entries that are given back, whose time starts again with their next delivery. */
  restart(consumer: Consumer, firstOffset: number, endOffset: number): void {
    for (const held of this.#seen.get(consumer) ?? []) held.remove(firstOffset, endOffset);
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #look(consumer: Consumer): number[] {
    const seen = this.#seen.get(consumer) ?? [];
    const oldest = seen.length === LOOKS_A_TIMEOUT ? seen.shift() : undefined;
    const held = new RangeSet();
    let previousEnd = 0;
    for (const [start, end] of consumer.unacked.ranges()) {
      held.add(start, end);
      oldest?.remove(previousEnd, start);
      previousEnd = end;
    }
    oldest?.remove(previousEnd, Infinity);
    this.#seen.set(consumer, [...seen, held]);
    const overdue: number[] = [];
    for (const offset of oldest?.values() ?? []) if (overdue.push(offset) === OVERDUE_ENTRIES_MAX) break;
    return overdue;
  }
}
