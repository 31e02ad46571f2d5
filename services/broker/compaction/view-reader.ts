import assert from 'node:assert';
import { LedgerError } from '../../../lib/ledger/ledgers.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import type { CompactedView } from '../dispatch/sources.js';
import { ViewWalk, type LastId, type View } from './view.js';

export interface ViewHolder {
  readonly view: View | undefined;
  /** Settles when the step under way has put its view in place. The old one is deleted just before that. */
  readonly renewal: Promise<unknown> | undefined;
}

/**
 * A topic's newest view, as one consumer sees it. One that starts afresh is shown no tombstones, since it holds nothing
 * that they delete. Any other is, and so is that one once its first view has been replaced.
 */
export class ViewReader implements CompactedView {
  #walk: ViewWalk | undefined;

  constructor(
    private readonly holder: ViewHolder,
    isFresh: boolean,
  ) {
    if (isFresh && holder.view) this.#walk = new ViewWalk(holder.view, false);
  }

  get endOffset(): number {
    return this.holder.view?.endOffset ?? 0;
  }

  cached(offset: number): TopicBlock | number | undefined {
    return this.#current().cached(offset);
  }

  fetch(offset: number): Promise<TopicBlock | number> {
    return this.#read((walk) => walk.fetch(offset));
  }

  /** Of the last message before `endOffset` that this consumer is shown. Undefined if there is none. */
  lastId(): Promise<LastId | undefined> {
    return this.#read(({ view, showsHidden }) => view.lastId(showsHidden));
  }

  #current(): ViewWalk {
    const { view } = this.holder;
    assert(view);
    return this.#walk?.view === view ? this.#walk : (this.#walk = new ViewWalk(view, true));
  }

  async #read<Result>(read: (walk: ViewWalk) => Promise<Result>): Promise<Result> {
    for (;;) {
      const walk = this.#current();
      try {
        return await read(walk);
      } catch (error) {
        if (error instanceof LedgerError && error.code === 'deleted') await Promise.allSettled([this.holder.renewal]);
        if (walk.view === this.holder.view) throw error;
      }
    }
  }
}
