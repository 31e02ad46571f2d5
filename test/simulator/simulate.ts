import { GeoScenario } from './geo/scenario.js';
import { Scenario } from './scenario.js';
import { takeOverGlobals } from './world/globals.js';
import { World } from './world/world.js';

export interface Terms {
  readonly isGeo: boolean;
  /** The only kinds of fault that storms draw from. */
  readonly faults: readonly string[] | undefined;
  readonly print: ((line: string) => void) | undefined;
}

/** Runs one seed to its end, or to its first failure. Nothing else may run in this process meanwhile. */
export async function simulate(seed: number, { isGeo, faults, print }: Terms): Promise<World> {
  const world = new World(seed, print);
  const { kernel } = world;
  const giveBackGlobals = takeOverGlobals(world);
  process.on('unhandledRejection', world.failWith).on('uncaughtException', world.failWith);
  kernel.after(kernel.current, 0, () => {
    new (isGeo ? GeoScenario : Scenario)(world, faults).play().then(kernel.stop.bind(kernel), world.failWith);
  });
  await kernel.run();
  process.off('unhandledRejection', world.failWith).off('uncaughtException', world.failWith);
  giveBackGlobals();
  return world;
}
