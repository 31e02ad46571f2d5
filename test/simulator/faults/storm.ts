import type { LedgerHistory } from '../checkers/ledger-history.js';
import type { Cluster } from '../cluster.js';
import type { BookieNode } from '../nodes/bookie-node.js';
import type { BrokerNode } from '../nodes/broker-node.js';
import type { Workload } from '../workload.js';
import { Spell } from './spell.js';

export type Fault = (storm: Storm) => void | Promise<void>;

/** A spell of faults. They may lose or damage what is on one disk, and no other. */
export class Storm extends Spell<Workload> {
  readonly victim: BookieNode;
  /** The victim has had damage that may cost it its id, and that it may find only when it next starts. */
  isVictimSpent = false;

  constructor(
    readonly cluster: Cluster,
    workload: Workload,
    readonly history: LedgerHistory,
  ) {
    super(cluster.world, workload);
    this.victim = this.random.pick(cluster.bookies);
  }

  anyBookie(): BookieNode {
    return this.random.pick(this.cluster.bookies);
  }

  /** One with a topic loaded, if there is one. */
  busyBroker(): BrokerNode {
    const { brokers } = this.cluster;
    const busy = brokers.filter(({ service }) => this.workload.topics.some((topic) => service?.topics.isLoaded(topic)));
    return this.random.pick(busy.length > 0 ? busy : brokers);
  }
}
