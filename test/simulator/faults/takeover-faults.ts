import type { BrokerNode } from '../nodes/broker-node.js';
import type { Fault, Storm } from './storm.js';

/** Long enough for a lease to lapse. */
const LAPSE_MS = 3600;

/** As a new owner or a repairer would, but at once: the writers are at work, and know nothing of it. */
function recoverOpenLedgers({ world, history, random }: Storm, rival: BrokerNode): void {
  for (const { id, record } of history.ledgers.values()) {
    if (record.state !== 'open' || random.chance(0.3)) continue;
    world.trace(`FAULT ${rival.host} recovers ledger ${id}`);
    rival.run(async ({ ledgers }) => {
      await ledgers.recover(id);
    });
  }
}

const raceWriters: Fault = async (storm) => {
  const { world, random, cluster, workload } = storm;
  const { lateShare, lateMsMax } = world.network;
  Object.assign(world.network, { lateShare: 0.4, lateMsMax: 150 });
  for (const rival of cluster.brokers) if (random.chance(0.6)) recoverOpenLedgers(storm, rival);
  workload.burst(40);
  await world.kernel.sleep(150);
  Object.assign(world.network, { lateShare, lateMsMax });
};

const fenceAndRestart: Fault = async (storm) => {
  const { world, random, cluster } = storm;
  await world.kernel.sleep(100);
  recoverOpenLedgers(storm, random.pick(cluster.brokers));
  await world.kernel.sleep(random.scaled(5, 5000));
  for (const bookie of cluster.bookies) {
    if (random.chance(0.7)) bookie.losePower(storm.lasting(`${bookie.host} loses power`, 20, 200));
  }
  await world.kernel.sleep(400);
};

/** It goes on serving the clients that stay with it, while another broker takes its shards. */
const strandOwner: Fault = async (storm) => {
  const { world, workload, random, cluster } = storm;
  const { kernel, network } = world;
  const { host } = storm.busyBroker();
  if (random.chance(0.5)) {
    // With no ledger open, there is nothing for the new owner to fence.
    for (const topic of workload.topics) workload.atOwner(topic, ({ topics }) => topics.unload(topic));
    await kernel.sleep(300);
  }
  const durationMs = storm.lasting(`${host} loses etcd`, LAPSE_MS + 1500, 9000);
  network.cut(host, 'etcd', random.chance(0.3) ? durationMs : LAPSE_MS + 500);
  cluster.etcd.watchesLagUntilMs.set(host, kernel.nowMs + durationMs);
  await kernel.sleep(LAPSE_MS);
  for (let rounds = 4; rounds > 0; rounds--) {
    for (const producer of workload.producers) if (random.chance(0.3)) producer.reconnect();
    for (const consumer of workload.consumers) consumer.reconnect();
    await kernel.sleep(250);
    workload.burst(100);
  }
};

/** It wakes up with sends under way, after its clients have gone elsewhere. */
const freezeOwner: Fault = async (storm) => {
  const { world, workload, random } = storm;
  const broker = storm.busyBroker();
  broker.pause(storm.lasting(`${broker.host} is frozen`, LAPSE_MS, 7000));
  workload.burst(10);
  await world.kernel.sleep(LAPSE_MS);
  for (const client of workload.clients) if (random.chance(0.7)) client.reconnect();
};

export const TAKEOVER_FAULTS = [raceWriters, fenceAndRestart, strandOwner, freezeOwner];
