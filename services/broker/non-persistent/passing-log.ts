import assert from 'node:assert';
import type { Gap } from '../../../lib/log/gaps.js';
import { memoryBlock } from '../../../lib/log/memory-block.js';
import { LOG_START, type Position } from '../../../lib/log/position.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import type { Vector } from '../../../lib/log/vector.js';
import { atTurnEnd, type TurnTask } from '../../../lib/runtime/turn.js';
import type { ReadableLog } from '../dispatch/sources.js';
import type { Run } from '../log/run-index.js';
import type { Append } from '../log/topic-log.js';

/** A log that holds a turn's entries only while they are being dispatched. All before them is one gap. */
export class PassingLog implements ReadableLog, TurnTask {
  #end: Position = LOG_START;
  #gathered: Append[] = [];
  #passing: TopicBlock | undefined;

  constructor(
    private readonly stamp: number,
    private readonly dispatch: (messages: number) => void,
  ) {}

  get endOffset(): number {
    return this.#end.offset;
  }

  get vector(): Vector {
    return this.#end.vector;
  }

  get gaps(): Gap[] {
    return [{ start: LOG_START, end: this.#end, lastLedgerId: this.stamp }];
  }

  /** The caller bounds what is gathered. */
  append(_origin: number, entry: Append): void {
    if (this.#gathered.push(entry) === 1) atTurnEnd(this);
  }

  endTurn(): void {
    const entries = this.#gathered;
    if (entries.length === 0) return;
    this.#gathered = [];
    const start = this.#end;
    this.#passing = memoryBlock({ stamp: this.stamp, origin: this.stamp }, start, entries);
    this.#end = this.#passing.end;
    entries.forEach((entry, index) => entry.stored?.(this.stamp, start.offset + index));
    this.dispatch(this.#end.messages - start.messages);
    this.#passing = undefined;
  }

  settle(): Promise<void> {
    this.endTurn();
    return Promise.resolve();
  }

  heldFrom(offset: number): number {
    return Math.max(offset, this.#passing?.firstOffset ?? this.endOffset);
  }

  cached(): TopicBlock | undefined {
    return this.#passing;
  }

  /** Whatever is asked for, reading goes on with the next entry to come. */
  find(): Promise<number> {
    return Promise.resolve(this.endOffset);
  }

  vectorAt(): Promise<Vector> {
    return Promise.resolve(this.vector);
  }

  runAt(): Run {
    return {
      origin: this.stamp,
      firstOffset: 0,
      firstSequence: 1,
      endOffset: Infinity,
      vectorBefore: LOG_START.vector,
    };
  }

  learnRunAt(): Promise<Run> {
    return Promise.resolve(this.runAt());
  }

  fetch(): never {
    assert.fail('whatever is held is cached');
  }

  readAhead(): void {
    // Nothing is stored.
  }

  learn(): void {
    // There is one origin.
  }
}
