import { FieldReader } from '../../../lib/wire/field-reader.js';
import { encodePayload } from '../../../lib/wire/payload.js';
import { readMessageFacts } from '../../../services/broker/protocol/hot-commands.js';
import type { Producer } from '../../../services/broker/topic/producer.js';
import type { Topic } from '../../../services/broker/topic/topic.js';
import type { Message } from '../checkers/facts.js';
import { Client } from './client.js';
import type { Session } from './session.js';

const PENDING_MAX = 12;
const KEYS = ['a', 'b', 'c', 'd', 'e'];

/** Sends again, after every reconnection, whatever has no receipt. */
export class ProducerClient extends Client<Producer> {
  readonly #pending: Message[] = [];
  readonly #delayedShare = this.world.random.pick([0, 0, 0.1, 0.6]);
  #nextSequenceId = 0;

  get pendingCount(): number {
    return this.#pending.length;
  }

  publish(delayMs: number): void {
    const { world, name } = this;
    world.kernel.after(this.process, delayMs, () => {
      if (this.#pending.length >= PENDING_MAX) return;
      const sequenceId = this.#nextSequenceId++;
      const body = Buffer.alloc(world.random.scaled(8, 900), `${name}#${sequenceId} `);
      const key = world.random.pick(KEYS);
      const publishTime = Date.now();
      const isDelayed = world.random.chance(this.#delayedShare);
      const delay = isDelayed && { deliverAtTime: publishTime + world.random.scaled(1, 20_000) };
      const payload = encodePayload({ producerName: name, sequenceId, publishTime, partitionKey: key, ...delay }, body);
      const message = { topic: this.topic.full, producer: name, sequenceId, key, isDelayed, payload };
      world.facts.emit('published', message);
      if (this.#pending.push(message) === 1 && this.isAttached) this.#awaitReceipts();
      this.#transmit(message);
    });
  }

  override receipt(sequenceId: number, offset: number): void {
    const message = this.#pending.shift();
    if (message?.sequenceId !== sequenceId) {
      this.world.fail('topic log', `${this.name} got a receipt for ${sequenceId} out of turn`);
      return;
    }
    this.world.trace(`has a receipt for ${sequenceId} at offset ${offset}`);
    this.world.count('send receipted');
    this.world.facts.emit('receipted', message, offset);
    this.#awaitReceipts();
  }

  protected attach(topic: Topic, link: Session): Promise<Producer> {
    topic.checkRoom();
    return topic.producers.attach({ link, id: 1, name: this.name, onEvicted: link.close }, false);
  }

  protected onAttached(): void {
    this.#awaitReceipts();
    for (const message of this.#pending) this.#transmit(message);
  }

  #awaitReceipts(): void {
    this.reconnectAfter(this.#pending.length > 0 ? this.world.random.scaled(1000, 15_000) : undefined);
  }

  #transmit({ sequenceId, payload }: Message): void {
    this.send((producer) => {
      const command = { producerId: 1, sequenceId, highestSequenceId: 0, isTransactional: false };
      producer.send(command, readMessageFacts(new FieldReader(), payload), payload, Date.now());
    });
  }
}
