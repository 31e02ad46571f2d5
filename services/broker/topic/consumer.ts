import { ENTRY_HEADER_BYTES, entryMessageCount, entrySize } from '../../../lib/log/entry.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { countBits } from '../../../lib/wire/commands.js';
import type { Int64 } from '../../../lib/wire/int64.js';
import { RangeSet } from '../cursors/range-set.js';
import type { Addressee } from '../protocol/outbox.js';
import type { ClientLink } from './client-link.js';
import { Meter } from './meter.js';
import type { Subscription } from './subscription.js';

export type SubscriptionType = 'Exclusive' | 'Shared';

export interface ConsumerIdentity {
  readonly link: ClientLink;
  readonly id: Int64;
  readonly name: string;
  readonly type: SubscriptionType;
  /** Lower is served first. */
  readonly priority: number;
  readonly epoch: Int64;
  /** Called when the broker, not the client, has closed the consumer. */
  readonly onEvicted: () => void;
}

/** Past this many unacknowledged batches, the stats count a batch as one message. */
const BATCH_SIZES_MAX = 50_000;

export class Consumer implements Addressee {
  readonly id: Int64;
  readonly meter = new Meter();
  readonly attachedAtMs = Date.now();
  epoch: Int64;
  /** Counts messages, while delivery is by entry, so it can be negative. */
  permits = 0;
  /** On a Shared subscription: the offsets that go to another consumer if this one leaves. */
  readonly unacked = new RangeSet();
  readonly #batchSizes = new Map<number, number>();

  constructor(
    readonly subscription: Subscription,
    readonly identity: ConsumerIdentity,
    readonly partition: number,
  ) {
    this.id = identity.id;
    this.epoch = identity.epoch;
  }

  get isReady(): boolean {
    return this.permits > 0 && this.identity.link.hasRoom(this);
  }

  get unackedMessages(): number {
    let messages = this.unacked.size;
    for (const size of this.#batchSizes.values()) messages += size - 1;
    return messages;
  }

  onRoom(): void {
    this.subscription.dispatcher.dispatch();
  }

  grant(permits: number): void {
    this.permits += permits;
    this.subscription.dispatcher.dispatch();
  }

  deliver(block: TopicBlock, offset: number, redeliveryCount: number, pendingInBatch: bigint | undefined): void {
    const { bytes, stamp } = block;
    const at = block.entryAt(offset);
    const [payloadAt, payloadEnd] = [at + ENTRY_HEADER_BYTES, at + entrySize(bytes, at)];
    const batchSize = entryMessageCount(bytes, at);
    const messages = pendingInBatch === undefined ? batchSize : Math.min(batchSize, countBits(pendingInBatch));
    this.identity.link.outbox.deliver(
      this,
      stamp,
      offset,
      redeliveryCount,
      pendingInBatch,
      bytes,
      payloadAt,
      payloadEnd,
    );
    this.permits -= messages;
    this.meter.add(messages, payloadEnd - payloadAt);
    this.subscription.meter.add(messages, payloadEnd - payloadAt);
    if (this.identity.type !== 'Shared') return;
    this.unacked.add(offset);
    if (messages > 1 && this.#batchSizes.size < BATCH_SIZES_MAX) this.#batchSizes.set(offset, messages);
  }

  /** Says whether the entry was this consumer's. */
  forget(offset: number): boolean {
    if (this.#batchSizes.size > 0) this.#batchSizes.delete(offset);
    return this.unacked.remove(offset) > 0;
  }

  forgetAll(): void {
    this.unacked.clear();
    this.#batchSizes.clear();
  }

  /** Tells the client to subscribe again. */
  evict(): void {
    this.close();
    this.identity.link.outbox.send({ closeConsumer: { consumerId: String(this.id), requestId: -1 } });
    this.identity.onEvicted();
  }

  close(): void {
    this.subscription.detach(this);
  }
}
