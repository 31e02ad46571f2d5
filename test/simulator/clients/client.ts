import assert from 'node:assert/strict';
import type { TopicName } from '../../../lib/log/names.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import type { Topic } from '../../../services/broker/topic/topic.js';
import type { BrokerNode } from '../nodes/broker-node.js';
import { Process, type Task } from '../world/kernel.js';
import { Connection, type Socket } from '../world/network.js';
import type { World } from '../world/world.js';
import { Session, type Inbox } from './session.js';

/** A producer or a consumer. It looks its topic up at any broker, and starts again after any failure or long wait. */
export abstract class Client<Attachment extends { close(): void }> implements Inbox {
  readonly process: Process;
  #socket: Socket | undefined;
  #attachment: Attachment | undefined;
  #deadline: Task | undefined;
  #failures = 0;

  constructor(
    protected readonly world: World,
    private readonly brokers: readonly BrokerNode[],
    readonly topic: TopicName,
    readonly name: string,
  ) {
    this.process = new Process(name);
    this.reconnect();
  }

  get isAttached(): boolean {
    return this.#attachment !== undefined;
  }

  readonly reconnect = (): void => {
    const { random } = this.world;
    this.#socket?.close();
    this.#attachment = undefined;
    this.#setDeadline(Math.min(1500, random.between(20, 100) * 2 ** this.#failures++), () => {
      this.#connect(random.pick(this.brokers), false);
    });
  };

  receipt?(sequenceId: number, offset: number): void;

  /** Runs in the broker. */
  protected abstract attach(topic: Topic, session: Session): Promise<Attachment>;

  protected abstract onAttached(): void;

  /** The action runs in the broker. */
  protected send(action: (attachment: Attachment, reply: Socket) => void): void {
    const [socket, attachment] = [this.#socket, this.#attachment];
    if (!socket || !attachment) return;
    socket.send(() => {
      action(attachment, socket.peer);
    });
  }

  /** Starts again if this much time passes before the next call. */
  protected reconnectAfter(delayMs: number | undefined): void {
    this.#setDeadline(delayMs, this.reconnect);
  }

  #setDeadline(delayMs: number | undefined, action: () => void): void {
    if (this.#deadline) this.#deadline.isCancelled = true;
    if (delayMs !== undefined) this.#deadline = this.world.kernel.after(this.process, delayMs, action);
  }

  #connect(broker: BrokerNode, isRedirected: boolean): void {
    const { world } = this;
    this.#socket?.close();
    const { client, server } = new Connection(world.network, this.process, broker.process);
    this.#socket = client;
    client.onClose = this.reconnect;
    this.reconnectAfter(world.random.between(2000, 6000));
    client.send(() => {
      const session = new Session(world, server, this);
      this.#serve(broker, session, isRedirected).catch((error: unknown) => {
        if (error instanceof assert.AssertionError || error instanceof TypeError) world.failWith(error);
        world.trace(`refuses ${this.name}: ${messageOf(error)}`);
        session.close();
      });
    });
  }

  async #serve({ service, host, address }: BrokerNode, session: Session, isRedirected: boolean): Promise<void> {
    if (!service) throw new Error('the broker is not ready');
    const { shardMap, topics } = service;
    const owner = isRedirected ? address : (await shardMap.ownerOf(shardMap.shardOf(this.topic))).name;
    const elsewhere = this.brokers.find((broker) => broker.address === owner && owner !== address);
    if (elsewhere) {
      session.socket.send(() => {
        this.#connect(elsewhere, true);
      });
      return;
    }
    const attachment = await this.attach(await topics.open(this.topic, 'ifAllowed'), session);
    session.attach(attachment);
    session.socket.send(() => {
      this.world.trace(`is attached at ${host}`);
      this.#failures = 0;
      this.#attachment = attachment;
      this.onAttached();
    });
  }
}
