import assert from 'node:assert/strict';
import { sealBlock } from '../../lib/ledger/block.js';
import type { WriterListener } from '../../lib/ledger/ledgers.js';
import type { NewEntry } from '../../lib/log/entry.js';
import { entryOf } from '../../lib/log/memory-block.js';
import { isPast, LOG_START, type Target } from '../../lib/log/position.js';
import type { TopicBlock } from '../../lib/log/topic-block.js';
import type { CursorRecord } from '../../proto/generated/geminga/CursorRecord.js';
import type { TopicChange } from '../../proto/generated/geminga/TopicChange.js';
import { records } from '../../proto/records.js';
import { TopicCursors } from '../../services/broker/cursors/topic-cursors.js';
import { TopicState } from '../../services/broker/cursors/topic-state.js';
import { BlockCache, TopicCache } from '../../services/broker/log/block-cache.js';
import { LogReader } from '../../services/broker/log/log-reader.js';
import type { SegmentList } from '../../services/broker/log/segment-list.js';
import type { StoredBlocks } from '../../services/broker/log/stored-blocks.js';
import { TopicLog } from '../../services/broker/log/topic-log.js';
import { Twins } from '../../services/broker/twins/twins.js';

export interface Held {
  readonly origin: number;
  readonly sequence: number;
  readonly entry: NewEntry;
  readonly isShown: boolean;
}

/** One region's copy of a topic: the real log, cursors and twins, over storage that answers when it is told to. */
export class TwinsRig {
  blocks: TopicBlock[] = [];
  /** Every cursor record that it has sent to its peers. */
  readonly shared: CursorRecord[] = [];
  readCount = 0;
  failsReads = false;
  log!: TopicLog;
  cursors!: TopicCursors;
  #twins!: Twins;
  #saved: TopicChange[] = [];
  #writes: (() => void)[] = [];
  #reads: (() => void)[] = [];
  #isLoading = false;

  constructor(readonly origin: number) {
    this.#open();
  }

  get isBusy() {
    return this.#writes.length + this.#reads.length > 0;
  }

  get held(): Held[] {
    return this.blocks.flatMap((block) =>
      Array.from({ length: block.endOffset - block.firstOffset }, (_, index) => {
        const offset = block.firstOffset + index;
        const place = { origin: block.origin, sequence: block.sequenceAt(offset) };
        return { ...place, entry: entryOf(block, offset), isShown: block.isShownAt(offset) };
      }),
    );
  }

  confirmWrite() {
    this.#writes.shift()?.();
  }

  answerRead() {
    this.#reads.shift()?.();
  }

  async settle() {
    const state = { isSettled: false };
    void this.log.settle().then(() => (state.isSettled = true));
    while (!state.isSettled || this.isBusy) {
      await new Promise(setImmediate);
      while (this.#writes.length > 0) this.confirmWrite();
      this.answerRead();
    }
  }

  /** Writes the cursor log. */
  save(withCheckpoint = false) {
    const rest = { producers: [], forgottenThroughTime: 0, peers: [], topic: '' };
    if (withCheckpoint)
      this.cursors.checkpoint({ ...rest, offset: this.log.end.offset, twins: this.#twins.checkpoint() });
    const { serialize, deserialize } = records.TopicChange;
    for (const change of this.cursors.takeChanges()) this.#saved.push(deserialize(serialize(change)));
  }

  /** As a snapshot does. */
  foldCursorLog() {
    this.save();
    this.#saved = [...this.cursors.state.toChanges()];
  }

  /** Whatever was not confirmed or saved is lost. */
  async takeOver() {
    this.log.abandon(new Error('the owner has died'));
    this.#open();
    const fromOffset = this.cursors.state.checkpoint?.offset ?? 0;
    for (const block of this.blocks) if (block.endOffset > fromOffset) this.#twins.onRecovered(block);
    this.#isLoading = true;
    await this.#twins.load();
    this.#isLoading = false;
  }

  #open() {
    const state = new TopicState(this.origin);
    for (const change of this.#saved) state.apply(change);
    [this.#writes, this.#reads] = [[], []];
    const failed = assert.ifError;
    const confirmed = (block: TopicBlock) => this.blocks.push(block);
    const log = new TopicLog(
      this.#segments(),
      this.blocks.at(-1)?.end ?? LOG_START,
      { ledgerBytesMax: Infinity },
      { confirmed, failed },
    );
    const stored = { read: (target: Target) => this.#read(target) } as unknown as StoredBlocks;
    const reader = new LogReader(log, stored, new TopicCache(new BlockCache(0)), () => 0);
    const save = () => {
      this.save();
      return Promise.resolve();
    };
    const cursorLog = { noteChange: () => undefined, save, release: () => undefined };
    const cursors = new TopicCursors(state, cursorLog, String(this.origin), (record) => this.shared.push(record));
    const quiet = { logger: { warn: () => undefined }, subscriptions: { resume: () => undefined } };
    const checkOpen = () => {
      assert.equal(this.log, log);
    };
    this.#twins = new Twins({ log, reader, cursors, checkOpen, ...quiet }, state.checkpoint);
    [this.log, this.cursors] = [log, cursors];
  }

  async #read(target: Target) {
    if (!this.#isLoading) await new Promise<void>((resolve) => this.#reads.push(resolve));
    this.readCount++;
    if (this.failsReads) throw new Error('the bucket is down');
    return [this.blocks.find((block) => isPast(block.end, target)) ?? assert.fail()];
  }

  #segments() {
    const writes = this.#writes;
    const create = (listener: WriterListener) => {
      let firstEntry = 0;
      const append = (block: Buffer, entryCount: number) => {
        sealBlock(block, { ledgerId: 1, firstEntry, entryCount, lastAddConfirmed: -1, ledgerBytes: 0 });
        firstEntry += entryCount;
        writes.push(() => {
          listener.confirmed(block);
        });
      };
      return Promise.resolve({ ledgerId: 1, sizeBytes: 0, append, abandon: () => undefined });
    };
    return { gaps: [], create, start: () => Buffer.alloc(128), noteWritten: () => undefined } as unknown as SegmentList;
  }
}
