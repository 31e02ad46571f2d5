import assert from 'node:assert/strict';
import type { TopicCheckpoint } from '../../proto/generated/geminga/TopicCheckpoint.js';
import { records } from '../../proto/records.js';
import { sealBlock } from '../../lib/ledger/block.js';
import { LedgerError } from '../../lib/ledger/ledgers.js';
import { isPast, type Target } from '../../lib/log/position.js';
import { encodeTopicBlock, TopicBlock } from '../../lib/log/topic-block.js';
import { DEFAULT_POLICIES } from '../../lib/metadata/policies.js';
import { DelayBudget, type DelayLimits } from '../../services/broker/delay/delay-budget.js';
import type { DelayHost } from '../../services/broker/delay/delay-host.js';
import { TopicDelays } from '../../services/broker/delay/topic-delays.js';
import type { Annex } from '../../services/broker/log/annexes.js';
import { payloadOf } from './raw-client.js';

export const ORIGINS = [2 ** 50, 2 ** 50 + 1] as const;

export interface LoggedEntry {
  readonly block: TopicBlock;
  readonly origin: number;
  readonly sequence: number;
  /** 0 if it is not delayed. */
  readonly dueMs: number;
}

const nextTurn = () => new Promise(setImmediate);

/** A topic's delayed delivery over a log, annexes and a checkpoint in memory, which outlive its owners. */
export class DelayRig {
  readonly entries: LoggedEntry[] = [];
  readonly annexes = new Map<Annex, Buffer[]>();
  readonly warnings: string[] = [];
  readonly vector = new Map<number, number>();
  /** Retention has removed what is before this offset. */
  heldFromOffset = 0;
  /** And what is from this one to the log's end. */
  heldEndOffset = Infinity;
  readonly unreadable = new Set<Annex>();
  entriesRead = 0;
  failsWrites = false;
  budget: DelayBudget;
  delays: TopicDelays;
  #checkpoint: TopicCheckpoint | null = null;
  #owners = 0;
  #ledgerIds = 0;
  #calls = 0;

  constructor(
    private readonly limits: DelayLimits,
    private readonly tickMs = 0,
  ) {
    this.budget = new DelayBudget(limits);
    this.delays = new TopicDelays(this.#newHost(), this.budget, null, () => true);
  }

  /** One block. A delay of 0 names no time. */
  append(delaysMs: readonly number[], origin: number = ORIGINS[0]): void {
    const originTime = Date.now();
    const times = delaysMs.map((delayMs) => delayMs && originTime + delayMs);
    const entries = times.map((deliverAtTime) => {
      return { payload: payloadOf(0, '', { deliverAtTime }), batchSize: 0, originTime, publishTime: 0 };
    });
    const start = { offset: this.entries.length, messages: 0, time: 0, vector: this.vector };
    const bytes = encodeTopicBlock(start, origin, entries);
    sealBlock(bytes, { ledgerId: 7, firstEntry: 0, entryCount: entries.length, lastAddConfirmed: -1, ledgerBytes: 0 });
    const block = new TopicBlock(bytes);
    for (const dueMs of times)
      this.entries.push({ block, origin, sequence: block.sequenceAt(this.entries.length), dueMs });
    this.vector.set(origin, block.sequenceAt(block.endOffset - 1));
    this.delays.onConfirmed(block);
  }

  checkpoint(): void {
    const checkpoint = { offset: this.entries.length, delays: this.delays.checkpoint() };
    this.#checkpoint = records.TopicCheckpoint.deserialize(records.TopicCheckpoint.serialize(checkpoint));
  }

  /** Kills the owner, if there has been one, and loads the topic. */
  async takeOver(): Promise<void> {
    this.delays.abandon();
    this.budget = new DelayBudget(this.limits);
    this.delays = new TopicDelays(this.#newHost(), this.budget, this.#checkpoint, () => true);
    for (
      let offset = Math.max(this.#checkpoint?.offset ?? 0, this.heldFromOffset), entry;
      (entry = this.entries[offset]);
    ) {
      this.delays.onRecovered(entry.block);
      this.entriesRead += entry.block.endOffset - offset;
      offset = entry.block.endOffset;
    }
    await this.delays.load();
  }

  /** Until nothing has been read or written for a few turns. */
  async settle(): Promise<void> {
    for (let quietTurns = 0, calls = -1; quietTurns < 8;) {
      quietTurns = calls === this.#calls && !this.delays.isBusy ? quietTurns + 1 : 0;
      calls = this.#calls;
      await nextTurn();
    }
  }

  #blockWith(target: Target): TopicBlock | undefined {
    if (target.kind === 'offset') return this.entries[target.value]?.block;
    return this.entries.find(({ block }, offset) => offset === block.firstOffset && isPast(block.end, target))?.block;
  }

  #newHost(): DelayHost {
    const owner = ++this.#owners;
    const { entries, annexes, vector } = this;
    const call = async () => {
      this.#calls++;
      await nextTurn();
      if (owner !== this.#owners) throw new Error('fenced');
    };
    return {
      life: { topic: 'topic', origin: ORIGINS[0] },
      policies: { delayedDelivery: { ...DEFAULT_POLICIES.delayedDelivery, tickMs: this.tickMs } },
      logger: { warn: (message: unknown) => void this.warnings.push(String(message)) },
      log: { segments: { placement: {} } },
      reader: {
        get endOffset() {
          return entries.length;
        },
        vector,
        heldFrom: (offset) => Math.max(offset, offset < this.heldEndOffset ? this.heldFromOffset : entries.length),
        cached: () => undefined,
        find: (target) => Promise.resolve(this.#blockWith(target)?.offsetOf(target) ?? entries.length),
        vectorAt: (offset) => Promise.resolve(entries[offset]?.block.positionAt(offset).vector ?? new Map(vector)),
      },
      stored: {
        read: async (target) => {
          await call();
          const block = this.#blockWith(target) ?? assert.fail();
          if (block.firstOffset >= this.heldEndOffset) throw new Error('retention has removed it');
          this.entriesRead += block.endOffset - block.firstOffset;
          return [block];
        },
      },
      annexes: {
        ofKind: () => [...annexes.keys()].sort((one, other) => one.ledgerId - other.ledgerId),
        write: async (kind, { replaces }, fill) => {
          const [ledgerId, bodies] = [++this.#ledgerIds, [Buffer.alloc(0)] as Buffer[]];
          await call();
          if (this.failsWrites) throw new Error('the bookies are full');
          const summary = await fill({ append: (body) => Promise.resolve(bodies.push(Buffer.from(body)) - 1) });
          await call();
          const record = { topic: 'topic', origin: ORIGINS[0], ledgerId, kind, isInstalled: true, sizeBytes: 0 };
          const annex = { ...record, lastEntry: bodies.length - 1, summary };
          for (const replaced of replaces) annexes.delete(replaced);
          annexes.set(annex, bodies);
          await call();
          return annex;
        },
        remove: async (removed) => {
          await call();
          for (const annex of removed) annexes.delete(annex);
        },
        read: async (annex, firstEntry) => {
          await call();
          const bodies = annexes.get(annex);
          if (!bodies) throw new LedgerError('deleted', 'the annex has been deleted');
          if (this.unreadable.has(annex)) throw new Error('no bookie has it');
          return bodies.slice(firstEntry, firstEntry + 2);
        },
      },
      saveCheckpoint: async () => {
        await call();
        this.checkpoint();
      },
    };
  }
}
