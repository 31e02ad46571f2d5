import type { TopicCheckpoint } from '../../../proto/generated/geminga/TopicCheckpoint.js';
import type { TwinCheckpoint } from '../../../proto/generated/geminga/TwinCheckpoint.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import type { TopicCursors } from '../cursors/topic-cursors.js';
import type { Append, LogGate, TopicLog } from '../log/topic-log.js';
import type { TopicPart } from '../topic/topic-part.js';
import { LogSpans, unreadBefore } from './log-spans.js';
import { LostPairs } from './lost-pairs.js';
import type { EntryName } from './sought.js';
import { TwinGate, type GateHost } from './twin-gate.js';

export interface TwinsHost extends GateHost {
  readonly log: GateHost['log'] & Pick<TopicLog, 'gate' | 'cut' | 'end'>;
  readonly cursors: Pick<TopicCursors, 'pairs' | 'pair' | 'checkPairs' | 'onUnpaired'>;
  readonly subscriptions: { resume(): void };
  checkOpen(): void;
}

/**
 * A producer that fails over resends what its old region may hold too. Entries of different origins with the same bytes
 * are twins: the log hides the later one, and the cursors treat the two as one. It does nothing while there is one origin.
 */
export class Twins implements TopicPart, LogGate {
  #onlyOrigin: number | undefined;
  #gate: TwinGate | undefined;
  #lost: LostPairs | undefined;

  constructor(
    private readonly host: TwinsHost,
    checkpoint: Pick<TopicCheckpoint, 'twins'> | null,
  ) {
    host.log.gate = this;
    host.cursors.onUnpaired = (offset) => {
      this.#lostPairs().add(offset);
      void this.#findLost();
    };
    const spans = LogSpans.fromRecord(checkpoint?.twins);
    if (spans) this.#openGate(spans);
  }

  get isBusy(): boolean {
    return this.#gate?.isHolding ?? false;
  }

  /** For each block after the checkpoint, before `load`. */
  onRecovered(block: TopicBlock): void {
    if (!this.#gate && this.host.log.end.vector.size === 1) return;
    this.#gate?.spans.noteBlock(block);
    for (let offset = block.firstOffset; offset < block.endOffset; offset++) {
      if (block.isHiddenAt(offset) && !this.host.cursors.pairs?.shownFor(block.origin, block.sequenceAt(offset)))
        this.#lostPairs().add(offset);
    }
  }

  async load(): Promise<void> {
    await this.host.cursors.checkPairs(this.host.log.end.vector);
    await this.#findLost();
  }

  sweep(): void {
    if (this.#lost) void this.#findLost();
  }

  checkpoint(): TwinCheckpoint | null {
    return this.#gate?.spans.toRecord() ?? null;
  }

  takes(origin: number, entry: Append): boolean {
    if (origin === this.#onlyOrigin) return false;
    if (this.#gate) return this.#gate.takes(origin, entry);
    const end = this.host.log.cut();
    if (end.vector.size > Number(end.vector.has(origin)))
      return this.#openGate(new LogSpans(unreadBefore(end))).takes(origin, entry);
    this.#onlyOrigin = origin;
    return false;
  }

  heldCount(origin: number): number {
    return this.#gate?.heldCount(origin) ?? 0;
  }

  whenEntered(origin?: number): Promise<unknown> | undefined {
    return this.#gate?.whenEntered(origin);
  }

  drop(reason: Error): void {
    this.#gate?.drop(reason);
  }

  #openGate(spans: LogSpans): TwinGate {
    this.#onlyOrigin = undefined;
    return (this.#gate = new TwinGate(this.host, spans, this.#pair.bind(this)));
  }

  #pair(hidden: EntryName, shown: EntryName | undefined): void {
    this.host.cursors.pair({
      hiddenOrigin: hidden.origin,
      hiddenSequence: hidden.sequence,
      shownOrigin: shown?.origin ?? 0,
      shownSequence: shown?.sequence ?? 0,
      count: 1,
    });
  }

  #lostPairs(): LostPairs {
    return (this.#lost ??= new LostPairs(this.host.reader, (hidden, shown) => {
      this.host.checkOpen();
      this.#pair(hidden, shown);
    }));
  }

  async #findLost(): Promise<void> {
    const lost = this.#lost;
    if (!lost?.isWaiting) return;
    try {
      await lost.find();
      this.host.subscriptions.resume();
    } catch (error) {
      this.host.logger.warn(`cannot find the twins of hidden entries: ${messageOf(error)}`);
    }
  }
}
