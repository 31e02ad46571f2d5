import { parseTopic } from './arguments.js';
import { openAll } from './attachment.js';
import type { Brokers } from './brokers.js';
import { Inbox } from './inbox.js';
import type { Position } from './message.js';
import { PartitionConsumer } from './partition-consumer.js';
import { ReaderCursor } from './reader-cursor.js';
import { checkPosition, permitsPerPartition, Receiver, type ReceiverOptions } from './receiver.js';

export interface ReaderOptions extends ReceiverOptions {
  start: Position;
}

interface Part {
  readonly partition: PartitionConsumer;
  readonly cursor: ReaderCursor;
}

/** Reads a topic in order, and leaves nothing behind on the broker. */
export class Reader extends Receiver {
  private constructor(
    private readonly parts: readonly Part[],
    inbox: Inbox,
    onClosed: () => void,
  ) {
    const partitions = parts.map(({ partition }) => partition);
    super(partitions, inbox, onClosed);
  }

  /** @internal */
  static async open(brokers: Brokers, options: ReaderOptions, onClosed: () => void): Promise<Reader> {
    const { start } = options;
    const topics = await brokers.partitionsOf(parseTopic(options.topic));
    checkPosition(start, topics);
    const permits = permitsPerPartition(options, topics.length);
    const inbox = new Inbox();
    const parts = topics.map((topic): Part => {
      const cursor = new ReaderCursor(start);
      return { cursor, partition: new PartitionConsumer(brokers, topic, cursor, inbox, permits) };
    });
    await openAll(
      parts.map(({ partition }) => ({
        async open(): Promise<void> {
          await partition.open();
          // A subscribe can carry an id, but no exact time.
          if (start instanceof Date) await partition.seek(start);
        },
        close: () => partition.close(),
      })),
    );
    return new Reader(parts, inbox, onClosed);
  }

  /** Whether the topic holds a message that `receive` has yet to return. */
  async hasMessageAvailable(): Promise<boolean> {
    if (!this.inbox.isEmpty) return true;
    const answers = this.parts.map(({ partition, cursor }) => partition.attachment.run((link) => cursor.hasMore(link)));
    return (await Promise.all(answers)).includes(true);
  }
}
