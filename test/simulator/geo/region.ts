import assert from 'node:assert/strict';
import { BookieNode } from '../nodes/bookie-node.js';
import { BROKER_DEFAULTS, BrokerNode } from '../nodes/broker-node.js';
import type { Site } from '../nodes/node.js';
import type { Listener } from '../world/bookie-network.js';
import { MetadataServer } from '../world/metadata-server.js';
import type { World } from '../world/world.js';
import type { Globe } from './globe.js';
import { ReplicatorNode } from './replicator-node.js';

const SKEW_MS_MAX = BROKER_DEFAULTS.clockSkewMs;

/** One life of a small region. A region that is rebuilt is another of these, under the same name. */
export class GeoRegion implements Site {
  readonly world: World;
  readonly etcd: MetadataServer;
  readonly listeners = new Map<string, Listener>();
  readonly bookies: BookieNode[];
  readonly brokers: BrokerNode[];
  readonly replicator: ReplicatorNode;
  /** Nothing that it stored will be read again. */
  isDestroyed = false;

  constructor(
    globe: Globe,
    readonly name: string,
  ) {
    const { random } = (this.world = globe.world);
    const hosts = (role: string, count: number) =>
      Array.from({ length: count }, (_, index) => `${name}-${role}-${index + 1}`);
    const copies = random.chance(0.85) ? 1 : 2;
    const bookie = { writeCacheMegabytes: 64 / 1024, entryLogMegabytes: 64 / 1024 };
    const ledgerMegabytes = random.scaled(1, 30) / 1024;
    const broker = { copies, ackCopies: copies, ledgerMegabytes, cacheMegabytes: random.pick([4, 64]) / 1024 };
    this.etcd = new MetadataServer(this.world, `${name}-etcd`);
    this.bookies = hosts('bookie', copies).map((host) => new BookieNode(this, host, bookie));
    this.brokers = hosts('broker', random.between(1, 2)).map((host) => new BrokerNode(this, host, broker));
    this.replicator = new ReplicatorNode(this, globe);
  }

  get nodes(): (BookieNode | BrokerNode | ReplicatorNode)[] {
    return [...this.bookies, ...this.brokers, this.replicator];
  }

  brokerAt(grpcAddress: string): BrokerNode {
    return this.brokers.find(({ host }) => host === grpcAddress) ?? assert.fail(`no broker is at ${grpcAddress}`);
  }

  /** No two clocks differ by more than the bound, and many by just that. */
  drawSkewMs(): number {
    const { random } = this.world;
    return random.pick([0, SKEW_MS_MAX, random.between(0, SKEW_MS_MAX)]);
  }

  losePower(downMs: number): void {
    for (const node of this.nodes) node.losePower(downMs);
    this.etcd.downUntilMs = Math.max(this.etcd.downUntilMs, this.world.kernel.nowMs + downMs);
  }

  /** Its addresses answer no one for the time given. */
  destroy(silentMs: number): void {
    this.isDestroyed = true;
    this.losePower(silentMs);
    for (const node of this.nodes) node.kill(Infinity);
    this.etcd.process.kill();
  }
}
