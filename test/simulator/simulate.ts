import { GeoScenario } from './geo/scenario.js';
import { Scenario } from './scenario.js';
import { takeOverGlobals } from './world/globals.js';
import { World } from './world/world.js';

/** Runs one seed to its end, or to its first failure. Nothing else may run in this process meanwhile. */
export async function simulate(seed: number, isGeo: boolean, print?: (line: string) => void): Promise<World> {
  const world = new World(seed, print);
  const { kernel } = world;
  const giveBackGlobals = takeOverGlobals(world);
  process.on('unhandledRejection', world.failWith).on('uncaughtException', world.failWith);
  kernel.after(kernel.current, 0, () => {
    new (isGeo ? GeoScenario : Scenario)(world).play().then(kernel.stop.bind(kernel), world.failWith);
  });
  await kernel.run();
  process.off('unhandledRejection', world.failWith).off('uncaughtException', world.failWith);
  giveBackGlobals();
  return world;
}
