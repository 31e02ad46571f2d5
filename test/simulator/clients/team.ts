import type { TopicName } from '../../../lib/log/names.js';
import type { Consumer, SubscriptionType } from '../../../services/broker/topic/consumer.js';
import type { Topic } from '../../../services/broker/topic/topic.js';
import type { BrokerNode } from '../nodes/broker-node.js';
import type { World } from '../world/world.js';
import { Client } from './client.js';
import type { Session } from './session.js';

export interface Team {
  readonly name: string;
  readonly type: SubscriptionType;
  readonly topic: TopicName;
}

/** One of several consumers of a subscription. It has a small queue, and acknowledges, gives back or sits on a message. */
export class TeamMember extends Client<Consumer> {
  #isSettled = false;
  /** What it sits on, on its present connection. */
  #neglected: (() => void)[] = [];

  constructor(
    world: World,
    brokers: readonly BrokerNode[],
    readonly team: Team,
    name: string,
  ) {
    super(world, brokers, team.topic, name);
  }

  /** While settled it stays connected and sits on nothing, so that no reconnection hides a stall. */
  setSettled(isSettled: boolean): void {
    this.world.kernel.after(this.process, 0, () => {
      this.#isSettled = isSettled;
      if (this.isAttached) this.#planLeaving();
      for (const acknowledge of this.#neglected.splice(0)) acknowledge();
    });
  }

  dispatched(consumer: Consumer, offset: number, redeliveryCount: number, payload: Buffer): void {
    this.world.facts.emit('dispatched', this.team, consumer, offset, redeliveryCount, payload);
  }

  delivery(stamp: number, offset: number, payload: Buffer): void {
    const { world, team } = this;
    world.facts.emit('deliveredToTeam', team.topic.full, offset, payload);
    const acknowledge = () => {
      this.#acknowledge(stamp, offset);
    };
    if (!this.#isSettled && world.random.chance(0.3)) this.#neglected.push(acknowledge);
    else if (world.random.chance(0.8)) acknowledge();
    else this.#giveBack(stamp, offset);
    if (this.#isSettled || world.random.chance(0.8)) this.#grant(1);
    else this.#neglected.push(this.#grant.bind(this, 1));
  }

  protected async attach(topic: Topic, link: Session): Promise<Consumer> {
    const { team, world } = this;
    const askedAtStep = world.kernel.steps;
    const consumer = await topic.subscriptions.subscribe(
      { name: team.name, isDurable: true, startOffset: () => Promise.resolve(0) },
      {
        link,
        id: 1,
        name: 'member',
        type: team.type,
        priority: world.random.between(0, 1),
        epoch: 0,
        onEvicted: link.close,
      },
    );
    world.facts.emit('joined', consumer, askedAtStep);
    return consumer;
  }

  protected onAttached(): void {
    this.#neglected = [];
    this.#planLeaving();
    this.#grant(this.world.random.between(1, 4));
  }

  #planLeaving(): void {
    this.reconnectAfter(this.#isSettled ? undefined : this.world.random.between(500, 10_000));
  }

  #grant(permits: number): void {
    this.send((consumer) => {
      consumer.grant(permits);
    });
  }

  #acknowledge(stamp: number, offset: number): void {
    const { world, team } = this;
    world.facts.emit('ackSent', team.name, [offset]);
    this.send((consumer, socket) => {
      const { subscription } = consumer;
      world.facts.emit('released', consumer, offset, 'acked');
      const applied = subscription.acknowledge(consumer, [{ stamp, offset, pending: undefined }], false);
      const answer = () => {
        socket.send(() => world.facts.emit('ackReceipted', team.name, [offset]));
      };
      Promise.all([applied, subscription.saveAcks()]).then(answer, () => undefined);
    });
  }

  #giveBack(stamp: number, offset: number): void {
    this.send((consumer) => {
      this.world.facts.emit('released', consumer, offset, 'returned');
      consumer.subscription.redeliver(consumer, [{ stamp, offset }]);
    });
  }
}
