import type { Row } from '../../../lib/metadata/table.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import type { RepairParts } from './parts.js';
import type { Ending } from './plan.js';

export const WRITER_GRACE_MS = 15_000;
/** A broker moves its idle ledgers one after another, and somewhat faster than this. */
const GRACE_PER_LEDGER_MS = 5;

interface Wait {
  readonly ending: Ending;
  readonly dueAtMs: number;
}

/** Closes the open ledgers that need repair, once their writers have had the time to move on by themselves. */
export class Closer {
  #waits = new Map<number, Wait>();
  /** Those that the pass under way has met. */
  #nextWaits = new Map<number, Wait>();
  readonly #recovering = new Set<number>();

  constructor(private readonly parts: RepairParts) {}

  /** For every ledger of a pass. Gives the ending back if its grace is over. */
  due(ledgerId: number, ending: Ending | undefined): Ending | undefined {
    if (!ending) {
      this.parts.troubles.clear('recovery', ledgerId);
      return undefined;
    }
    const known = this.#waits.get(ledgerId);
    const wait =
      known?.ending.state === ending.state
        ? known
        : { ending, dueAtMs: performance.now() + WRITER_GRACE_MS + GRACE_PER_LEDGER_MS * this.#nextWaits.size };
    this.#nextWaits.set(ledgerId, wait);
    return performance.now() >= wait.dueAtMs ? ending : undefined;
  }

  endPass(): void {
    this.#waits = this.#nextWaits;
    this.#nextWaits = new Map();
  }

  /** A recovery can take long to fail, so this does not wait for it. */
  async end(row: Row<LedgerRecord>, { kind }: Ending): Promise<void> {
    const { region, ledgers, troubles } = this.parts;
    const ledgerId = Number(row.name);
    if (kind === 'stuck') {
      await troubles.raise(
        'recovery',
        row,
        'it was not closed, and too few of its bookies are left to tell where it ends',
      );
    } else if (!this.#recovering.has(ledgerId)) {
      this.#recovering.add(ledgerId);
      void ledgers
        .recover(ledgerId)
        .catch(async (error: unknown) => {
          const marked = await region.ledgers.get(row.name);
          if (marked?.value.state === 'inRecovery') await troubles.raise('recovery', marked, messageOf(error));
        })
        .catch(() => undefined)
        .finally(() => this.#recovering.delete(ledgerId));
    }
  }
}
