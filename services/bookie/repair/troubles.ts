import { folderOf } from '../../../lib/metadata/roster.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import type { Row } from '../../../lib/metadata/table.js';
import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import type { BookieParts } from './parts.js';
import type { Presence } from './presence.js';

/** Each finds a ledger troubled, and whole again, by itself. */
type Finder = 'copy' | 'recovery' | 'scrubber';

/** Tells the operator of the ledgers that this bookie cannot make whole. */
export class Troubles {
  readonly #found: Record<Finder, Set<number>> = { copy: new Set(), recovery: new Set(), scrubber: new Set() };

  constructor(
    private readonly parts: BookieParts,
    private readonly presence: Presence,
  ) {}

  /** Says nothing while a bookie of the ledger may be just restarting, or if the record has changed meanwhile. */
  async raise(finder: Finder, row: Row<LedgerRecord>, cause: string): Promise<void> {
    const { region, bookieId, logger, signal } = this.parts;
    signal.throwIfAborted();
    const members = row.value.fragments.flatMap(({ ensemble }) => ensemble);
    if (members.some((member) => this.presence.healthOf(member) === 'away')) return;
    if ((await region.ledgers.get(row.name))?.revision !== row.revision) return;
    const ledgerId = Number(row.name);
    if (!this.#has(ledgerId)) {
      logger.error(
        { ledgerId, referrer: row.value.referrer },
        `too many copies of a ledger are hit to repair it: ${cause}; bring a missing bookie or file back, ` +
          `or give up what is gone with "geminga bookie accept-loss ${ledgerId}"`,
      );
    }
    this.#found[finder].add(ledgerId);
    await region.store.transact({
      guards: [row, region.troubles.guard(row.name, undefined)],
      puts: [region.troubles.put(row.name, { cause, folder: folderOf(bookieId) })],
    });
  }

  /** True if that was news. */
  clear(finder: Finder, ledgerId: number): boolean {
    return this.#found[finder].delete(ledgerId);
  }

  /** Takes away the records that no longer hold, and those of lost bookies. Whoever still agrees writes them anew. */
  async tidy(): Promise<void> {
    const { region, storage, bookieId } = this.parts;
    // The damaged copy has been replaced on another bookie, and dropped here.
    for (const ledgerId of this.#found.scrubber)
      if (!storage.ledgers.byId.has(ledgerId)) this.clear('scrubber', ledgerId);
    for (const found of Object.values(this.#found)) {
      for (const ledgerId of found) if (!(await region.ledgers.get(stampName(ledgerId)))) found.delete(ledgerId);
    }
    for await (const row of region.troubles.scan()) {
      const { folder } = row.value;
      const isStale =
        folder === folderOf(bookieId)
          ? !this.#has(Number(row.name))
          : this.presence.healthOf(this.presence.roster.get(folder)?.id ?? folder) === 'lost';
      if (isStale) await region.store.transact({ guards: [row], deletes: [row.key] });
    }
  }

  #has(ledgerId: number): boolean {
    return Object.values(this.#found).some((found) => found.has(ledgerId));
  }
}
