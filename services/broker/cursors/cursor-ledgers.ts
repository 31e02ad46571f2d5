import type { CursorLedgerHeader } from '../../../proto/generated/geminga/CursorLedgerHeader.js';
import type { CursorLogRecord } from '../../../proto/generated/geminga/CursorLogRecord.js';
import type { NewLedger } from '../../../lib/ledger/ledgers.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import { outwaitOutage, type Transaction } from '../../../lib/metadata/store.js';
import type { Row } from '../../../lib/metadata/table.js';
import { commitAsOwner, guarded, type Tenure } from '../ownership/tenure.js';

const NO_LEDGERS: CursorLogRecord = { snapshotLedgerId: 0, deltaLedgerIds: [], unfinishedLedgerId: 0 };

export interface NewCursorLedger extends Omit<NewLedger, 'listener'> {
  /** For its first entry. */
  readonly header: CursorLedgerHeader;
}

export function ledgersOf(record: CursorLogRecord): number[] {
  return [record.snapshotLedgerId, record.unfinishedLedgerId, ...record.deltaLedgerIds].filter((id) => id !== 0);
}

/** The record that lists the ledgers of a shard's cursor log. A ledger is deleted by the write that unlists it. */
export class CursorLedgers {
  constructor(private readonly tenure: Tenure) {}

  async read(): Promise<CursorLogRecord> {
    return (await this.#row())?.value ?? NO_LEDGERS;
  }

  newDelta(): Promise<NewCursorLedger> {
    return this.#newLedger('delta', (record, ledgerId) => ({
      ...record,
      deltaLedgerIds: [...record.deltaLedgerIds, ledgerId],
    }));
  }

  newSnapshot(): Promise<NewCursorLedger> {
    return this.#newLedger('snapshot', (record, ledgerId) => ({ ...record, unfinishedLedgerId: ledgerId }));
  }

  /** The snapshot stands for everything before the delta ledger. */
  async install(snapshotLedgerId: number, deltaLedgerId: number): Promise<void> {
    const row = await outwaitOutage(this.tenure.signal, () => this.#row());
    const next = { snapshotLedgerId, deltaLedgerIds: [deltaLedgerId], unfinishedLedgerId: 0 };
    await commitAsOwner(this.tenure, this.#change(row, next));
  }

  #row(): Promise<Row<CursorLogRecord> | undefined> {
    return this.tenure.region.cursorLogs.get(String(this.tenure.shard));
  }

  async #newLedger(
    kind: CursorLedgerHeader['kind'],
    add: (record: CursorLogRecord, ledgerId: number) => CursorLogRecord,
  ): Promise<NewCursorLedger> {
    const { region, shard, signal } = this.tenure;
    const row = await outwaitOutage(signal, () => this.#row());
    signal.throwIfAborted();
    const referrer = region.cursorLogs.key(String(shard));
    const record = row?.value ?? NO_LEDGERS;
    return {
      header: { shard, kind, snapshotLedgerId: record.snapshotLedgerId, deltaLedgerIds: record.deltaLedgerIds },
      after: Math.max(0, ...ledgersOf(record)),
      // Acks are what frees space.
      placement: { mayUseReserve: true },
      signal,
      reference: (ledgerId) => guarded(this.tenure, { referrer, ...this.#change(row, add(record, ledgerId)) }),
    };
  }

  #change(row: Row<CursorLogRecord> | undefined, next: CursorLogRecord): Transaction {
    const { cursorLogs, ledgers } = this.tenure.region;
    const name = String(this.tenure.shard);
    const unlisted = ledgersOf(row?.value ?? NO_LEDGERS).filter((id) => !ledgersOf(next).includes(id));
    return {
      guards: [cursorLogs.guard(name, row)],
      puts: [cursorLogs.put(name, next)],
      deletes: unlisted.map((id) => ledgers.key(stampName(id))),
    };
  }
}
