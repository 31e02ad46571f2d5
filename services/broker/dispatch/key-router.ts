import type { EntryRouting } from '../../../lib/log/entry-routing.js';
import { BrokerError } from '../errors.js';
import type { Consumer, ConsumerIdentity, KeySharing } from '../topic/consumer.js';
import { ChunkTakers } from './chunk-takers.js';
import { checkRanges, SplitOwners, stickyOwners, type KeyOwners } from './key-owners.js';
import { Lane, type Route, type Router } from './router.js';

/** Holds even where a policy lifts the limits on unacknowledged messages, since each entry takes memory here. */
const PENDING_ENTRIES_MAX = 2_000_000;
/** The lanes list about this many offsets between them. Then they only note where to search from. */
const LISTED_OFFSETS_MAX = 200_000;

/** A slot's entries that one consumer has, and has not acknowledged. */
interface Holding {
  readonly slot: number;
  readonly consumer: Consumer;
  entries: number;
}

function describe(sharing: KeySharing | undefined): string {
  return `${sharing?.ranges ? 'sticky' : 'auto-split'}${sharing?.allowsDisorder ? ', out of order' : ''}`;
}

/**
 * Key_Shared: a slot's entries go to its owner, in order, and are never pending at two consumers. One that cannot go yet
 * waits in a lane, so dispatch goes on with the other slots however far behind that one falls.
 */
export class KeyRouter implements Router {
  readonly readsMetadata = true;
  readonly #split = new SplitOwners();
  readonly #chunkTakers = new ChunkTakers();
  #ownerOf: KeyOwners | undefined;
  readonly #bySlot = new Map<number, Holding>();
  readonly #byOffset = new Map<number, Holding>();
  /** For an owner that is not ready. */
  readonly #ownerLanes = new Map<Consumer, Lane>();
  /** For a slot that a former owner still holds, or, under -1, for all the slots that have no owner. */
  readonly #slotLanes = new Map<number, Lane>();

  constructor(
    private readonly consumers: readonly Consumer[],
    private readonly sharing: KeySharing | undefined,
  ) {}

  get hasReady(): boolean {
    return this.#byOffset.size < PENDING_ENTRIES_MAX && this.consumers.some((consumer) => consumer.isReady);
  }

  get hasLanes(): boolean {
    return this.#ownerLanes.size + this.#slotLanes.size > 0;
  }

  check({ keySharing }: ConsumerIdentity): void {
    if (describe(keySharing) !== describe(this.sharing)) {
      throw new BrokerError(
        'consumerBusy',
        `the subscription's consumers are ${describe(this.sharing)}, not ${describe(keySharing)}`,
      );
    }
    if (keySharing?.ranges) {
      checkRanges([
        ...keySharing.ranges,
        ...this.consumers.flatMap(({ identity }) => identity.keySharing?.ranges ?? []),
      ]);
    }
  }

  regroup(returned: Lane): void {
    this.#ownerOf = undefined;
    this.#chunkTakers.keepOnly(this.consumers);
    for (const lanes of [this.#ownerLanes, this.#slotLanes]) {
      for (const lane of lanes.values()) lane.pourInto(returned);
      lanes.clear();
    }
  }

  route(entry: EntryRouting, offset: number): Route {
    if (this.#byOffset.has(offset)) return 'passed';
    if (this.#byOffset.size >= PENDING_ENTRIES_MAX) return 'wait';
    const slot = entry.slot();
    const isChunk = entry.chunkCount > 1;
    const owner = (isChunk ? this.#chunkTakers.takerOf(entry) : undefined) ?? this.#owner(slot);
    const holding = this.#bySlot.get(slot);
    const isDraining = holding !== undefined && holding.consumer !== owner;
    if (owner?.isReady && !isDraining && !this.#ownerLanes.get(owner)?.holdsAnyBefore(offset)) {
      this.#hold(holding ?? { slot, consumer: owner, entries: 0 }, offset);
      if (isChunk) this.#chunkTakers.note(entry, owner);
      return owner;
    }
    if (!this.hasReady) return 'wait';
    const lane = owner && !isDraining ? this.#ownerLane(owner) : this.#slotLane(owner ? slot : -1);
    const laneCount = this.#ownerLanes.size + this.#slotLanes.size;
    if (lane.offsets.size * laneCount < LISTED_OFFSETS_MAX) lane.add(offset);
    else lane.extendTo(offset);
    return 'passed';
  }

  lanes(): Iterable<Lane> {
    return this.#ownerLanes.values();
  }

  release(offset: number): void {
    const holding = this.#byOffset.get(offset);
    this.#byOffset.delete(offset);
    if (!holding || --holding.entries > 0) return;
    this.#bySlot.delete(holding.slot);
    const lane = this.#slotLanes.get(holding.slot);
    const owner = lane && this.#owner(holding.slot);
    if (!owner) return;
    lane.pourInto(this.#ownerLane(owner));
    this.#slotLanes.delete(holding.slot);
  }

  #hold(holding: Holding, offset: number): void {
    holding.entries++;
    this.#byOffset.set(offset, holding);
    if (holding.entries === 1 && !this.sharing?.allowsDisorder) this.#bySlot.set(holding.slot, holding);
  }

  #owner(slot: number): Consumer | undefined {
    this.#ownerOf ??= this.sharing?.ranges ? stickyOwners(this.consumers) : this.#split.of(this.consumers);
    return this.#ownerOf(slot);
  }

  #ownerLane(owner: Consumer): Lane {
    let lane = this.#ownerLanes.get(owner);
    if (!lane) this.#ownerLanes.set(owner, (lane = new Lane(() => owner.isReady)));
    return lane;
  }

  #slotLane(slot: number): Lane {
    let lane = this.#slotLanes.get(slot);
    if (!lane) this.#slotLanes.set(slot, (lane = new Lane(() => false)));
    return lane;
  }
}
