import { setTimeout as sleep } from 'node:timers/promises';
import type { Gate } from '../../support/gate.js';
import type { Dice } from '../dice.js';
import { OUTAGE_MS_MAX, type Faults } from '../faults.js';
import { Inspector } from './inspector.js';
import type { GeoWorkload } from './workload.js';
import type { Place, World } from './world.js';

export interface GeoScene {
  readonly world: World;
  readonly workload: GeoWorkload;
  readonly dice: Dice;
  readonly say: (what: string) => void;
}

/** Two regions are then within the 1 s that brokers allow for by default. */
const SMALL_SKEW_MS_MAX = 450;
const LARGE_SKEW_MS_MAX = 4000;

export function linkFaults({ world, dice, say }: GeoScene): Faults {
  const { wan } = world;
  const someTime = () => sleep(dice.between(500, OUTAGE_MS_MAX));
  const cut = async (what: string, links: Gate[]) => {
    const how = dice.pick(['shut', 'blackHole'] as const);
    say(`${what}: connections ${how === 'shut' ? 'are closed' : 'fall silent'}`);
    await world.whileCut(links, how, someTime);
    say(`no longer: ${what}`);
  };
  const inAny = (fault: (one: string, other: string) => Promise<void>) => () => {
    const one = dice.pick(world.places);
    return fault(one.name, dice.pick(world.others(one)).name);
  };
  return {
    'region cut off': inAny((one) => cut(`${one} is cut off`, wan.links(one))),
    'region unheard': inAny((one) => cut(`${one} reaches no one, but is reached`, world.linksFrom(world.place(one)))),
    'link cut both ways': inAny((one, other) =>
      cut(`${one} and ${other} are parted`, [wan.link(one, other), wan.link(other, one)]),
    ),
    'link cut one way': inAny((one, other) => cut(`${one} does not reach ${other}`, [wan.link(one, other)])),
    'link slowed': inAny(async (one, other) => {
      const link = wan.link(one, other);
      link.roundTripMs = dice.between(100, 1500);
      say(`a round trip from ${one} to ${other} takes ${link.roundTripMs} ms`);
      await someTime();
      link.roundTripMs = 0;
    }),
  };
}

/** A clock stays as it is set, to the end of the run or its next fault. */
export function clockFaults({ world, dice, say }: GeoScene): Faults {
  const set = async (skewMs: number) => {
    const { name } = dice.pick(world.places);
    say(`the clock of ${name} is ${Math.abs(skewMs)} ms ${skewMs < 0 ? 'behind' : 'ahead'}`);
    world.clocks.set(name, skewMs);
    await sleep(dice.between(0, OUTAGE_MS_MAX));
  };
  return {
    'clock a little off': () => set(dice.between(-SMALL_SKEW_MS_MAX, SMALL_SKEW_MS_MAX)),
    'clock far ahead': () => set(dice.between(LARGE_SKEW_MS_MAX / 2, LARGE_SKEW_MS_MAX)),
    'clock far behind': () => set(-dice.between(LARGE_SKEW_MS_MAX / 2, LARGE_SKEW_MS_MAX)),
  };
}

/**
 * Kills every process of a region that has confirmed sends which only one peer has, and later ones which none has.
 * Resolves once its clients have left.
 */
export async function loseRegion({ world, workload, dice, say }: GeoScene, place: Place): Promise<void> {
  const { name, fleet } = place;
  const strand = async () => {
    await workload.awaitReceipts(place);
    await sleep(dice.between(200, 1000));
  };
  const firstCut = dice.pick(world.others(place)).name;
  say(`${name} does not reach ${firstCut}, and then no one`);
  await world.whileCut([world.wan.link(name, firstCut)], 'shut', async () => {
    await strand();
    await world.whileCut(world.linksFrom(place), 'shut', async () => {
      await strand();
      // One bookie is left with sends that had no receipt. They are recovered as twins of their resends.
      for (const bookie of fleet.all('bookie').slice(1)) fleet.cluster.signal(name, bookie.name, 'SIGSTOP');
      await sleep(dice.between(100, 500));
      say(`SIGKILL of all of ${name}`);
      await fleet.killAll();
    });
  });
  await workload.awaitDeparture(place);
}

export function regionFaults(scene: GeoScene): Faults {
  const { world, workload, dice, say } = scene;
  const lose = (bringBack: (place: Place) => Promise<void>) => () =>
    world.claim(dice, async (place) => {
      await loseRegion(scene, place);
      await sleep(dice.between(0, OUTAGE_MS_MAX / 2));
      await bringBack(place);
    });
  return {
    'region killed': lose(async ({ name, fleet }) => {
      await fleet.startAll();
      say(`${name} is back`);
    }),
    'region wiped': lose(async (place) => {
      // An empty region would tell clients that their namespace does not exist.
      await world.whileCut(place.doors, 'shut', async () => {
        await place.rebuild();
        say(`${place.name} is back, empty`);
        await workload.awaitSettings(place);
      });
      // Until then some have only one copy, and the zero-loss policy does not promise to survive a second loss.
      const inspector = new Inspector(place);
      try {
        for (const record of workload.records.filter(({ plan }) => plan.isZeroLoss)) {
          await inspector.awaitMessages(record, record.receipted);
        }
      } finally {
        await inspector.close();
      }
      say(`${place.name} has every send that was confirmed under the zero-loss policy`);
    }),
  };
}
