import { awaitInCalm } from '../calm.js';
import { choose } from '../faults/spell.js';
import type { World } from '../world/world.js';
import type { Acks } from './checkers/acks.js';
import { believeFeeds } from './checkers/feed-claims.js';
import { Witness } from './clients/witness.js';
import { FATAL_FAULTS, GEO_FAULTS, GeoStorm, type GeoFault } from './faults.js';
import { Globe } from './globe.js';
import { GeoWorkload } from './workload.js';

/** With no faults, this is ample for an ack to reach every region, even by way of a third. */
const SHARING_MS = 8000;

/** One seed's story in three regions: storms under load, each followed by calm, and then a look at every cursor. */
export class GeoScenario {
  readonly #globe: Globe;
  readonly #workload: GeoWorkload;

  constructor(
    private readonly world: World,
    private readonly faultNames?: readonly string[],
  ) {
    this.#globe = new Globe(world);
    this.#workload = new GeoWorkload(this.#globe);
    believeFeeds(world, this.#workload.subscriptions);
  }

  async play(): Promise<void> {
    const { kernel, random } = this.world;
    if (random.chance(0.9)) await kernel.sleep(1500);
    if (random.chance(0.25)) {
      await this.#weather();
      if (random.chance(0.5)) await this.#settleConsumers();
      await this.#shareAcks();
    }
    await this.#weather();
    if (random.chance(0.3)) await this.#settleConsumers();
    for (const consumer of this.#workload.consumers) consumer.leave();
    await this.#shareAcks();
    await Promise.all(this.#workload.subscriptions.map((acks) => this.#audit(acks)));
    for (const consumer of this.#workload.consumers) consumer.switchTo(random.pick(this.#globe.living).name);
    await this.#settleConsumers();
  }

  async #weather(): Promise<void> {
    const storm = new GeoStorm(this.#globe, this.#workload);
    await this.#rage(storm);
    await this.#calm(storm);
    await this.#readEverywhere();
  }

  async #rage(storm: GeoStorm): Promise<void> {
    const { kernel, network, random } = this.world;
    for (const consumer of this.#workload.consumers) consumer.setSettled(false);
    network.lateShare = random.pick([0, 0, 0.01, 0.1]);
    network.lateMsMax = random.pick([20, 200, 1000]);
    const faults = choose(GEO_FAULTS, this.faultNames);
    const fatal = faults.filter((fault) => FATAL_FAULTS.includes(fault));
    const mild = faults.filter((fault) => !fatal.includes(fault));
    const mix = Array.from({ length: mild.length && random.between(1, 5) }, (): GeoFault => random.pick(mild));
    const [gapMsMax, switchShare] = [random.pick([300, 1000, 2000]), random.pick([0.05, 0.15, 0.4])];
    const beats = random.between(8, 16);
    const fatalBeat = fatal.length > 0 && (mix.length === 0 || random.chance(0.5)) ? random.between(2, beats) : 0;
    for (let beat = 1; beat <= beats; beat++) {
      await storm.amidSends();
      this.#stirClients(storm, switchShare);
      if (beat === fatalBeat) await random.pick(fatal)(storm);
      else if (mix.length > 0 && random.chance(0.5)) await random.pick(mix)(storm);
      await kernel.sleep(random.between(10, gapMsMax));
    }
  }

  #stirClients(storm: GeoStorm, switchShare: number): void {
    const { random } = this.world;
    const { clients, producers, consumers } = this.#workload;
    for (const client of clients) {
      if (random.chance(switchShare)) client.switchTo(storm.anyRegion().name, random.scaled(1, 200) - 1);
    }
    if (random.chance(0.08)) random.pick(producers).restartIn(storm.anyRegion().name);
    for (const consumer of consumers) if (consumer.acks.type === 'Exclusive' && random.chance(0.04)) consumer.seek();
  }

  async #calm(storm: GeoStorm): Promise<void> {
    const { world } = this;
    const { producers } = this.#workload;
    await world.kernel.sleep(storm.calmAtMs - world.kernel.nowMs + 1);
    world.network.lateShare = 0;
    for (const link of this.#globe.links) link.latencyMs = Math.min(link.latencyMs, 80);
    world.trace('the faults have ended');
    const nodes = this.#globe.living.flatMap((region) => region.nodes);
    await awaitInCalm(world, () => nodes.find(({ service }) => !service)?.host.concat(' is not ready'));
    await awaitInCalm(world, () =>
      producers.find(({ pendingCount }) => pendingCount > 0)?.name.concat(' lacks a receipt'),
    );
  }

  /** In one region after another, so that no reader wakes a topic on another's behalf. */
  async #readEverywhere(): Promise<void> {
    const { sends, topics } = this.#workload;
    const witnesses: Witness[] = [];
    const findMissing = () => {
      for (const { region, topic, entries, isAttached } of witnesses) {
        const missing = sends.owedBy(region, topic).find((send) => !entries.has(send));
        if (missing || !isAttached) return `${region.name} has not delivered ${missing?.label ?? topic.path}`;
      }
      return undefined;
    };
    for (const region of this.#globe.living) {
      witnesses.push(...topics.map((topic) => new Witness(this.#globe, sends, topic, region)));
      await awaitInCalm(this.world, findMissing, 'same messages');
    }
    for (const witness of witnesses) witness.leave();
  }

  async #shareAcks(): Promise<void> {
    const finishes = this.#workload.subscriptions.map((acks) => acks.beginSharing(this.#globe.living));
    await this.world.kernel.sleep(SHARING_MS);
    for (const finish of finishes) finish();
  }

  /** They keep their connections, so that no reconnection hides a stall. */
  async #settleConsumers(): Promise<void> {
    const { consumers } = this.#workload;
    this.world.trace('the consumers acknowledge everything');
    for (const consumer of consumers) consumer.setSettled(true);
    const findDue = () => {
      for (const { name, acks, region } of consumers) {
        const [due] = acks.dueIn(region);
        if (due) return `${name} has not been sent ${due.label} in ${region.name}`;
      }
      return undefined;
    };
    await awaitInCalm(this.world, findDue, 'skips');
  }

  /** A new consumer in each region gets all that is unacknowledged, the same as in the others, and nothing else. */
  async #audit(acks: Acks): Promise<void> {
    if (acks.type === 'reader') return;
    const { world } = this;
    const { sends } = this.#workload;
    const { topic, name } = acks;
    const witnesses = this.#globe.living.map((region) => new Witness(this.#globe, sends, topic, region, name));
    const findSkipped = () => {
      for (const { region, messages, isAttached } of witnesses) {
        const skipped = acks.dueIn(region).find((message) => !messages.has(message));
        if (skipped || !isAttached)
          return `${name} has not been sent ${skipped?.label ?? 'anything'} in ${region.name}`;
      }
      return undefined;
    };
    await awaitInCalm(world, findSkipped, 'skips');
    await world.kernel.sleep(500);
    for (const { region, messages } of witnesses) {
      for (const message of messages) {
        const other = sends.isForAll(message.send) && witnesses.find((witness) => !witness.messages.has(message));
        const sent = `${region.name} sent ${name} ${message.label}`;
        if (acks.heldBy(region).has(message)) world.fail('repeats', `${sent}, whose ack it had`);
        if (other) world.fail('same cursors', `${sent}, and ${other.region.name} did not`);
      }
    }
    for (const witness of witnesses) witness.leave();
  }
}
