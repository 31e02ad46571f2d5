import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { checkChoice, checkInteger, parseTopic } from './arguments.js';
import { openAll } from './attachment.js';
import type { Brokers } from './brokers.js';
import { draftOf, type Compression } from './entry-writer.js';
import { ClientError } from './errors.js';
import type { MessageId } from './message-id.js';
import type { OutgoingMessage } from './message.js';
import { PartitionProducer } from './partition-producer.js';
import { partitionOfKey } from './routing.js';
import { SendWindow } from './send-window.js';
import { Unsettled } from './unsettled.js';

/** About what a pending send costs in memory, so that the window bounds empty messages too. */
const SEND_OVERHEAD_BYTES = 512;

export interface ProducerOptions {
  topic: string;
  /** Unique among the topic's producers. By default the broker picks one. */
  name?: string;
  /** Whether the sends of one event-loop turn share an entry. True by default. */
  batching?: boolean;
  compression?: Compression;
  /** From the call of `send` to the receipt. 30 s by default. */
  sendTimeoutMs?: number;
  /** How much may await a receipt before further sends wait. 16 MiB by default. */
  pendingBytesMax?: number;
}

export class Producer {
  readonly #unsettled = new Unsettled();
  #nextPartition: number;
  #closing: Promise<void> | undefined;

  private constructor(
    private readonly partitions: readonly PartitionProducer[],
    private readonly window: SendWindow,
    private readonly sendTimeoutMs: number,
    private readonly onClosed: () => void,
  ) {
    // Short-lived producers would otherwise all favour the first partition.
    this.#nextPartition = randomInt(partitions.length);
  }

  /** @internal */
  static async open(brokers: Brokers, options: ProducerOptions, onClosed: () => void): Promise<Producer> {
    const settings = {
      name: options.name,
      batching: options.batching ?? true,
      compression: checkChoice('compression', options.compression ?? 'none', ['none', 'zlib']),
      sendTimeoutMs: checkInteger('sendTimeoutMs', options.sendTimeoutMs ?? 30_000),
    };
    const window = new SendWindow(checkInteger('pendingBytesMax', options.pendingBytesMax ?? 16 << 20));
    const topics = await brokers.partitionsOf(parseTopic(options.topic));
    const partitions = topics.map((topic) => new PartitionProducer(brokers, topic, settings));
    await openAll(partitions);
    return new Producer(partitions, window, settings.sendTimeoutMs, onClosed);
  }

  /** Resolves once the message is stored. After a `timeout` or `closed` error it may or may not be. */
  send(message: OutgoingMessage): Promise<MessageId> {
    return new Promise((resolve, reject) => {
      if (this.#closing !== undefined) throw new ClientError('closed', 'the producer is closed');
      const draft = draftOf(message);
      const partition = this.#route(message.key);
      if (draft.sizeBytes > partition.messageBytesMax) {
        const limit = partition.messageBytesMax;
        throw new ClientError('tooLarge', `a message of ${draft.sizeBytes} bytes is over the limit of ${limit}`);
      }
      const heldBytes = draft.sizeBytes + SEND_OVERHEAD_BYTES;
      const ticket = this.#unsettled.begin();
      const deadlineMs = performance.now() + this.sendTimeoutMs;
      const settle = (outcome: MessageId | Error): void => {
        if (outcome instanceof Error) reject(outcome);
        else resolve(outcome);
        this.#unsettled.settle(ticket, outcome instanceof Error ? outcome : undefined);
        this.window.leave(heldBytes);
      };
      // Waiting needs no timer: the sends ahead have earlier deadlines, and make room by then.
      this.window.enter(heldBytes, () => {
        partition.add({ draft, deadlineMs, settle });
      });
    });
  }

  /** Resolves when a send would not have to wait. A loop that does not await its sends awaits this instead. */
  ready(): Promise<void> {
    return this.window.room();
  }

  /** Waits for the sends that are pending now, and rejects if any of them fails. */
  async flush(): Promise<void> {
    const failure = await this.#unsettled.drained();
    if (failure !== undefined) throw failure;
  }

  /** Lets the pending sends settle first. */
  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  async #close(): Promise<void> {
    await this.#unsettled.drained();
    await Promise.all(this.partitions.map((partition) => partition.close()));
    this.onClosed();
  }

  #route(key: string | undefined): PartitionProducer {
    const count = this.partitions.length;
    const partition = this.partitions[key === undefined ? this.#nextPartition++ % count : partitionOfKey(key, count)];
    assert(partition !== undefined);
    return partition;
  }
}
