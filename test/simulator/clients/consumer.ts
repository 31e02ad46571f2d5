import type { Consumer } from '../../../services/broker/topic/consumer.js';
import type { Topic } from '../../../services/broker/topic/topic.js';
import { Client } from './client.js';
import type { Session } from './session.js';

const PERMITS = 100_000;

/** Reads a topic from its start, and acknowledges nothing. */
export class ReaderClient extends Client<Consumer> {
  protected readonly isDurable: boolean = false;

  delivery(_stamp: number, offset: number, payload: Buffer): void {
    this.world.facts.emit('delivered', this.topic.full, this.name, offset, payload);
  }

  protected attach(topic: Topic, link: Session): Promise<Consumer> {
    const { name, isDurable } = this;
    return topic.subscriptions.subscribe(
      { name, isDurable, startOffset: () => Promise.resolve(0) },
      { link, id: 1, name, type: 'Exclusive', priority: 0, epoch: 0, onEvicted: link.close },
    );
  }

  protected onAttached(): void {
    this.world.facts.emit('subscribed', this.name);
    this.reconnectAfter(this.world.random.between(1000, 15_000));
    this.send((consumer) => {
      consumer.grant(PERMITS);
    });
  }
}

/** Acknowledges most messages, singly or cumulatively and with or without a receipt, and leaves holes. */
export class ConsumerClient extends ReaderClient {
  protected override readonly isDurable = true;
  readonly #cumulativeShare = this.world.random.pick([0, 0, 0.1]);

  override delivery(stamp: number, offset: number, payload: Buffer): void {
    super.delivery(stamp, offset, payload);
    const { world, name } = this;
    if (world.random.chance(0.25)) return;
    const isCumulative = world.random.chance(this.#cumulativeShare);
    const wantsReceipt = world.random.chance(0.6);
    const offsets = isCumulative ? Array.from({ length: offset + 1 }, (_, earlier) => earlier) : [offset];
    world.facts.emit('ackSent', name, offsets);
    const onReceipt = () => {
      world.trace(`has a receipt for its ack of ${isCumulative ? 'all through ' : ''}${offset}`);
      world.count('ack receipted');
      world.facts.emit('ackReceipted', name, offsets);
    };
    this.send((consumer, socket) => {
      const { subscription } = consumer;
      const applied = subscription.acknowledge(consumer, [{ stamp, offset, pending: undefined }], isCumulative);
      const answer = () => {
        if (wantsReceipt) socket.send(onReceipt);
      };
      Promise.all([applied, wantsReceipt && subscription.saveAcks()]).then(answer, () => undefined);
    });
  }
}
