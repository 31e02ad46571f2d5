import { awaitInCalm } from './calm.js';
import { checkAbsence } from './checkers/absence.js';
import { checkCopies } from './checkers/copies.js';
import { Cursors } from './checkers/cursors.js';
import { Dispatch } from './checkers/dispatch.js';
import { checkEntryOrder } from './checkers/entry-order.js';
import { checkFences } from './checkers/fences.js';
import { findWeakness } from './checkers/full-strength.js';
import { checkLedgerEnds } from './checkers/ledger-end.js';
import { LedgerHistory } from './checkers/ledger-history.js';
import { checkLives } from './checkers/lives.js';
import { countMetadataChanges } from './checkers/metadata-counts.js';
import { TopicLogs } from './checkers/topic-logs.js';
import { ReaderClient } from './clients/consumer.js';
import { Cluster } from './cluster.js';
import { DAMAGE_FAULTS } from './faults/damage-faults.js';
import { DISK_FAULTS } from './faults/disk-faults.js';
import { NETWORK_FAULTS } from './faults/network-faults.js';
import { PROCESS_FAULTS } from './faults/process-faults.js';
import { choose } from './faults/spell.js';
import { Storm, type Fault } from './faults/storm.js';
import { TAKEOVER_FAULTS } from './faults/takeover-faults.js';
import { Workload } from './workload.js';
import type { World } from './world/world.js';

const FAULTS = [...PROCESS_FAULTS, ...NETWORK_FAULTS, ...DISK_FAULTS, ...DAMAGE_FAULTS, ...TAKEOVER_FAULTS];

/** One seed's story: storms of faults under load, each followed by calm, and then a reading of all that was sent. */
export class Scenario {
  readonly #cluster: Cluster;
  readonly #workload: Workload;
  readonly #history: LedgerHistory;
  readonly #logs: TopicLogs;
  readonly #cursors: Cursors;
  readonly #dispatch: Dispatch;

  constructor(
    private readonly world: World,
    private readonly faultNames?: readonly string[],
  ) {
    this.#cluster = new Cluster(world);
    this.#workload = new Workload(this.#cluster);
    const history = (this.#history = new LedgerHistory(world));
    countMetadataChanges(world, history);
    checkEntryOrder(world, history);
    checkLedgerEnds(world, history);
    checkCopies(world, history, this.#cluster.soundDiskOf);
    checkFences(world);
    checkLives(this.#cluster);
    checkAbsence(world, history);
    this.#logs = new TopicLogs(world);
    this.#cursors = new Cursors(world);
    this.#dispatch = new Dispatch(world, this.#logs);
  }

  async play(): Promise<void> {
    const { kernel, random } = this.world;
    if (random.chance(0.9)) await kernel.sleep(300);
    for (let storms = random.chance(0.2) ? 2 : 1; storms > 0; storms--) {
      const storm = new Storm(this.#cluster, this.#workload, this.#history);
      await this.#rage(storm);
      await this.#calm(storm);
    }
    await this.#readEverything();
  }

  async #rage(storm: Storm): Promise<void> {
    const { kernel, network, random } = this.world;
    for (const member of this.#workload.members) member.setSettled(false);
    network.lateShare = random.pick([0, 0.01, 0.05, 0.25]);
    network.lateMsMax = random.pick([20, 200, 2000]);
    // A few kinds, often repeated, reach states that an even mix of all never would.
    const mix = Array.from({ length: random.between(2, 8) }, (): Fault => random.pick(choose(FAULTS, this.faultNames)));
    const gapMsMax = random.pick([400, 1500, 3000]);
    for (let beats = random.between(8, 18); beats > 0; beats--) {
      await storm.amidSends();
      if (random.chance(0.6)) await random.pick(mix)(storm);
      if (random.chance(0.3)) this.#workload.churn();
      await kernel.sleep(random.between(10, gapMsMax));
    }
  }

  async #calm(storm: Storm): Promise<void> {
    const { kernel, network } = this.world;
    const cluster = this.#cluster;
    const { producers } = this.#workload;
    for (const { disk } of cluster.bookies) Object.assign(disk, { trap: undefined, syncsToFailure: Infinity });
    await kernel.sleep(storm.calmAtMs - kernel.nowMs);
    network.lateShare = 0;
    if (storm.isVictimSpent) storm.victim.kill(10);
    if (cluster.bookies.length === cluster.writeQuorum) cluster.stopDraining();
    this.world.trace('the faults have ended');
    for (const producer of producers) producer.publish(0);
    await kernel.sleep(1);
    await awaitInCalm(this.world, () => cluster.nodes.find(({ service }) => !service)?.host.concat(' is not ready'));
    await awaitInCalm(this.world, () =>
      producers.find(({ pendingCount }) => pendingCount > 0)?.name.concat(' lacks a receipt'),
    );
    await this.#settleTeam();
    await awaitInCalm(this.world, () => findWeakness(cluster, this.#history));
    this.world.trace('every ledger is at full strength');
    for (const { disk } of cluster.bookies) cluster.damagedDisks.delete(disk);
    cluster.stopDraining();
  }

  async #settleTeam(): Promise<void> {
    const { team, members } = this.#workload;
    for (const member of members) member.setSettled(true);
    await awaitInCalm(this.world, () => {
      const owed = this.#dispatch.firstOwed(team);
      return owed === undefined ? undefined : `${team.name} is still owed offset ${owed}`;
    });
  }

  /** From the bookies, since no broker keeps its memory. */
  async #readEverything(): Promise<void> {
    const { world } = this;
    const { brokers } = this.#cluster;
    const { topics, consumers } = this.#workload;
    world.trace('the brokers are killed, and everything is read');
    for (const broker of brokers) broker.kill(10);
    await world.kernel.sleep(50);
    const readers = topics.map((topic, index) => new ReaderClient(world, brokers, topic, `reader-${index + 1}`));
    await awaitInCalm(this.world, () => {
      for (const { name, topic, isAttached } of [...consumers, ...readers]) {
        const due = this.#cursors.firstDue(name);
        if (!isAttached || due < this.#logs.endOf(topic.full)) return `${name} has not been sent offset ${due}`;
      }
      return undefined;
    });
  }
}
