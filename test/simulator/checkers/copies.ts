import type { Disk } from '../world/disk.js';
import type { World } from '../world/world.js';
import { describeBlock } from './facts.js';
import { ensembleOf, owedBlocks, type KnownLedger, type LedgerHistory } from './ledger-history.js';

/** Undefined if the bookie's disk has been wiped, or damaged since the last time that all was whole. */
export type SoundDiskOf = (bookie: string) => Disk | undefined;

/**
 * Invariant 2: an acked entry, and any entry up to a closed ledger's end, is on an ack quorum of its fragment, less
 * disks lost. It looks for the block's bytes on the medium, and takes no bookie's word for it.
 */
export function checkCopies(world: World, history: LedgerHistory, soundDiskOf: SoundDiskOf): void {
  const checkBlock = ({ record }: KnownLedger, block: Buffer) => {
    const ensemble = ensembleOf(record, block);
    let copies = 0;
    for (const bookie of ensemble) {
      if ((soundDiskOf(bookie)?.holds(block) ?? true) && ++copies === record.ackQuorum) return;
    }
    world.fail('copies', `${describeBlock(block)} is durable on only ${copies} of ${ensemble.join(', ')}`);
  };
  const checkLedger = (ledger: KnownLedger) => {
    for (const block of owedBlocks(ledger)) checkBlock(ledger, block);
  };
  history.onRecordChange(checkLedger);
  world.facts.on('powerLost', () => {
    for (const ledger of history.ledgers.values()) checkLedger(ledger);
  });
  world.facts.on('confirmed', (block) => {
    const ledger = history.of(block);
    if (ledger) checkBlock(ledger, block);
  });
}
