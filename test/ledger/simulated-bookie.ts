import assert from 'node:assert/strict';
import {
  blockFirstEntry,
  blockLastAddConfirmed,
  blockLastEntry,
  blockLedgerId,
  blockMayUseReserve,
  isIntact,
} from '../../lib/ledger/block.js';
import type { Frame } from '../../lib/ledger/network.js';
import type { FenceReply } from '../../proto/generated/geminga/FenceReply.js';
import type { ReadReply } from '../../proto/generated/geminga/ReadReply.js';
import type { ReadRequest } from '../../proto/generated/geminga/ReadRequest.js';
import type { Refusal } from '../../proto/generated/geminga/Refusal.js';

/** What a bookie promises, with every write durable at once. */
export class SimulatedBookie {
  isUp = true;
  isReadOnly = false;
  /** Cuts replies short, as a small byte limit would. */
  blocksPerRead = Infinity;
  /** Stands between the stored blocks and a reader. */
  distort = (reply: ReadReply): Omit<ReadReply, 'unreadableThrough'> => reply;
  readonly refusedLedgers = new Set<number>();
  readonly frames: Frame[] = [];
  readonly #fenced = new Set<number>();
  readonly #blocks = new Map<number, Buffer[]>();

  blockAt(ledgerId: number, entry: number): Buffer | undefined {
    return this.#blocks.get(ledgerId)?.find((one) => blockFirstEntry(one) <= entry && entry <= blockLastEntry(one));
  }

  refusal: Refusal['reason'] = 'conflict';

  add(frame: Frame): Refusal[] {
    if (frame.blocks.length > 0) this.frames.push(frame);
    return frame.blocks.flatMap(({ bytes }, blockIndex): Refusal[] => {
      const ledgerId = blockLedgerId(bytes);
      if (this.refusedLedgers.has(ledgerId)) return [{ blockIndex, reason: this.refusal }];
      if (this.#fenced.has(ledgerId) && !frame.recovery) return [{ blockIndex, reason: 'fenced' }];
      if (this.isReadOnly && !frame.recovery && !blockMayUseReserve(bytes)) return [{ blockIndex, reason: 'full' }];
      assert(isIntact(bytes));
      const held = this.blockAt(ledgerId, blockFirstEntry(bytes)) ?? this.blockAt(ledgerId, blockLastEntry(bytes));
      if (held) assert(held.equals(bytes), 'an entry has one content');
      else this.#blocks.set(ledgerId, [...(this.#blocks.get(ledgerId) ?? []), Buffer.from(bytes)]);
      return [];
    });
  }

  fence(ledgerId: number): FenceReply {
    this.#fenced.add(ledgerId);
    const blocks = this.#blocks.get(ledgerId) ?? [];
    return { lastAddConfirmed: Math.max(-1, ...blocks.map((block) => blockLastAddConfirmed(block))) };
  }

  read({ ledgerId, firstEntry, lastEntry, fence }: ReadRequest): ReadReply {
    if (fence) this.fence(ledgerId);
    const blocks: Buffer[] = [];
    for (let entry = firstEntry; entry <= lastEntry && blocks.length < this.blocksPerRead;) {
      const block = this.blockAt(ledgerId, entry);
      if (!block) break;
      blocks.push(block);
      entry = blockLastEntry(block) + 1;
    }
    const reply = this.distort({
      outcome: blocks.length > 0 ? 'found' : 'absent',
      blocks: Buffer.concat(blocks),
      unreadableThrough: 0,
    });
    return { ...reply, unreadableThrough: 0 };
  }
}
