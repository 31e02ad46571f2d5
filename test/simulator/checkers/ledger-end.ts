import type { World } from '../world/world.js';
import type { KnownLedger, LedgerHistory } from './ledger-history.js';

const STATES = ['open', 'inRecovery', 'closed'];

/** Invariant 3: a closed ledger's end never changes, and covers every entry ever acked or shown to a reader. */
export function checkLedgerEnds(world: World, history: LedgerHistory): void {
  const fail = (id: number, message: string) => {
    world.fail('ledger end', `ledger ${id} ${message}`);
  };
  const checkCoverage = (ledger: KnownLedger | undefined) => {
    if (ledger?.record.state !== 'closed' || ledger.record.lastEntry >= ledger.lastPromised) return;
    fail(ledger.id, `is closed at ${ledger.record.lastEntry}, but entry ${ledger.lastPromised} was acked or read`);
  };
  history.onRecordChange((ledger, previous) => {
    const { id, record } = ledger;
    if (STATES.indexOf(record.state) < STATES.indexOf(previous.state)) {
      fail(id, `went from ${previous.state} back to ${record.state}`);
    }
    if (previous.state === 'closed' && previous.lastEntry !== record.lastEntry) {
      fail(id, `was closed at ${previous.lastEntry}, and then at ${record.lastEntry}`);
    }
    checkCoverage(ledger);
  });
  for (const fact of ['confirmed', 'shown'] as const) {
    world.facts.on(fact, (block: Buffer) => {
      checkCoverage(history.of(block));
    });
  }
  world.facts.on('recovered', (id, lastEntry) => {
    const record = history.ledgers.get(id)?.record;
    if (!record || (record.state === 'closed' && record.lastEntry === lastEntry)) return;
    fail(id, `was said to end at ${lastEntry}, but is ${record.state} at ${record.lastEntry}`);
  });
}
