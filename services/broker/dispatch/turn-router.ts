import type { EntryRouting } from '../../../lib/log/entry-routing.js';
import type { Consumer } from '../topic/consumer.js';
import { ChunkTakers } from './chunk-takers.js';
import { Lane, type Route, type Router } from './router.js';

/** Past this, dispatch waits for the consumer that is slow to take its chunks. */
const WAITING_CHUNKS_MAX = 100_000;

/** Shared: the ready consumers of the best priority take turns. A message's chunks follow its first. */
export class TurnRouter implements Router {
  readonly readsMetadata = true;
  #turn = 0;
  #chunkTakers: ChunkTakers | undefined;
  #lanes: Map<Consumer, Lane> | undefined;

  /** The consumers are sorted by priority. */
  constructor(private readonly consumers: readonly Consumer[]) {}

  get hasReady(): boolean {
    return this.#readyIndex() >= 0;
  }

  get hasLanes(): boolean {
    return this.#lanes !== undefined;
  }

  regroup(returned: Lane): void {
    for (const lane of this.lanes()) lane.pourInto(returned);
    this.#lanes = undefined;
    this.#chunkTakers?.keepOnly(this.consumers);
  }

  route(entry: EntryRouting, offset: number): Route {
    return entry.chunkCount > 1 ? this.#routeChunk(entry, offset) : this.#takeTurn();
  }

  lanes(): Iterable<Lane> {
    return this.#lanes?.values() ?? [];
  }

  #routeChunk(entry: EntryRouting, offset: number): Route {
    const takers = (this.#chunkTakers ??= new ChunkTakers());
    const earlier = takers.takerOf(entry);
    if (earlier && (!earlier.isReady || this.#lanes?.get(earlier)?.holdsAnyBefore(offset)))
      return this.#park(earlier, offset);
    const taker = earlier ?? this.#takeTurn();
    if (taker !== 'wait') takers.note(entry, taker);
    return taker;
  }

  #park(taker: Consumer, offset: number): Route {
    const lane = this.#lanes?.get(taker) ?? new Lane(() => taker.isReady);
    if (lane.offsets.size >= WAITING_CHUNKS_MAX) return 'wait';
    (this.#lanes ??= new Map()).set(taker, lane);
    lane.add(offset);
    return 'passed';
  }

  #takeTurn(): Consumer | 'wait' {
    const index = this.#readyIndex();
    if (index < 0) return 'wait';
    this.#turn = index + 1;
    return this.consumers[index] ?? 'wait';
  }

  /** The next ready consumer in turn, among those of the best priority that has one. */
  #readyIndex(): number {
    const { consumers } = this;
    let first = 0;
    while (first < consumers.length && !consumers[first]?.isReady) first++;
    if (first === consumers.length) return -1;
    const priority = consumers[first]?.identity.priority;
    for (let index = Math.max(this.#turn, first); index < consumers.length; index++) {
      if (consumers[index]?.identity.priority !== priority) break;
      if (index === first || consumers[index]?.isReady) return index;
    }
    return first;
  }
}
