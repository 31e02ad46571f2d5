import type { LedgerHistory } from '../checkers/ledger-history.js';
import type { Cluster } from '../cluster.js';
import type { BookieNode } from '../nodes/bookie-node.js';
import type { BrokerNode } from '../nodes/broker-node.js';
import type { Random } from '../world/random.js';
import type { World } from '../world/world.js';
import type { Workload } from '../workload.js';

export type Fault = (storm: Storm) => void | Promise<void>;

/** A spell of faults. They may lose or damage what is on one disk, and no other. */
export class Storm {
  readonly world: World;
  readonly random: Random;
  readonly victim: BookieNode;
  /** When the last fault will have ended. */
  calmAtMs = 0;
  /** The victim has had damage that may cost it its id, and that it may find only when it next starts. */
  isVictimSpent = false;

  constructor(
    readonly cluster: Cluster,
    readonly workload: Workload,
    readonly history: LedgerHistory,
  ) {
    this.world = cluster.world;
    this.random = cluster.world.random;
    this.victim = this.random.pick(cluster.bookies);
  }

  /** Draws how long a fault lasts, and traces it. */
  lasting(what: string, leastMs = 20, mostMs = 12_000): number {
    const durationMs = this.random.scaled(leastMs, mostMs);
    this.calmAtMs = Math.max(this.calmAtMs, this.world.kernel.nowMs + durationMs);
    this.world.trace(`FAULT ${what}, for ${durationMs} ms`);
    return durationMs;
  }

  /** Like `lasting`, but gives the time at which it ends. */
  until(what: string, leastMs?: number, mostMs?: number): number {
    return this.world.kernel.nowMs + this.lasting(what, leastMs, mostMs);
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

  /** Resolves while some new sends are on their way to the disks. */
  async amidSends(): Promise<void> {
    this.workload.burst(4);
    await this.world.kernel.sleep(this.random.between(1, 10));
  }
}
