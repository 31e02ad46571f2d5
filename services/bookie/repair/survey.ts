import type { BookiePool } from '../../../lib/ledger/bookie-pool.js';
import { askHoldings, type Holdings } from '../../../lib/ledger/holdings.js';
import type { EntryRun } from '../../../lib/ledger/runs.js';
import type { Row } from '../../../lib/metadata/table.js';
import { pause } from '../../../lib/runtime/async.js';
import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';

const FRESH_MS = 5000;
/** Long enough for a block that was on its way here to arrive. */
const SETTLING_MS = 500;

/** What other bookies hold of one page of ledgers. Each is asked about all of them at once, and only if need be. */
export class Survey {
  readonly #asked = new Map<string, { readonly atMs: number; readonly holdings: Promise<Holdings | undefined> }>();
  #settling: Promise<void> | undefined;

  constructor(
    private readonly rows: readonly Row<LedgerRecord>[],
    private readonly bookies: BookiePool,
    private readonly signal: AbortSignal,
  ) {}

  /** Undefined if the bookie does not answer. */
  async runsOf(bookie: string, ledgerId: number): Promise<EntryRun[] | undefined> {
    let asked = this.#asked.get(bookie);
    if (!asked || performance.now() - asked.atMs > FRESH_MS) {
      this.#asked.set(bookie, (asked = { atMs: performance.now(), holdings: this.#ask(bookie) }));
    }
    const holdings = await asked.holdings;
    return holdings && (holdings.get(ledgerId)?.runs ?? []);
  }

  /** One short wait for the whole page. */
  settle(): Promise<void> {
    return (this.#settling ??= pause(SETTLING_MS, this.signal));
  }

  async #ask(bookie: string): Promise<Holdings | undefined> {
    const link = this.bookies.source(bookie);
    const ledgerIds = this.rows
      .filter(({ value }) => value.fragments.some(({ ensemble }) => ensemble.includes(bookie)))
      .map(({ name }) => Number(name));
    if (!link?.isWorking || ledgerIds.length === 0) return undefined;
    return askHoldings(link.connection, ledgerIds);
  }
}
