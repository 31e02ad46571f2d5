import {
  blockFirstEntry,
  blockLastEntry,
  blockLedgerId,
  blockMayUseReserve,
  blockSize,
  isFramed,
  isIntact,
} from '../../lib/ledger/block.js';
import type { Refusal } from '../../proto/generated/geminga/Refusal.js';
import { ENTRY_MAX } from './index-format.js';
import type { Ledger } from './ledger.js';
import type { Storage } from './storage.js';

/** Asks the metadata which of the ledgers are open. One that it cannot tell about is left out. */
export type OpenCheck = (ledgerIds: number[]) => Promise<Map<number, boolean>>;

/** The offset at which a frame stops being whole blocks, if it does. */
export function unframedOffset(blocks: Buffer): number | undefined {
  for (let at = 0; at < blocks.length; at += blockSize(blocks, at)) if (!isFramed(blocks, at)) return at;
  return undefined;
}

function isSound(bytes: Buffer, at: number): boolean {
  return (
    isIntact(bytes, at) && blockLastEntry(bytes, at) <= ENTRY_MAX && blockLedgerId(bytes, at) <= Number.MAX_SAFE_INTEGER
  );
}

/** Takes one frame of whole blocks into storage, or refuses them, one by one and in order. */
export class Admission {
  readonly refusals: Refusal[] = [];
  #at = 0;
  #blockIndex = 0;
  /** The doubted ledgers that the metadata has been asked about. */
  #asked: Set<Ledger> | undefined;

  constructor(
    private readonly storage: Storage,
    private readonly checkOpen: OpenCheck,
    private readonly bytes: Buffer,
    private readonly isRecovery: boolean,
  ) {}

  /** If it returns a promise, call again once that resolves. What it admits is durable only when the journal says so. */
  advance(): Promise<void> | undefined {
    for (;;) {
      this.#admitRun();
      if (this.#at === this.bytes.length) return undefined;
      const obstacle = this.#admitOne();
      if (obstacle) return obstacle;
    }
  }

  /** The usual case: blocks that each come after all that their ledger holds go to the journal in one copy. */
  #admitRun(): void {
    const { storage, bytes, isRecovery } = this;
    const { journal, ledgers } = storage;
    const { isReadOnly } = storage.space;
    const start = this.#at;
    const shift = journal.nextOffset - start;
    const limit = start + journal.roomBytes;
    let at = start;
    while (at < bytes.length) {
      const end = at + blockSize(bytes, at);
      if (end > limit || !isSound(bytes, at) || (isReadOnly && !this.#mayUseReserve(bytes, at))) break;
      const ledger = ledgers.ensure(blockLedgerId(bytes, at));
      if (!isRecovery && (ledger.isFenced || ledger.isDoubted)) break;
      if (blockFirstEntry(bytes, at) <= ledger.lastEntry) break;
      storage.hold(ledger, bytes, at, at + shift);
      this.#blockIndex++;
      at = end;
    }
    if (at > start) journal.append(bytes.subarray(start, at));
    this.#at = at;
  }

  #admitOne(): Promise<void> | undefined {
    const { storage } = this;
    const block = this.bytes.subarray(this.#at, this.#at + blockSize(this.bytes, this.#at));
    const ledger = isSound(block, 0) ? storage.ledgers.ensure(blockLedgerId(block)) : undefined;
    if (!ledger) {
      this.#pass('damaged');
    } else if (!this.isRecovery && ledger.isFenced) {
      this.#pass('fenced');
    } else if (!this.isRecovery && ledger.isDoubted) {
      if (!this.#asked?.has(ledger)) return this.#settleDoubts();
      // Not "fenced", which would end a writer that may be in the right. It can go on with another bookie.
      this.#pass('conflict');
    } else if (ledger.holdsAny(blockFirstEntry(block), blockLastEntry(block))) {
      const cached = storage.findCached(ledger, blockFirstEntry(block));
      if (!cached) return this.#compareStored(block);
      this.#pass(cached.equals(block) ? undefined : 'conflict');
    } else if (storage.space.isReadOnly && !this.#mayUseReserve(block, 0)) {
      this.#pass('full');
    } else {
      if (block.length > storage.journal.roomBytes) return storage.makeRoom();
      storage.hold(ledger, block, 0, storage.journal.append(block));
      this.#pass();
    }
    return undefined;
  }

  #mayUseReserve(bytes: Buffer, at: number): boolean {
    return (this.isRecovery || blockMayUseReserve(bytes, at)) && !this.storage.space.isExhausted;
  }

  #pass(reason?: Refusal['reason']): void {
    if (reason) this.refusals.push({ blockIndex: this.#blockIndex, reason });
    this.#at += blockSize(this.bytes, this.#at);
    this.#blockIndex++;
  }

  async #compareStored(block: Buffer): Promise<void> {
    const entry = blockFirstEntry(block);
    const stored = await this.storage.read(blockLedgerId(block), { firstEntry: entry, lastEntry: entry, bytesMax: 0 });
    this.#pass(stored.blocks?.equals(block) ? undefined : 'conflict');
  }

  /** Asks about all of the frame's doubted ledgers at once: a failed bookie's ledgers arrive together. */
  async #settleDoubts(): Promise<void> {
    const { storage, bytes } = this;
    const doubted = new Set<Ledger>();
    for (let at = this.#at; at < bytes.length; at += blockSize(bytes, at)) {
      const ledger = isSound(bytes, at) ? storage.ledgers.ensure(blockLedgerId(bytes, at)) : undefined;
      if (ledger?.isDoubted && !ledger.isFenced) doubted.add(ledger);
    }
    this.#asked = doubted;
    const answers = await this.checkOpen(Array.from(doubted, ({ id }) => id));
    // The answer goes to the object that was asked about. If that was collected meanwhile, its successor is doubted anew.
    for (const ledger of doubted) if (answers.get(ledger.id)) ledger.isDoubted = false;
    await Promise.all([...answers].filter(([, isOpen]) => !isOpen).map(([ledgerId]) => storage.fence(ledgerId)));
  }
}
