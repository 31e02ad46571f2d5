import type { World } from './world/world.js';

/** How long anything may take once the faults have ended. */
const PATIENCE_MS = 180_000;

/** Waits until nothing is wanting. The check fails if that takes too long. */
export async function awaitInCalm(
  world: World,
  whatIsWanting: () => string | undefined | Promise<string | undefined>,
  check = 'liveness',
): Promise<void> {
  const { kernel } = world;
  const deadlineMs = kernel.nowMs + PATIENCE_MS;
  for (let wanting = await whatIsWanting(); wanting; wanting = await whatIsWanting()) {
    if (kernel.nowMs > deadlineMs) world.fail(check, `${PATIENCE_MS / 1000} s into the calm, ${wanting}`);
    await kernel.sleep(500);
  }
}
