import { blockFirstEntry, blockLedgerId } from '../../../lib/ledger/block.js';
import type { World } from '../world/world.js';
import type { LedgerHistory } from './ledger-history.js';

/** Invariant 5: a bookie never tells recovery that an entry is absent if it has acked it, or will, to the writer. */
export function checkAbsence(world: World, history: LedgerHistory): void {
  const acked = new Set<string>();
  const denied = new Set<string>();
  world.facts.on('acked', (block, { bookie, recovery }) => {
    if (recovery) return;
    const key = `${blockLedgerId(block)}:${blockFirstEntry(block)} at ${bookie}`;
    if (denied.has(key)) world.fail('absence', `${key} was said to be absent, and then acked`);
    acked.add(key);
  });
  world.facts.on('deniedToRecovery', (bookie, ledgerId, entry) => {
    // From then on a copy may be dropped, and no recovery can use the answer.
    if ((history.ledgers.get(ledgerId)?.record.state ?? 'closed') === 'closed') return;
    const key = `${ledgerId}:${entry} at ${bookie}`;
    if (acked.has(key)) world.fail('absence', `${key} was acked, and then said to be absent`);
    denied.add(key);
  });
}
