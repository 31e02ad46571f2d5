import assert from 'node:assert/strict';
import path from 'node:path';
import { eventually } from '../../support/eventually.js';
import { Dice } from '../dice.js';
import { bookieFaults, serviceFaults, wrapFaults, type Faults, type Scene } from '../faults.js';
import type { Proceedings } from '../proceedings.js';
import { awaitFullStrength } from '../strength.js';
import { keyOf } from '../violations.js';
import { PATIENCE_MS } from '../workload.js';
import { checkRegions } from './checker.js';
import { clockFaults, linkFaults, loseRegion, regionFaults } from './faults.js';
import { Inspector } from './inspector.js';
import { REGIONS } from './sites.js';
import { READER_COUNT, type TopicRecord } from './topic-record.js';
import { SUBSCRIPTIONS, traitsOf } from './topics.js';
import { GeoWorkload } from './workload.js';
import { World, type Place } from './world.js';

class GeoRun {
  readonly remarks: string[] = [];

  constructor(
    private readonly run: Proceedings,
    private readonly world: World,
    private readonly workload: GeoWorkload,
  ) {}

  /** The faults inside regions go on for as long as the others do. Resolves to the regions that are left. */
  async inflictAll(): Promise<Place[]> {
    const { run, world, workload } = this;
    let isOver = false;
    const between = [regionFaults, linkFaults, clockFaults].map((faultsIn) =>
      run.inflict(faultsIn.name, (dice) => faultsIn({ world, workload, dice, say: run.say })),
    );
    const inside = [serviceFaults, bookieFaults].map((faultsIn) =>
      run.inflict(
        faultsIn.name,
        (dice) => this.#inAnyRegion(faultsIn, dice),
        () => isOver,
      ),
    );
    await Promise.all(between);
    isOver = true;
    const [lost] = await Promise.all([run.isWell ? this.#loseOneForGood() : undefined, ...inside]);
    return world.places.filter((place) => place !== lost);
  }

  async conclude(survivors: Place[]): Promise<void> {
    const { run, workload } = this;
    const inspectors = survivors.map((place) => new Inspector(place));
    for (const place of survivors) await workload.awaitReceipts(place);
    await workload.endSends();
    // Whatever does not end is for the checker to explain.
    await run.attempt(() => this.#eachTopic((record) => this.#settle(record, inspectors)));
    await workload.endConsumers();
    run.say('SIGKILL of every broker and replicator, so that what follows comes from storage');
    await Promise.all(
      survivors.map(async ({ fleet }) => {
        fleet.checkNoneHasEnded();
        const victims = [...fleet.all('broker'), ...fleet.all('replicator')];
        await fleet.killAll(victims);
        await fleet.startAll(victims);
      }),
    );
    run.say('reading and draining every topic in each region that is left');
    await this.#eachTopic((record) => this.#examine(record, inspectors));
    await Promise.all(inspectors.map((inspector) => inspector.close()));
    run.say('verifying every copy');
    for (const { fleet } of survivors) {
      await run.attempt(() => awaitFullStrength(fleet.region, () => true, 2 * PATIENCE_MS));
      fleet.checkNoneHasEnded();
    }
    await workload.close();
    for (const { topic, plan, history } of workload.records) {
      const violations = checkRegions(history, {
        survivors: survivors.map(({ site }) => site),
        isZeroLoss: plan.isZeroLoss,
        subscriptions: SUBSCRIPTIONS,
        readerCount: READER_COUNT,
        traitsOf: (message) => traitsOf(plan, message),
      });
      run.noteViolations(violations.map((violation) => ({ ...violation, topic })));
    }
  }

  #loseOneForGood(): Promise<Place> {
    const { run, world, workload } = this;
    const dice = new Dice(`${run.options.seed}/the last loss`);
    return world.claim(dice, async (place) => {
      await loseRegion({ world, workload, dice, say: run.say }, place);
      run.say(`${place.name} never returns`);
      return place;
    });
  }

  #inAnyRegion(faultsIn: (scene: Scene) => Faults, dice: Dice): Faults {
    const { run, world, workload } = this;
    let place = world.place(REGIONS[0]);
    const scene: Scene = {
      get fleet() {
        return place.fleet;
      },
      topics: workload.records.map(({ topic }) => topic),
      dice,
      say: (what) => {
        run.say(`in ${place.name}: ${what}`);
      },
    };
    return wrapFaults(faultsIn(scene), (fault) =>
      world.claim(dice, (claimed) => {
        place = claimed;
        return fault();
      }),
    );
  }

  async #eachTopic(work: (record: TopicRecord) => Promise<void>): Promise<void> {
    await Promise.all(this.workload.records.map(work));
  }

  /** The consumers and readers that came through the faults must get all that goes to every region. */
  async #settle(record: TopicRecord, inspectors: Inspector[]): Promise<void> {
    await awaitCaughtUp(record, inspectors);
    const held = await Promise.all(inspectors.map((inspector) => inspector.read(record)));
    const everywhere = meantForAll(record, held.flat().map(keyOf));
    await record.awaitAll('delivered', everywhere);
    await record.awaitAll('followed', everywhere);
  }

  async #examine(record: TopicRecord, inspectors: Inspector[]): Promise<void> {
    // Cursors travel ahead of entries, so a region that has another's marker has its acks.
    const markerOf = ({ place }: Inspector) => `the end in ${place.name}`;
    await Promise.all(inspectors.map((inspector) => inspector.mark(record, markerOf(inspector))));
    await Promise.all(inspectors.map((inspector) => inspector.awaitMarkers(record, inspectors.map(markerOf))));
    await awaitCaughtUp(record, inspectors);
    record.record({ kind: 'synced' });
    const held = new Set<number>();
    for (const inspector of inspectors) {
      const events = await inspector.read(record);
      for (const event of events) {
        record.record(event);
        held.add(keyOf(event));
      }
      await this.run.attempt(() => inspector.drain(record, new Set(events.map(keyOf))));
    }
    await this.run.attempt(() => record.awaitAll('followed', meantForAll(record, [...held])));
    const { topic, receipted } = record;
    assert(receipted.length > 0, `no send to ${topic} had a receipt`);
    const goneCount = receipted.filter((key) => !held.has(key)).length;
    this.remarks.push(`${topic}: of ${receipted.length} sends with a receipt, ${goneCount} went with a lost region.`);
  }
}

function meantForAll({ plan }: TopicRecord, keys: number[]): Set<number> {
  return new Set(keys.filter((key) => !traitsOf(plan, key).regions));
}

async function awaitCaughtUp({ topic }: TopicRecord, inspectors: Inspector[]): Promise<void> {
  const places = inspectors.map(({ place }) => place);
  await eventually(async () => {
    for (const from of places) {
      const { replication } = await from.admin.stats(topic);
      for (const { name } of places.filter((place) => place !== from)) {
        const feed = replication[name];
        const isCaughtUp = feed?.connected && feed.entryBacklog === 0;
        assert(isCaughtUp, `${topic} in ${from.name} does not catch ${name} up: ${JSON.stringify(feed)}`);
      }
    }
  }, PATIENCE_MS);
}

/** The load and five series of faults side by side, then the loss of a region for good, and the verdict. */
export async function runInThreeRegions(run: Proceedings): Promise<void> {
  const { dir, sendsPerSecond } = run.options;
  const world = await World.up(dir);
  const workload = new GeoWorkload(world, path.join(dir, 'history'), run.fail);
  const geoRun = new GeoRun(run, world, workload);
  await run.attempt(async () => {
    await workload.start(sendsPerSecond);
    run.say('the load has begun');
    const survivors = await geoRun.inflictAll();
    if (run.isWell) await geoRun.conclude(survivors);
  });
  await workload.close();
  await world.down();
  const moves = workload.travellers.reduce((sum, traveller) => sum + traveller.moves, 0);
  run.summarize(workload.tally, workload.deliveries, `Clients changed region ${moves} times.`, ...geoRun.remarks);
}
