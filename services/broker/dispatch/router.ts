import type { EntryRouting } from '../../../lib/log/entry-routing.js';
import { RangeSet } from '../cursors/range-set.js';
import type { Consumer } from '../topic/consumer.js';

/** Offsets that dispatch has passed, and is to offer again, in order. It may hold more than those that still wait. */
export class Lane {
  readonly offsets = new RangeSet();
  #endOffset = 0;

  constructor(readonly isReady: () => boolean) {}

  add(offset: number, endOffset = offset + 1): void {
    this.offsets.add(offset, endOffset);
    if (endOffset > this.#endOffset) this.#endOffset = endOffset;
  }

  /** Also takes in the offsets between its last one and this, which costs no memory. */
  extendTo(offset: number): void {
    this.add(this.offsets.size > 0 ? Math.min(offset, this.#endOffset) : offset, offset + 1);
  }

  holdsAnyBefore(offset: number): boolean {
    return (this.offsets.first ?? Infinity) < offset;
  }

  pourInto(other: Lane): void {
    for (const [start, end] of this.offsets.ranges()) other.add(start, end);
    this.offsets.clear();
  }
}

/** `passed`: the entry is in a lane now, or is for no one. `wait`: no consumer is ready. */
export type Route = Consumer | 'passed' | 'wait';

/** Decides which consumer gets an entry. There is one kind for each type of subscription. */
export interface Router {
  readonly hasReady: boolean;
  /** Whether `route` looks at the entry's metadata. */
  readonly readsMetadata: boolean;
  /** Whether an entry may be waiting in a lane. */
  readonly hasLanes?: boolean;
  /** Throws if the consumer does not fit in with the others. */
  check?(joining: Consumer['identity']): void;
  /** After a consumer has joined or left. Whatever waited in a lane goes to `returned`. */
  regroup(returned: Lane): void;
  /** A consumer that is returned gets the entry. */
  route(entry: EntryRouting, offset: number): Route;
  /** The lanes that wait for a consumer to be ready. */
  lanes?(): Iterable<Lane>;
  /** The entry is no longer with its consumer. */
  release?(offset: number): void;
  close?(): void;
}
