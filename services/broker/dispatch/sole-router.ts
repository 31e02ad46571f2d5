import type { EntryRouting } from '../../../lib/log/entry-routing.js';
import type { Consumer } from '../topic/consumer.js';
import { includesSlot } from './key-owners.js';
import type { Route, Router } from './router.js';

/** Lets the acks of a consumer that is relieved of its work arrive, so that its successor repeats less. */
const HANDOVER_MS = 1000;

export interface SoleHost {
  readonly consumers: readonly Consumer[];
  readonly partition: number;
  /** Starts again from the first unacknowledged entry. */
  rewind(): void;
}

/** Exclusive and Failover: everything goes to the active consumer. */
export class SoleRouter implements Router {
  active: Consumer | undefined;
  readonly #told = new WeakSet<Consumer>();
  #handover: NodeJS.Timeout | undefined;

  constructor(private readonly host: SoleHost) {}

  get hasReady(): boolean {
    return !this.#handover && this.active?.isReady === true;
  }

  get readsMetadata(): boolean {
    return this.active?.identity.keySharing?.ranges !== undefined;
  }

  regroup(): void {
    const { consumers } = this.host;
    const previous = this.active;
    this.active = this.#choose();
    for (const consumer of consumers) {
      if (consumer.identity.type !== 'Failover' || (this.active === previous && this.#told.has(consumer))) continue;
      this.#told.add(consumer);
      consumer.tellActive(consumer === this.active);
    }
    if (!previous || previous === this.active) return;
    if (consumers.includes(previous) && previous.unacked.size > 0) {
      this.#handover ??= setTimeout(() => {
        this.#handover = undefined;
        this.host.rewind();
      }, HANDOVER_MS);
    } else if (!this.#handover) {
      this.host.rewind();
    }
  }

  route(entry: EntryRouting): Route {
    if (!this.active || !this.hasReady) return 'wait';
    const ranges = this.active.identity.keySharing?.ranges;
    return !ranges || includesSlot(ranges, entry.slot()) ? this.active : 'passed';
  }

  close(): void {
    clearTimeout(this.#handover);
  }

  /** Consumers are in order of priority, then of arrival. Partitions are dealt out by name, so that all agree. */
  #choose(): Consumer | undefined {
    const { consumers, partition } = this.host;
    if (partition < 0) return consumers[0];
    const best = consumers.filter(({ identity }) => identity.priority === consumers[0]?.identity.priority);
    best.sort(
      ({ identity: one }, { identity: other }) => Number(one.name > other.name) - Number(one.name < other.name),
    );
    return best[partition % best.length];
  }
}
