import type { TopicName } from '../../../../lib/log/names.js';
import type { Message, Send, Sends } from '../checkers/sends.js';
import type { Globe } from '../globe.js';
import type { GeoRegion } from '../region.js';
import { EARLIEST, Subscriber, toWireId, type Delivery } from './subscriber.js';

/** A new client in one region, which acknowledges nothing. With no subscription, it reads the topic from its start. */
export class Witness extends Subscriber {
  /** On its present connection. */
  readonly entries = new Set<Send>();
  readonly messages = new Set<Message>();
  protected override mayFailOver = false;

  constructor(
    globe: Globe,
    sends: Sends,
    topic: TopicName,
    region: GeoRegion,
    private readonly subscription?: string,
  ) {
    super(globe, sends, topic, `${region.name}-witness`, region);
  }

  protected attach(): void {
    const { subscription, world } = this;
    this.entries.clear();
    this.messages.clear();
    const reading = { subscription: world.random.uuid(), durable: false, startMessageId: toWireId(EARLIEST) };
    this.subscribe({ type: 'Exclusive', ...(subscription ? { subscription } : reading) });
  }

  protected onDelivery({ send, messages }: Delivery): void {
    this.sends.checkOnce(this.region, this.entries, send);
    if (!this.subscription) this.sends.checkOrder(this.region, this.entries, send);
    this.entries.add(send);
    for (const message of messages) this.messages.add(message);
  }
}
