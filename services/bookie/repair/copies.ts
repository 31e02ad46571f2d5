import { BlockRead } from '../../../lib/ledger/block-read.js';
import { blockLastEntry } from '../../../lib/ledger/block.js';
import { LedgerError } from '../../../lib/ledger/ledgers.js';
import { folderOf } from '../../../lib/metadata/roster.js';
import type { Row } from '../../../lib/metadata/table.js';
import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import { Admission } from '../admission.js';
import type { EntryRun } from '../../../lib/ledger/runs.js';
import type { RepairParts } from './parts.js';

const FETCH_BYTES = 1 << 20;

/** One or more verified blocks from the start of the run on, from another bookie. Rejects with a LedgerError. */
export async function fetchBlocks(parts: RepairParts, row: Row<LedgerRecord>, run: EntryRun): Promise<Buffer[]> {
  const { bookieId, ledgers, throttle } = parts;
  const fragments = row.value.fragments.map(({ firstEntry, ensemble }) => ({
    firstEntry,
    ensemble: ensemble.filter((member) => folderOf(member) !== folderOf(bookieId)),
  }));
  const range = { firstEntry: run.first, lastEntry: run.last, bytesMax: FETCH_BYTES };
  const outcome = await new Promise<Buffer[] | LedgerError>((resolve) => {
    new BlockRead(ledgers.environment, Number(row.name), { ...row.value, fragments }, range, resolve).start();
  });
  if (outcome instanceof LedgerError) throw outcome;
  await throttle.pay(outcome.reduce((sum, block) => sum + block.length, 0));
  return outcome;
}

/** Resolves once this bookie holds the run durably. */
export async function copyRun(parts: RepairParts, row: Row<LedgerRecord>, { first, last }: EntryRun): Promise<void> {
  const { storage, collector } = parts;
  for (let next = first; next <= last;) {
    const blocks = await fetchBlocks(parts, row, { first: next, last });
    // The reserve is for what cannot wait, and another bookie can take this.
    if (storage.space.isReadOnly) throw new Error('the disk is nearly full');
    const admission = new Admission(storage, collector.checkOpen, Buffer.concat(blocks), true);
    for (let obstacle; (obstacle = admission.advance());) await obstacle;
    const [refusal] = admission.refusals;
    if (refusal) throw new Error(`a copied block was refused: ${refusal.reason}`);
    for (const block of blocks) next = blockLastEntry(block) + 1;
  }
  await storage.journal.durable();
}
