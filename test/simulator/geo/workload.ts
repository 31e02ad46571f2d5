import { TopicName } from '../../../lib/log/names.js';
import { Acks } from './checkers/acks.js';
import { Sends } from './checkers/sends.js';
import { LiveConsumer } from './clients/consumer.js';
import { GeoProducer } from './clients/producer.js';
import { NAMESPACE, type Globe } from './globe.js';

const TYPES = ['Exclusive', 'Exclusive', 'Failover', 'Shared', 'Key_Shared', 'reader', 'reader'] as const;

/** The clients, each of which starts in any region. A subscription's consumers may be in several at once. */
export class GeoWorkload {
  readonly sends: Sends;
  readonly topics: TopicName[];
  readonly producers: GeoProducer[];
  readonly subscriptions: Acks[];
  readonly consumers: LiveConsumer[] = [];

  constructor(private readonly globe: Globe) {
    const { random } = globe.world;
    const sends = (this.sends = new Sends(globe));
    this.topics = ['red', 'green']
      .slice(0, random.chance(0.2) ? 2 : 1)
      .map((name) => TopicName.parse(`persistent://${NAMESPACE}/${name}`));
    this.producers = [1, 2, 3].map(
      (number) => new GeoProducer(globe, sends, random.pick(this.topics), `producer-${number}`),
    );
    this.subscriptions = [1, 2, 3].map((number) => {
      const type = random.pick(TYPES);
      return new Acks(sends, random.pick(this.producers).topic, `${type}-${number}`, type);
    });
    for (const acks of this.subscriptions) {
      const isAlone = acks.type === 'Exclusive' || acks.type === 'reader';
      for (const suffix of isAlone ? [''] : ['a', 'b']) {
        this.consumers.push(new LiveConsumer(globe, sends, acks, acks.name + suffix));
      }
    }
  }

  get clients(): (GeoProducer | LiveConsumer)[] {
    return [...this.producers, ...this.consumers];
  }

  /** A few messages from most producers, spread over the time. */
  burst(spreadMs: number): void {
    const { random } = this.globe.world;
    for (const producer of this.producers) {
      for (let left = random.between(0, 2); left > 0; left--) producer.publish(random.between(0, spreadMs));
    }
  }
}
