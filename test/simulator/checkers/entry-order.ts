import { blockFirstEntry, blockLastEntry, blockLedgerId } from '../../../lib/ledger/block.js';
import type { World } from '../world/world.js';
import { describeBlock } from './facts.js';
import type { LedgerHistory } from './ledger-history.js';

/** Invariant 1: acks reach the caller in entry order, without gaps. One entry id has one content. */
export function checkEntryOrder(world: World, history: LedgerHistory): void {
  const nextEntries = new Map<number, number>();
  const checkContent = (block: Buffer) => {
    const ledger = history.of(block);
    if (!ledger || ledger.blocks.get(blockFirstEntry(block))?.equals(block)) return;
    world.fail('entry order', `${describeBlock(block)} is not the block that was first sent`);
  };
  world.facts.on('sent', checkContent).on('shown', checkContent).on('confirmed', checkContent);
  world.facts.on('confirmed', (block) => {
    const due = nextEntries.get(blockLedgerId(block)) ?? 0;
    if (blockFirstEntry(block) !== due) world.fail('entry order', `${describeBlock(block)} was confirmed, not ${due}`);
    nextEntries.set(blockLedgerId(block), blockLastEntry(block) + 1);
  });
}
