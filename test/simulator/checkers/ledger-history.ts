import { blockFirstEntry, blockLastEntry, blockLedgerId } from '../../../lib/ledger/block.js';
import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import { records } from '../../../proto/records.js';
import type { World } from '../world/world.js';

export const REGION = 'sim';
const LEDGERS_PREFIX = `geminga/${REGION}/ledgers/`;

export interface KnownLedger {
  readonly id: number;
  record: LedgerRecord;
  /** Every block that has been sent, by its first entry. */
  readonly blocks: Map<number, Buffer>;
  /** The highest entry that a writer or a reader has been given. */
  lastPromised: number;
}

/** The truth about each ledger that has not been deleted, for the checkers to share. */
export class LedgerHistory {
  readonly ledgers = new Map<number, KnownLedger>();
  readonly #listeners: ((ledger: KnownLedger, previous: LedgerRecord) => void)[] = [];

  constructor(world: World) {
    const { facts } = world;
    const deleted = new Set<number>();
    facts.on('stored', (key, value) => {
      if (!key.startsWith(LEDGERS_PREFIX)) return;
      const id = Number(key.slice(LEDGERS_PREFIX.length));
      if (deleted.has(id)) world.fail('ledger end', `ledger ${id} is back after its deletion`);
      else if (value) this.#store(id, records.LedgerRecord.deserialize(value));
      else if (this.ledgers.delete(id)) deleted.add(id);
    });
    facts.on('sent', (block) => {
      const blocks = this.of(block)?.blocks;
      if (blocks && !blocks.has(blockFirstEntry(block))) blocks.set(blockFirstEntry(block), Buffer.from(block));
    });
    const promise = (block: Buffer) => {
      const ledger = this.of(block);
      if (ledger) ledger.lastPromised = Math.max(ledger.lastPromised, blockLastEntry(block));
    };
    facts.on('confirmed', promise).on('shown', promise);
  }

  of(block: Buffer): KnownLedger | undefined {
    return this.ledgers.get(blockLedgerId(block));
  }

  /** Not for a ledger's creation or deletion. */
  onRecordChange(listener: (ledger: KnownLedger, previous: LedgerRecord) => void): void {
    this.#listeners.push(listener);
  }

  #store(id: number, record: LedgerRecord): void {
    const ledger = this.ledgers.get(id);
    if (!ledger) {
      this.ledgers.set(id, { id, record, blocks: new Map(), lastPromised: -1 });
      return;
    }
    const previous = ledger.record;
    ledger.record = record;
    for (const listener of this.#listeners) listener(ledger, previous);
  }
}

/** The blocks that must never be lost, in order. */
export function owedBlocks({ record, blocks, lastPromised }: KnownLedger): Buffer[] {
  const lastOwed = record.state === 'closed' ? record.lastEntry : lastPromised;
  return [...blocks.values()]
    .filter((block) => blockFirstEntry(block) <= lastOwed)
    .sort((one, other) => blockFirstEntry(one) - blockFirstEntry(other));
}

export function ensembleOf({ fragments }: LedgerRecord, block: Buffer): readonly string[] {
  return fragments.findLast(({ firstEntry }) => firstEntry <= blockFirstEntry(block))?.ensemble ?? [];
}
