import assert from 'node:assert/strict';
import type { Client } from '../../client/index.js';
import type { BrokerConfig } from '../../services/broker/config.js';
import type { RunningReplicator } from '../../services/replicator/replicator.js';
import type { Admin } from './admin.js';
import { eventually } from './eventually.js';
import { Gate } from './gate.js';
import { TestRegion, type TestBroker } from './test-region.js';

export interface Side {
  readonly name: string;
  region: TestRegion;
  broker: TestBroker;
  admin: Admin;
  client: Client;
  replicator: RunningReplicator;
}

/** A region with one of each service. */
export async function startSide(name: string): Promise<Side> {
  const region = await TestRegion.start(name);
  await region.startOffloader();
  const broker = await region.startBroker();
  const replicator = await region.startReplicator();
  return { name, region, broker, admin: broker.admin, client: region.client(broker), replicator };
}

type Peered = Pick<Side, 'admin' | 'replicator'>;

/** Makes the regions named east and west peers, with `acme/geo` replicated between them. */
export async function peer(east: Peered, west: Peered): Promise<void> {
  await east.replicator.addPeer('west', west.replicator.address);
  await west.replicator.addPeer('east', east.replicator.address);
  await east.admin.write('PUT', 'tenants/acme', { allowedClusters: ['east', 'west'] });
  await east.admin.write('PUT', 'namespaces/acme/geo', { replication_clusters: ['east', 'west'] });
  await eventually(() => west.admin.get('namespaces/acme/geo'));
}

/** Regions in this process, whose replicators call each other through gates. `acme/geo` is replicated between all. */
export class Regions {
  readonly #gates: { from: Side; to: Side; gate: Gate }[] = [];

  private constructor(readonly all: readonly Side[]) {}

  static async start(names: readonly string[]): Promise<Regions> {
    const regions = new Regions(await Promise.all(names.map(startSide)));
    for (const from of regions.all) {
      for (const to of regions.all.filter((side) => side !== from)) {
        regions.#gates.push({ from, to, gate: await Gate.open(() => to.replicator.address) });
      }
      await regions.#introduce(from);
    }
    await regions.all[0]?.admin.write('PUT', 'tenants/acme', { allowedClusters: names });
    await regions.createNamespace('acme/geo', names);
    return regions;
  }

  get(name: string): Side {
    return this.all.find((side) => side.name === name) ?? assert.fail(`there is no region ${name}`);
  }

  /** In the first of the regions. Resolves once the others have it too. */
  async createNamespace(namespace: string, names: readonly string[]): Promise<void> {
    const sides = names.map((name) => this.get(name));
    await eventually(() => sides[0]?.admin.write('PUT', `namespaces/${namespace}`, { replication_clusters: names }));
    for (const { admin } of sides) await eventually(() => admin.get(`namespaces/${namespace}`));
  }

  gate(from: Side, to: Side): Gate {
    return this.#gates.find((link) => link.from === from && link.to === to)?.gate ?? assert.fail();
  }

  /** Nothing of `from` reaches `to` directly. The other direction goes on. */
  cut(from: Side, to: Side): void {
    this.gate(from, to).shut();
  }

  isolate(side: Side): void {
    for (const { from, to, gate } of this.#gates) if (from === side || to === side) gate.shut();
  }

  heal(): void {
    for (const { gate } of this.#gates) gate.heal();
  }

  /** A new broker takes over the region's topics. The side gets a new client too. */
  async restartBroker(side: Side, settings: Partial<BrokerConfig> = {}): Promise<void> {
    await side.broker.stop();
    side.broker = await side.region.startBroker(settings);
    side.admin = side.broker.admin;
    side.client = side.region.client(side.broker);
  }

  /** The region is lost, and comes back under its name with nothing. */
  async rebuildEmpty(side: Side): Promise<void> {
    await side.region.stop();
    Object.assign(side, await startSide(side.name));
    await this.#introduce(side);
  }

  /** Resolves once none of the sides owes another of them anything. */
  async caughtUp(topic: string, sides: readonly Side[] = this.all): Promise<void> {
    await eventually(async () => {
      for (const from of sides) {
        const { replication } = await from.admin.stats(topic);
        for (const to of sides.filter((side) => side !== from)) {
          const feed = replication[to.name];
          assert(
            feed?.connected && feed.replicationBacklog === 0,
            `${from.name} to ${to.name}: ${JSON.stringify(feed)}`,
          );
        }
      }
    });
  }

  async stop(): Promise<void> {
    await Promise.all(this.all.map((side) => side.region.stop()));
    for (const { gate } of this.#gates) gate.close();
  }

  async #introduce(side: Side): Promise<void> {
    for (const { from, to, gate } of this.#gates)
      if (from === side) await side.replicator.addPeer(to.name, gate.address);
  }
}
