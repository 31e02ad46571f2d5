import { TopicName } from '../../lib/log/names.js';
import { encodePayload } from '../../lib/wire/payload.js';
import { ConsumerClient } from './clients/consumer.js';
import { ProducerClient } from './clients/producer.js';
import { TeamMember, type Team } from './clients/team.js';
import type { Cluster } from './cluster.js';
import type { Broker } from './nodes/broker-node.js';

const topicNamed = (name: string) => TopicName.parse(`persistent://public/default/${name}`);
const SCRATCH = topicNamed('scratch');

/** The clients, and an operator who makes and deletes a topic so that the bookies have something to collect. */
export class Workload {
  readonly topics: TopicName[];
  readonly producers: ProducerClient[] = [];
  readonly consumers: ConsumerClient[] = [];
  readonly team: Team;
  readonly members: TeamMember[];

  constructor(private readonly cluster: Cluster) {
    const { world, brokers } = cluster;
    this.topics = ['red', 'green', 'blue']
      .filter((_, index) => index === 0 || world.random.chance(0.4))
      .map(topicNamed);
    for (const topic of [...this.topics, world.random.pick(this.topics)]) {
      this.producers.push(new ProducerClient(world, brokers, topic, `producer-${this.producers.length + 1}`));
    }
    for (const topic of this.topics) {
      this.consumers.push(new ConsumerClient(world, brokers, topic, `consumer-${this.consumers.length + 1}`));
    }
    const type = world.random.pick(['Failover', 'Shared', 'Key_Shared', 'Key_Shared'] as const);
    const team = (this.team = { name: `the ${type} team`, type, topic: world.random.pick(this.topics) });
    this.members = Array.from(
      { length: world.random.between(2, 3) },
      (_, index) => new TeamMember(world, brokers, team, `member-${index + 1}`),
    );
  }

  get clients(): (ProducerClient | ConsumerClient | TeamMember)[] {
    return [...this.producers, ...this.consumers, ...this.members];
  }

  /** A few messages from most producers, spread over the time. */
  burst(spreadMs: number): void {
    const { random } = this.cluster.world;
    for (const producer of this.producers) {
      for (let left = random.between(0, 3); left > 0; left--) producer.publish(random.between(0, spreadMs));
    }
  }

  churn(): void {
    const { random } = this.cluster.world;
    this.atOwner(SCRATCH, async ({ topics }) => {
      if (topics.isLoaded(SCRATCH)) {
        await topics.delete(SCRATCH, true);
        return;
      }
      const { log, life } = await topics.open(SCRATCH, 'ifAllowed');
      const [publishTime, body] = [Date.now(), Buffer.alloc(random.between(1000, 5000), 'scratch ')];
      const payload = encodePayload({ producerName: 'operator', sequenceId: 0, publishTime }, body);
      log.append(life.origin, { payload, batchSize: 0, originTime: publishTime, publishTime });
    });
  }

  /** Only a broker that believes itself the owner does the work. */
  atOwner(topic: TopicName, work: (broker: Broker) => Promise<void>): void {
    for (const node of this.cluster.brokers) {
      node.run(async (broker) => {
        const owner = await broker.shardMap.ownerOf(broker.shardMap.shardOf(topic));
        if (owner.name === node.address) await work(broker);
      });
    }
  }
}
