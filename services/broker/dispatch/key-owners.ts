import murmur from 'murmurhash3js-revisited';
import type { HashRange } from '../../../proto/generated/pulsar/HashRange.js';
import { SLOT_COUNT } from '../../../lib/log/entry-routing.js';
import { bisect } from '../../../lib/runtime/bisect.js';
import { BrokerError } from '../errors.js';
import type { Consumer } from '../topic/consumer.js';

/** Which consumer a slot belongs to. It holds for one set of consumers. */
export type KeyOwners = (slot: number) => Consumer | undefined;

/** With more consumers than this, it pays to remember each slot's owner. */
const UNREMEMBERED_CONSUMERS_MAX = 16;

export function includesSlot(ranges: readonly HashRange[], slot: number): boolean {
  return ranges.some(({ start, end }) => start <= slot && slot <= end);
}

export function overlap(some: readonly HashRange[], others: readonly HashRange[]): boolean {
  return some.some(({ start, end }) => others.some((other) => other.start <= end && start <= other.end));
}

/** The ranges must be of slots, and no slot may be in two. */
export function checkRanges(ranges: readonly HashRange[]): void {
  if (ranges.length === 0) throw new BrokerError('unassignable', 'a sticky consumer needs at least one hash range');
  let previous: HashRange | undefined;
  for (const range of ranges.toSorted((one, other) => one.start - other.start)) {
    const { start, end } = range;
    if (start < 0 || start > end || end >= SLOT_COUNT) {
      throw new BrokerError('unassignable', `[${start}, ${end}] is not a hash range within [0, ${SLOT_COUNT - 1}]`);
    }
    if (previous && start <= previous.end) {
      throw new BrokerError(
        'unassignable',
        `hash range [${start}, ${end}] overlaps [${previous.start}, ${previous.end}]`,
      );
    }
    previous = range;
  }
}

/** Each consumer owns the ranges that it has named. */
export function stickyOwners(consumers: readonly Consumer[]): KeyOwners {
  const ranges = consumers
    .flatMap((consumer) => (consumer.identity.keySharing?.ranges ?? []).map((range) => ({ ...range, consumer })))
    .sort((one, other) => one.start - other.start);
  // One closure for all messages.
  let sought = 0;
  const reachesSought = (index: number): boolean => (ranges[index]?.end ?? 0) >= sought;
  return (slot) => {
    sought = slot;
    const range = ranges[bisect(ranges.length, reachesSought)];
    return range && range.start <= slot ? range.consumer : undefined;
  };
}

function weight(seed: number, slot: number): number {
  const mixed = Math.imul(seed ^ Math.imul(slot, 0x9e3779b1), 0x85ebca6b);
  const again = Math.imul(mixed ^ (mixed >>> 15), 0xc2b2ae35);
  return again ^ (again >>> 16);
}

/** Rendezvous hashing: the shares are even, and a consumer that joins or leaves moves only its own slots. */
export class SplitOwners {
  readonly #seeds = new WeakMap<Consumer, number>();

  /** Seeds come from names, so that a key goes to the same consumer on every partition, and after a takeover. */
  of(consumers: readonly Consumer[]): KeyOwners {
    const taken = new Set(consumers.map((consumer) => this.#seeds.get(consumer)));
    const seeds = Int32Array.from(consumers, (consumer) => {
      let seed = this.#seeds.get(consumer);
      if (seed !== undefined) return seed;
      const name = Buffer.from(consumer.identity.name);
      for (let namesakes = 0; seed === undefined || taken.has(seed); namesakes++)
        seed = murmur.x86.hash32(name, namesakes);
      taken.add(seed);
      this.#seeds.set(consumer, seed);
      return seed;
    });
    const members = [...consumers];
    const heaviest = (slot: number): number => {
      let best = 0;
      for (let index = 0, bestWeight = -Infinity; index < seeds.length; index++) {
        const candidate = weight(seeds[index] ?? 0, slot);
        if (candidate <= bestWeight) continue;
        bestWeight = candidate;
        best = index;
      }
      return best;
    };
    if (members.length <= UNREMEMBERED_CONSUMERS_MAX) return (slot) => members[heaviest(slot)];
    const places = new Uint16Array(SLOT_COUNT);
    return (slot) => members[(places[slot] ||= heaviest(slot) + 1) - 1];
  }
}
