import { BrokerError, notSupported } from '../errors.js';
import { commitAsOwner } from '../ownership/tenure.js';
import type { TopicPart } from './topic-part.js';
import type { Topic } from './topic.js';

/**
 * Ends a topic for good. That is stored twice: in the checkpoint, which a restore of older metadata finds on the
 * bookies, and in the topic's record, which outlasts the loss of the cursor log.
 */
export class Termination implements TopicPart {
  /** Nothing is appended from here on. */
  hasBegun: boolean;
  /** The log is final and that is durable, so clients may be told. */
  isDone: boolean;

  constructor(
    private readonly topic: Topic,
    private isRecorded: boolean,
  ) {
    this.hasBegun = this.isDone = isRecorded || this.#isCheckpointed;
  }

  /** Puts back whichever copy has been lost. */
  async load(): Promise<void> {
    if (this.isDone && !this.#isCheckpointed) await this.topic.saveCheckpoint();
    if (this.isDone) await this.#record();
  }

  /** It can be repeated. */
  async terminate(): Promise<void> {
    const { topic } = this;
    topic.checkOpen();
    // The other regions would go on taking sends, which could neither be appended here nor be dropped.
    if (!this.hasBegun && topic.feeds.all.length > 0) {
      const remedy = `first take the other clusters off it, or off namespace ${topic.name.namespace}`;
      throw notSupported(`terminating a replicated topic (${remedy})`);
    }
    this.hasBegun = true;
    topic.producers.dismissAll(this.#refusal());
    await topic.log.settle();
    await topic.saveCheckpoint();
    this.isDone = true;
    topic.subscriptions.resume();
    await this.#record();
  }

  checkNotBegun(): void {
    if (this.hasBegun) throw this.#refusal();
  }

  get #isCheckpointed(): boolean {
    return this.topic.cursors.state.checkpoint?.admission?.isTerminated ?? false;
  }

  #refusal(): BrokerError {
    const { full } = this.topic.name;
    if (this.isDone) return new BrokerError('terminated', `${full} has been terminated`);
    return new BrokerError('tryAgain', `${full} is being terminated`);
  }

  async #record(): Promise<void> {
    if (this.isRecorded) return;
    const { tenure, name, life } = this.topic;
    const { topics } = tenure.region;
    const row = await topics.get(name.path);
    if (row?.value.origin !== life.origin) throw new BrokerError('notFound', `${name.full} has been deleted`);
    if (!row.value.isTerminated) {
      await commitAsOwner(tenure, {
        guards: [row],
        puts: [topics.put(name.path, { ...row.value, isTerminated: true })],
      });
    }
    this.isRecorded = true;
  }
}
