import type { Fault } from './storm.js';

const isolate: Fault = (storm) => {
  const { host } = storm.random.pick(storm.cluster.nodes);
  storm.world.network.isolate(host, storm.lasting(`${host} is cut off`, 100, 16_000));
};

/** Each client, and etcd, falls on one side or the other. */
const split: Fault = (storm) => {
  const { cluster, workload, random, world } = storm;
  const processes = [cluster.etcd, ...cluster.nodes, ...workload.clients];
  const hosts = processes.map(({ process }) => process.host);
  const side = hosts.filter(() => random.chance(0.35));
  const durationMs = storm.lasting(`${side.join(', ')} are split from the rest`, 500);
  for (const inside of side) {
    for (const outside of hosts.filter((host) => !side.includes(host))) {
      world.network.cut(inside, outside, durationMs);
      world.network.cut(outside, inside, durationMs);
    }
  }
};

const cutOneWay: Fault = (storm) => {
  const ends = [storm.busyBroker().host, storm.anyBookie().host] as const;
  const [from, to] = storm.random.chance(0.5) ? ends : [ends[1], ends[0]];
  storm.world.network.cut(from, to, storm.lasting(`${from} cannot reach ${to}`, 100));
};

const resetConnections: Fault = ({ world, random }) => {
  world.trace('FAULT some connections are reset');
  for (const connection of world.network.connections) {
    if (connection.client.isOpen && random.chance(0.3)) connection.reset(random.pick(['client', 'server']));
  }
};

const stopEtcd: Fault = (storm) => {
  storm.cluster.etcd.downUntilMs = storm.until('etcd is down', 200);
};

const loseEtcdReplies: Fault = (storm) => {
  storm.cluster.etcd.flakyUntilMs = storm.until('etcd loses replies', 1000);
};

const delayWatches: Fault = (storm) => {
  const { host } = storm.random.pick(storm.cluster.nodes);
  storm.cluster.etcd.watchesLagUntilMs.set(host, storm.until(`the watches of ${host} lag`, 500));
};

export const NETWORK_FAULTS = [isolate, split, cutOneWay, resetConnections, stopEtcd, loseEtcdReplies, delayWatches];
