import { folderOf } from '../../lib/metadata/roster.js';
import { records } from '../../proto/records.js';
import { REGION } from './checkers/ledger-history.js';
import { BookieNode } from './nodes/bookie-node.js';
import { BrokerNode } from './nodes/broker-node.js';
import type { Site } from './nodes/node.js';
import type { Listener } from './world/bookie-network.js';
import type { Disk } from './world/disk.js';
import { MetadataServer } from './world/metadata-server.js';
import type { World } from './world/world.js';

const BOOKIE_NODES_PREFIX = `geminga/${REGION}/nodes/bookie/`;
const ORDERS_PREFIX = `geminga/${REGION}/bookie-orders/`;

/** One region, whose size and settings follow from the seed. */
export class Cluster implements Site {
  readonly name = REGION;
  readonly etcd: MetadataServer;
  readonly listeners = new Map<string, Listener>();
  readonly bookies: BookieNode[];
  readonly brokers: BrokerNode[];
  readonly writeQuorum: number;
  /** Wiped, or damaged since the last time that all was whole. */
  readonly damagedDisks = new Set<Disk>();
  readonly #disksByFolder = new Map<string, Disk>();

  constructor(readonly world: World) {
    const { random } = world;
    this.etcd = new MetadataServer(world, 'etcd');
    const [writeQuorum, ackQuorum] = random.chance(0.85) ? [3, 2] : random.pick([[3, 3] as const, [2, 2] as const]);
    this.writeQuorum = writeQuorum;
    const bookie = {
      writeCacheMegabytes: random.pick([16, 32, 64]) / 1024,
      entryLogMegabytes: random.scaled(2, 40) / 1024,
      lostAfterSeconds: random.pick([1, 4, 10]),
    };
    const broker = {
      copies: writeQuorum,
      ackCopies: ackQuorum,
      ledgerMegabytes: random.scaled(2, 30) / 1024,
      cacheMegabytes: 8 / 1024,
    };
    const hosts = (role: string, count: number) => Array.from({ length: count }, (_, index) => `${role}-${index + 1}`);
    this.bookies = hosts('bookie', random.pick([3, 4, 4, 5])).map((host) => new BookieNode(this, host, bookie));
    this.brokers = hosts('broker', random.pick([2, 2, 3])).map((host) => new BrokerNode(this, host, broker));
    world.trace(`${this.bookies.length} bookies, ${this.brokers.length} brokers, ${JSON.stringify([bookie, broker])}`);
    world.facts.on('stored', (key, value) => {
      if (!value || !key.startsWith(BOOKIE_NODES_PREFIX)) return;
      const { address } = records.NodeRecord.deserialize(value);
      const disk = this.bookies.find(({ host }) => host === address)?.disk;
      const bookie = key.slice(BOOKIE_NODES_PREFIX.length);
      if (!disk) return;
      this.#disksByFolder.set(folderOf(bookie), disk);
      world.facts.emit('bookieListed', bookie, disk);
    });
  }

  get nodes(): (BookieNode | BrokerNode)[] {
    return [...this.bookies, ...this.brokers];
  }

  drawSkewMs(): number {
    const { random } = this.world;
    return random.chance(0.2) ? random.between(-5000, 5000) : 0;
  }

  isDraining(bookie: string): boolean {
    return this.etcd.get(ORDERS_PREFIX + folderOf(bookie)) !== undefined;
  }

  drain(bookie: string): void {
    const value = records.BookieOrders.serialize({ isDraining: true });
    this.etcd.transact({ puts: [{ key: ORDERS_PREFIX + folderOf(bookie), value }] });
  }

  stopDraining(): void {
    this.etcd.transact({ deletes: this.etcd.page(ORDERS_PREFIX, ORDERS_PREFIX, Infinity).items.map(({ key }) => key) });
  }

  readonly soundDiskOf = (bookie: string): Disk | undefined => {
    const disk = this.#disksByFolder.get(folderOf(bookie));
    if (!disk) throw new Error(`a ledger names bookie ${bookie}, which was never listed`);
    return this.damagedDisks.has(disk) ? undefined : disk;
  };
}
