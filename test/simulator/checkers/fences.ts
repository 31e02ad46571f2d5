import { blockLedgerId } from '../../../lib/ledger/block.js';
import type { World } from '../world/world.js';
import { describeBlock } from './facts.js';

/** Invariant 4: a bookie that has reported a fence never admits another ordinary add, even once the ledger is gone. */
export function checkFences(world: World): void {
  const fencedAtSteps = new Map<string, number>();
  world.facts.on('fenced', (bookie, ledgerId) => {
    const key = `${bookie}/${ledgerId}`;
    if (!fencedAtSteps.has(key)) fencedAtSteps.set(key, world.kernel.steps);
  });
  world.facts.on('acked', (block, { bookie, recovery, step }) => {
    if (recovery || step <= (fencedAtSteps.get(`${bookie}/${blockLedgerId(block)}`) ?? Infinity)) return;
    world.fail('fences', `${bookie} took ${describeBlock(block)} after it had reported a fence`);
  });
}
