import assert from 'node:assert/strict';
import { blockAround, sealBlock } from '../../lib/ledger/block.js';
import { LedgerError } from '../../lib/ledger/ledgers.js';
import { entryOf } from '../../lib/log/memory-block.js';
import { LOG_START } from '../../lib/log/position.js';
import { encodeTopicBlock, TopicBlock } from '../../lib/log/topic-block.js';
import { decodePayload } from '../../lib/wire/payload.js';
import { Fold, type Folded, type FoldPlan } from '../../services/broker/compaction/fold.js';
import { ViewReader } from '../../services/broker/compaction/view-reader.js';
import { newPageCache, View, ViewWalk } from '../../services/broker/compaction/view.js';

export interface Delivery {
  readonly stamp: number;
  readonly offset: number;
  readonly origin: number;
  readonly sequence: number;
  readonly payload: Buffer;
}

function sealed(bytes: Buffer, ledgerId: number, firstEntry: number, entryCount: number): Buffer {
  sealBlock(bytes, { ledgerId, firstEntry, entryCount, lastAddConfirmed: -1, ledgerBytes: 0 });
  return bytes;
}

/** A log and its view, with the real fold, pages and readers. Replaced views can no longer be read. */
export class MemoryTopic {
  view: View | undefined;
  readonly renewal = undefined;
  readonly blocks: TopicBlock[] = [];
  steps = 0;
  #folded: (Folded & { versions: number }) | undefined;
  readonly #cache = newPageCache(1 << 20);

  get endOffset() {
    return this.blocks.at(-1)?.endOffset ?? 0;
  }

  append(payloads: readonly Buffer[], origin = 1, originTime = 1) {
    const entries = payloads.map((payload) => {
      return { payload, batchSize: decodePayload(payload).metadata.batchSize, originTime, publishTime: 1 };
    });
    const bytes = encodeTopicBlock(this.blocks.at(-1)?.end ?? LOG_START, origin, entries);
    this.blocks.push(new TopicBlock(sealed(bytes, 100 + this.blocks.length, 1, entries.length)));
  }

  blockAt(offset: number) {
    return this.blocks.find(({ endOffset }) => endOffset > offset) ?? assert.fail();
  }

  async compact({ versions = 1, tableBytesMax = Infinity, ...rest }: Partial<FoldPlan> = {}) {
    do await this.#step({ versions, tableBytesMax, ...rest });
    while ((this.#folded?.settledOffset ?? 0) < this.endOffset);
  }

  /** Goes on from where it last stopped, as dispatch does. */
  reader(isFresh = true, offset = 0) {
    const view = new ViewReader(this, isFresh);
    const read = async (countMax = Infinity) => {
      const deliveries: Delivery[] = [];
      while (offset < this.endOffset && deliveries.length < countMax) {
        const found =
          offset < view.endOffset ? (view.cached(offset) ?? (await view.fetch(offset))) : this.blockAt(offset);
        if (typeof found === 'number') {
          assert(found > offset);
          offset = found;
          continue;
        }
        const { stamp, origin } = found;
        const { payload } = entryOf(found, offset);
        deliveries.push({ stamp, offset, origin, sequence: found.sequenceAt(offset++), payload });
      }
      return deliveries;
    };
    return { view, read };
  }

  async #step(plan: Partial<FoldPlan> & Pick<FoldPlan, 'versions' | 'tableBytesMax'>) {
    const walk = this.view && new ViewWalk(this.view, true);
    const viewEndOffset = this.view?.endOffset ?? 0;
    const ledgerId = ++this.steps;
    const pages: Buffer[] = [];
    const folded = await new Fold({
      find: async (offset) =>
        walk && offset < viewEndOffset ? (walk.cached(offset) ?? walk.fetch(offset)) : this.blockAt(offset),
      viewEndOffset,
      clocks: this.#folded?.clocks ?? new Map(),
      firstOffset: this.#folded && this.#folded.versions <= plan.versions ? this.#folded.settledOffset : 0,
      targetOffset: this.endOffset,
      mayForget: () => false,
      checkOpen: () => undefined,
      ...plan,
    }).run((page) => Promise.resolve(pages.push(sealed(blockAround(page), ledgerId, pages.length + 1, 1))));
    const readBlock = async (entry: number) => {
      await Promise.resolve();
      if (this.view?.annex.ledgerId !== ledgerId) throw new LedgerError('deleted', 'replaced');
      return pages[entry - 1] ?? assert.fail();
    };
    this.#folded = { ...folded, versions: plan.versions };
    this.view = new View({ ledgerId, lastEntry: pages.length }, folded.endOffset, readBlock, this.#cache);
  }
}
