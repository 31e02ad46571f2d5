import type { TopicName } from '../lib/log/names.js';
import { checkChoice, checkInteger, toEpochMs } from './arguments.js';
import { ClientError } from './errors.js';
import type { Inbox } from './inbox.js';
import { MessageId } from './message-id.js';
import type { Message, Position, ReceiveOptions } from './message.js';
import { consumerClosed, type PartitionConsumer } from './partition-consumer.js';

export interface ReceiverOptions {
  topic: string;
  /** How many messages to fetch ahead, shared among the partitions. 1,000 by default. */
  receiveQueueSize?: number;
}

export function permitsPerPartition({ receiveQueueSize = 1000 }: ReceiverOptions, partitionCount: number): number {
  return Math.ceil(checkInteger('receiveQueueSize', receiveQueueSize) / partitionCount);
}

export function checkPosition(position: Position, topics: readonly TopicName[]): void {
  if (position instanceof Date) toEpochMs('the position', position);
  else if (!(position instanceof MessageId)) checkChoice('position', position, ['earliest', 'latest']);
  else if (topics.length > 1 || (topics[0]?.partition !== position.partition && position.partition >= 0)) {
    const advice = `it is a place in one partition, so name that one as the topic ("<topic>-partition-N")`;
    throw new ClientError('invalidArgument', `cannot move to message ${position.toString()}: ${advice}`);
  }
}

/** What consumers and readers have in common. */
export abstract class Receiver implements AsyncIterable<Message> {
  #closing: Promise<void> | undefined;

  protected constructor(
    protected readonly partitions: readonly PartitionConsumer[],
    protected readonly inbox: Inbox,
    private readonly onClosed: () => void,
  ) {
    for (const partition of partitions) partition.startFlow();
  }

  /** A message that cannot be read rejects one call, with an error that names it. The next call goes on past it. */
  receive(options?: ReceiveOptions): Promise<Message> {
    return this.inbox.receive(options);
  }

  /** Ends when this is closed. Leaving the loop does not close it. */
  [Symbol.asyncIterator](): AsyncIterator<Message, void> {
    return this.inbox.messages();
  }

  async seek(target: Position): Promise<void> {
    const topics = this.partitions.map((partition) => partition.topic);
    checkPosition(target, topics);
    await Promise.all(this.partitions.map((partition) => partition.seek(target)));
  }

  /** Lets the pending acks settle first. */
  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  async #close(): Promise<void> {
    this.inbox.end(consumerClosed());
    await Promise.all(this.partitions.map((partition) => partition.close()));
    this.onClosed();
  }
}
