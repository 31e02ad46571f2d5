import { Spell } from '../faults/spell.js';
import type { Globe } from './globe.js';
import type { Link } from './link.js';
import type { GeoRegion } from './region.js';
import type { GeoWorkload } from './workload.js';

export type GeoFault = (storm: GeoStorm) => void | Promise<void>;

export class GeoStorm extends Spell<GeoWorkload> {
  constructor(
    readonly globe: Globe,
    workload: GeoWorkload,
  ) {
    super(globe.world, workload);
  }

  anyRegion(): GeoRegion {
    return this.random.pick(this.globe.living);
  }

  /** One that a producer is sending to, if there is one. */
  busyRegion(): GeoRegion {
    const { region } = this.random.pick(this.workload.producers);
    return region.isDestroyed ? this.anyRegion() : region;
  }
}

function hold({ world, random }: GeoStorm, link: Link, what: 'updates' | 'replies', untilMs: number): void {
  link[`${what}HeldUntilMs`] = Math.max(link[`${what}HeldUntilMs`], untilMs);
  // Then what was held up is lost.
  if (random.chance(0.6)) world.kernel.at(world.kernel.current, untilMs - 1, link.reset.bind(link));
}

/** The calls of one region to another are refused, or go unanswered. */
function cut(storm: GeoStorm, link: Link, untilMs: number): void {
  if (storm.random.chance(0.5)) link.refuse(untilMs);
  else hold(storm, link, 'updates', untilMs);
}

const cutOneWay: GeoFault = (storm) => {
  const link = storm.random.pick(storm.globe.links);
  cut(storm, link, storm.until(`${link.name} is cut`, 300));
};

const cutBothWays: GeoFault = (storm) => {
  const link = storm.random.pick(storm.globe.links);
  const untilMs = storm.until(`${link.from} and ${link.to} are cut apart`, 300);
  for (const way of [link, storm.globe.link(link.to, link.from)]) cut(storm, way, untilMs);
};

const isolateRegion: GeoFault = (storm) => {
  const { name } = storm.busyRegion();
  const untilMs = storm.until(`${name} is cut off from the other regions`, 300);
  for (const link of storm.globe.links) if (link.from === name || link.to === name) cut(storm, link, untilMs);
};

const loseReplies: GeoFault = (storm) => {
  const link = storm.random.pick(storm.globe.links);
  hold(storm, link, 'replies', storm.until(`${link.name} carries no replies`, 300));
};

const slowLink: GeoFault = ({ world, random, globe }) => {
  const link = random.pick(globe.links);
  link.latencyMs = random.scaled(50, 1500);
  world.trace(`FAULT ${link.name} takes ${link.latencyMs} ms`);
};

const resetConnections: GeoFault = ({ world, random }) => {
  world.trace('FAULT some connections are reset');
  for (const connection of world.network.connections) {
    if (connection.client.isOpen && random.chance(0.3)) connection.reset(random.pick(['client', 'server']));
  }
};

const killBroker: GeoFault = (storm) => {
  const broker = storm.random.pick(storm.anyRegion().brokers);
  if (storm.random.chance(0.7)) broker.kill(storm.lasting(`${broker.host} is killed`, 20, 6000));
  else broker.losePower(storm.lasting(`${broker.host} loses power`, 20, 6000));
};

/** It may go on as an owner, while another broker takes its shards. */
const strandBroker: GeoFault = (storm) => {
  const { brokers, etcd } = storm.anyRegion();
  const broker = storm.random.pick(brokers);
  if (storm.random.chance(0.5)) {
    broker.pause(storm.lasting(`${broker.host} is frozen`, 1500, 7000));
    return;
  }
  const durationMs = storm.lasting(`${broker.host} loses etcd`, 4000, 8000);
  storm.world.network.cut(broker.host, etcd.process.host, durationMs);
  etcd.watchesLagUntilMs.set(broker.host, storm.world.kernel.nowMs + durationMs);
};

const stopNode: GeoFault = (storm) => {
  const node = storm.random.pick(storm.anyRegion().nodes);
  if (storm.random.chance(0.5)) node.restart(storm.lasting(`${node.host} is stopped`, 20, 3000));
  else node.losePower(storm.lasting(`${node.host} loses power`, 20, 3000));
};

const unloadTopic: GeoFault = (storm) => {
  const [region, topic] = [storm.anyRegion(), storm.random.pick(storm.workload.topics)];
  storm.world.trace(`FAULT ${topic.path} is unloaded in ${region.name}`);
  for (const broker of region.brokers) broker.run(({ topics }) => topics.unload(topic));
};

/** Leaves a region with entries that one peer, or both, has not had, and sends under way. Its clients then go elsewhere. */
async function strandTail(storm: GeoStorm, region: GeoRegion, fall: () => void): Promise<void> {
  const { world, random, globe, workload } = storm;
  const durationMs = random.scaled(20, 600);
  for (const link of globe.links) {
    if (link.from === region.name && random.chance(0.65)) cut(storm, link, world.kernel.nowMs + durationMs + 20);
  }
  workload.burst(durationMs);
  await world.kernel.sleep(durationMs);
  await storm.amidSends();
  fall();
  const others = globe.living.filter((other) => other !== region);
  for (const client of workload.clients) {
    if (client.region !== region || others.length === 0) continue;
    client.switchTo(random.pick(others).name, storm.lasting(`${client.name} stays with ${region.name}`, 1, 4000));
  }
}

const regionDown: GeoFault = async (storm) => {
  const region = storm.busyRegion();
  await strandTail(storm, region, () => {
    region.losePower(storm.lasting(`${region.name} is down`, 500));
    storm.world.count('region down');
  });
};

async function destroy(storm: GeoStorm, planReturn: (name: string) => number): Promise<void> {
  const region = storm.busyRegion();
  await strandTail(storm, region, () => {
    region.destroy(planReturn(region.name));
    for (const acks of storm.workload.subscriptions) acks.onDestroyed(region);
  });
}

const rebuildRegion: GeoFault = (storm) =>
  destroy(storm, (name) => {
    const { world, globe } = storm;
    const downMs = storm.lasting(`${name} is lost, and will be rebuilt empty`, 1000, 8000);
    world.count('region rebuilt');
    world.kernel.after(world.kernel.current, downMs, globe.build.bind(globe, name));
    return downMs;
  });

/** Unless only two are left. */
const loseRegion: GeoFault = (storm) => {
  if (storm.globe.living.length < 3) return rebuildRegion(storm);
  return destroy(storm, (name) => {
    storm.world.trace(`FAULT ${name} is lost for good`);
    storm.world.count('region lost');
    return Infinity;
  });
};

/** A storm has one of these at most. */
export const FATAL_FAULTS = [rebuildRegion, loseRegion];

export const GEO_FAULTS = [
  cutOneWay,
  cutBothWays,
  isolateRegion,
  loseReplies,
  slowLink,
  resetConnections,
  killBroker,
  strandBroker,
  stopNode,
  unloadTopic,
  regionDown,
  ...FATAL_FAULTS,
];
