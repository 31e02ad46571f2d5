import assert from 'node:assert/strict';
import { linkStates } from '../../lib/metadata/link-states.js';
import type { ReplicatorConfig } from '../../services/replicator/config.js';
import type { RunningReplicator } from '../../services/replicator/replicator.js';
import { eventually } from '../support/eventually.js';
import { Gate } from '../support/gate.js';
import { receiveMany, sendAll, texts } from '../support/messages.js';
import { startSide, type Side } from '../support/peering.js';

/** East and west, with `acme/geo` replicated. A test brings its own replicators, which `reset` stops. */
export class Pair {
  #stops: (() => unknown)[] = [];
  #topics = 0;

  private constructor(
    readonly east: Side,
    readonly west: Side,
  ) {}

  static async start(): Promise<Pair> {
    const [east, west] = await Promise.all([startSide('east'), startSide('west')]);
    for (const [side, peer] of [
      [east, 'west'],
      [west, 'east'],
    ] as const) {
      await side.replicator.addPeer(peer, (side === east ? west : east).replicator.address);
    }
    await east.admin.write('PUT', 'tenants/acme', { allowedClusters: ['east', 'west'] });
    await east.admin.write('PUT', 'namespaces/acme/geo', { replication_clusters: ['east', 'west'] });
    await eventually(() => west.admin.get('namespaces/acme/geo'));
    await Promise.all([east.replicator.stop(), west.replicator.stop()]);
    return new Pair(east, west);
  }

  newTopic(): string {
    return `acme/geo/topic-${this.#topics++}`;
  }

  async replicator(side: Side, settings: Partial<ReplicatorConfig> = {}): Promise<RunningReplicator> {
    const replicator = await side.region.startReplicator(':0', settings);
    this.#stops.push(() => replicator.stop());
    return replicator;
  }

  /** One in west that takes east's calls. Its own calls to east are all turned away. */
  async receiver(settings: Partial<ReplicatorConfig> = {}): Promise<RunningReplicator> {
    return this.replicator(this.west, { peers: [`east=${(await this.gate(() => [])).address}`], ...settings });
  }

  async gate(targets: () => string | string[]): Promise<Gate> {
    const gate = await Gate.open(targets);
    this.#stops.push(gate.close.bind(gate));
    return gate;
  }

  /** From east to west, through the gate that it resolves to. */
  async link(sender: Partial<ReplicatorConfig> = {}, receiver: Partial<ReplicatorConfig> = {}): Promise<Gate> {
    const { address } = await this.receiver(receiver);
    const gate = await this.gate(() => address);
    await this.replicator(this.east, { peers: [`west=${gate.address}`], ...sender });
    return gate;
  }

  /** Sends them in east, and resolves once west has delivered them. */
  async carry(values: string[], topic = this.newTopic()): Promise<void> {
    await sendAll(this.east.client, topic, values, true);
    await this.expect(topic, values);
  }

  async expect(topic: string, values: string[]): Promise<void> {
    const reader = await this.west.client.createReader({ topic, start: 'earliest' });
    assert.deepEqual(texts(await receiveMany(reader, values.length)), values);
    await reader.close();
  }

  /** As each of east's replicators lists them. */
  async states() {
    return (await linkStates(this.east.region.region).list()).flatMap(({ value }) => value.links);
  }

  async failsWith(cause: RegExp): Promise<void> {
    await eventually(async () => {
      const [state] = await this.states();
      assert.match(state?.failure ?? '', cause);
      assert.equal(state?.isConnected, false);
    });
  }

  async reset(): Promise<void> {
    for (const stop of this.#stops.splice(0).reverse()) await stop();
  }

  async stop(): Promise<void> {
    await Promise.all([this.east.region.stop(), this.west.region.stop()]);
  }
}
