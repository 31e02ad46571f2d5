import { checkChoice, parseTopic } from './arguments.js';
import { openAll } from './attachment.js';
import type { Brokers } from './brokers.js';
import { ClientError } from './errors.js';
import { Inbox } from './inbox.js';
import { MessageId } from './message-id.js';
import type { Message } from './message.js';
import { PartitionConsumer, type Cursor } from './partition-consumer.js';
import { permitsPerPartition, Receiver, type ReceiverOptions } from './receiver.js';

export type SubscriptionType = 'Exclusive' | 'Shared';

export interface ConsumerOptions extends ReceiverOptions {
  subscription: string;
  /** Exclusive by default. */
  type?: SubscriptionType;
  /** Where a new subscription starts: latest by default. One that exists keeps its place. */
  initialPosition?: 'earliest' | 'latest';
  /** Shown in the topic's stats. */
  name?: string;
}

export class Consumer extends Receiver {
  private constructor(
    partitions: readonly PartitionConsumer[],
    inbox: Inbox,
    onClosed: () => void,
    private readonly type: SubscriptionType,
  ) {
    super(partitions, inbox, onClosed);
  }

  /** @internal */
  static async open(brokers: Brokers, options: ConsumerOptions, onClosed: () => void): Promise<Consumer> {
    const { subscription, name: consumerName } = options;
    if (!subscription) throw new ClientError('invalidArgument', 'a consumer needs the name of a subscription');
    const type = checkChoice('subscription type', options.type ?? 'Exclusive', ['Exclusive', 'Shared']);
    const initialPosition = checkChoice('initialPosition', options.initialPosition ?? 'latest', ['earliest', 'latest']);
    const cursor: Cursor = { subscribeFields: () => ({ subscription, type, initialPosition, consumerName }) };
    const topics = await brokers.partitionsOf(parseTopic(options.topic));
    const permits = permitsPerPartition(options, topics.length);
    const inbox = new Inbox();
    const partitions = topics.map((topic) => new PartitionConsumer(brokers, topic, cursor, inbox, permits));
    await openAll(partitions);
    return new Consumer(partitions, inbox, onClosed, type);
  }

  /** Resolves on the broker's receipt. */
  async ack(message: Message | MessageId): Promise<void> {
    const id = idOf(message);
    await this.#partitionOf(id).acks.individual(id);
  }

  /** Acknowledges the message, and all those before it in its partition. */
  async ackCumulative(message: Message | MessageId): Promise<void> {
    if (this.type === 'Shared') throw new ClientError('notAllowed', 'a Shared subscription takes no cumulative acks');
    const id = idOf(message);
    await this.#partitionOf(id).acks.cumulative(id);
  }

  /**
   * Asks again for these messages with the unacknowledged rest of their batches, or for all that are unacknowledged.
   * An Exclusive subscription keeps its order, so their partitions start again at the first unacknowledged message.
   */
  redeliver(messages?: readonly (Message | MessageId)[]): void {
    const ids = messages?.map(idOf);
    for (const partition of ids === undefined ? this.partitions : new Set(ids.map((id) => this.#partitionOf(id)))) {
      if (ids === undefined || this.type === 'Exclusive') partition.rewind();
      else partition.redeliver(ids.filter((id) => id.partition === partition.topic.partition));
    }
  }

  /** Deletes the subscription, and closes the consumer. It is refused while other consumers are attached. */
  async unsubscribe(): Promise<void> {
    await Promise.all(this.partitions.map((partition) => partition.unsubscribe()));
    await this.close();
  }

  #partitionOf(id: MessageId): PartitionConsumer {
    const partition = this.partitions[this.partitions.length === 1 ? 0 : id.partition];
    if (partition?.topic.partition === id.partition) return partition;
    throw new ClientError('invalidArgument', `message ${id.toString()} is from none of this consumer's partitions`);
  }
}

function idOf(message: Message | MessageId): MessageId {
  return message instanceof MessageId ? message : message.id;
}
