import assert from 'node:assert/strict';
import { Histogram } from '../../lib/metrics/histogram.js';
import { copyInto } from '../../lib/runtime/copy.js';
import type { TurnScheduler, TurnTask } from '../../lib/runtime/turn.js';
import type { JournalDevice } from './disk.js';
import type { JournalFiles } from './journal-files.js';
import { BATCH_HEADER_BYTES, FILE_HEADER_BYTES, sideOf, type BatchPlace } from './journal-format.js';

export type DurableListener = (error?: Error) => void;

interface Batch extends BatchPlace {
  end: number;
  readonly listeners: DurableListener[];
}

/**
 * Group commit. One batch is written at a time, and whatever arrives meanwhile forms the next. Records are gathered in
 * an image of the generation's file, which the write cache reads too, so a frame is copied only once.
 */
export class Journal implements TurnTask {
  /** Not yet durable, oldest first. */
  readonly #batches: Batch[] = [];
  /** The last of them, while it may still grow. */
  #gathering: Batch | undefined;
  #isBusy = false;
  #failure: Error | undefined;
  #end = FILE_HEADER_BYTES;
  #previousEnd = 0;
  #sequence = 0;
  /** Since the start. */
  appendCount = 0;
  committedBytes = 0;
  readonly commitTimes = new Histogram();
  #commitStartMs = 0;

  constructor(
    private readonly device: JournalDevice,
    private readonly files: JournalFiles,
    public generation: number,
    private readonly atTurnEnd: TurnScheduler,
    private readonly onFailure: (error: Error) => void,
  ) {}

  get image(): Buffer {
    return this.device.buffers[sideOf(this.generation)];
  }

  /** Where in the image the next record will lie. */
  get nextOffset(): number {
    return this.#gathering ? this.#end : this.#end + BATCH_HEADER_BYTES;
  }

  get roomBytes(): number {
    return this.image.length - this.nextOffset;
  }

  /** The same object for as long as one commit is outstanding. */
  get awaited(): object | undefined {
    return this.#batches[0];
  }

  get failure(): Error | undefined {
    return this.#failure;
  }

  /** Returns the records' offset in the image. */
  append(records: Buffer): number {
    assert(records.length <= this.roomBytes);
    this.appendCount += 1;
    const offset = this.nextOffset;
    copyInto(this.image, offset, records);
    const batch = (this.#gathering ??= this.#beginBatch());
    batch.end = this.#end = offset + records.length;
    return offset;
  }

  /** Calls back once everything appended so far is durable. Listeners are called in the order in which they came. */
  whenDurable(listener: DurableListener): void {
    const last = this.#batches.at(-1);
    if (last && !this.#failure) last.listeners.push(listener);
    else listener(this.#failure);
  }

  durable(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.whenDurable((error) => {
        if (error) reject(error);
        else resolve();
      });
    });
  }

  /** The caller has prepared the other file, and no longer needs its image. */
  beginGeneration(): void {
    this.generation += 1;
    this.#gathering = undefined;
    this.#previousEnd = this.#end;
    this.#end = FILE_HEADER_BYTES;
    this.#sequence = 0;
  }

  /** From now on nothing is reported durable. */
  fail(error: Error): void {
    if (this.#failure) return;
    this.#failure = error;
    this.onFailure(error);
    for (const batch of this.#batches.splice(0)) for (const listener of batch.listeners) listener(error);
  }

  endTurn(): void {
    const batch = this.#batches[0];
    this.#isBusy = batch !== undefined;
    if (!batch || this.#failure) return;
    if (batch === this.#gathering) this.#gathering = undefined;
    const side = sideOf(batch.generation);
    if (batch.sequence === 0) this.device.buffers[side].set(this.files.format.fileHeader(batch.generation));
    this.files.format.sealBatch(this.device.buffers[side], batch);
    this.files.format.sealMark(this.device.mark, batch);
    this.#commitStartMs = performance.now();
    this.device.commit(side, batch.start, batch.end, this.files.growFor(side, batch.end), this.#committed);
  }

  readonly #committed = (error?: Error): void => {
    if (error) this.fail(new Error(`cannot write the journal: ${error.message}`, { cause: error }));
    if (this.#failure) return;
    const batch = this.#batches.shift();
    assert(batch);
    this.commitTimes.observe(performance.now() - this.#commitStartMs);
    this.committedBytes += batch.end - batch.start;
    this.endTurn();
    for (const listener of batch.listeners) listener();
  };

  #beginBatch(): Batch {
    const batch: Batch = {
      generation: this.generation,
      sequence: this.#sequence++,
      start: this.#end,
      end: this.#end,
      previousEnd: this.#previousEnd,
      listeners: [],
    };
    this.#batches.push(batch);
    if (!this.#isBusy) this.atTurnEnd(this);
    this.#isBusy = true;
    return batch;
  }
}
