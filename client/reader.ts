import { pause } from '../lib/runtime/async.js';
import type { Brokers } from './brokers.js';
import { ClientError } from './errors.js';
import { compareEntries, isSameSite, type MessageId } from './message-id.js';
import type { Message, Position } from './message.js';
import { PartitionReader } from './partition-reader.js';
import { PartitionSet } from './partition-set.js';
import { checkPosition, Receiver, type ReceiverOptions } from './receiver.js';

export interface ReaderOptions extends ReceiverOptions {
  start: Position;
}

/** Reads each partition in order, and leaves nothing behind on the broker. */
export class Reader extends Receiver<PartitionReader> {
  /** @internal */
  static async open(brokers: Brokers, options: ReaderOptions, onClosed: () => void): Promise<Reader> {
    const { start } = options;
    const partitions = new PartitionSet(
      brokers,
      options,
      (context) => new PartitionReader(context, context.isLate ? 'earliest' : start),
    );
    await partitions.open({
      check(topics) {
        checkPosition(start, topics);
        if (topics.every((topic) => topic.isPersistent)) return;
        throw new ClientError('notSupported', 'a non-persistent topic has no positions to read from: subscribe to it');
      },
    });
    return new Reader(partitions, onClosed);
  }

  /** What the topic holds now, and so an end even while others are sending. Some later messages may be among it. */
  async *backlog(): AsyncGenerator<Message, void> {
    const lasts = await Promise.all(this.partitions.all.map(async (part) => ({ part, last: await part.lastEntry() })));
    const ends = new Map(lasts.filter(({ last }) => last.entryId >= 0n).map((end) => [end.part.topic.full, end]));
    while (ends.size > 0 && (await this.hasMessageAvailable())) {
      const message = await this.receive();
      const { id, topic } = message;
      const end = ends.get(topic);
      // After a move, the end has another id.
      if (end !== undefined && !isComparable(id, end.last) && end.part.isOfPresentSite(id)) {
        end.last = await end.part.lastEntry();
      }
      const order = end !== undefined && isComparable(id, end.last) ? compareEntries(id, end.last) : -1;
      if (order > 0 || (order === 0 && id.batchIndex + 1 === id.batchSize)) ends.delete(topic);
      yield message;
    }
  }

  /** Whether the topic holds a message that `receive` has yet to return. */
  async hasMessageAvailable(): Promise<boolean> {
    const { inbox, brokers } = this.partitions;
    const hasQueued = (): boolean => !inbox.isEmpty;
    // What is still to come may hold no message: a stray chunk, or what another cluster has already delivered.
    while (!hasQueued()) {
      const news = inbox.news();
      const answers = await Promise.all(this.partitions.all.map((partition) => partition.hasMoreEntries()));
      if (!answers.includes(true)) return hasQueued();
      const done = new AbortController();
      const hasNews = await Promise.race([
        news.then(() => true),
        pause(brokers.timeouts.operationTimeoutMs, done.signal),
      ]);
      done.abort();
      if (hasNews !== true) break;
    }
    return true;
  }
}

function isComparable(id: MessageId, other: MessageId): boolean {
  return other.provenance !== undefined && isSameSite(id.provenance, other.provenance);
}
