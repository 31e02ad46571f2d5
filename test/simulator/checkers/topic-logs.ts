import type { World } from '../world/world.js';
import type { Message } from './facts.js';

const nameOf = ({ producer, sequenceId }: Message) => `${producer}#${sequenceId}`;
/** A payload starts with a checksum of the rest, and then names its producer and sequence id. */
const keyOf = (payload: Buffer) => payload.toString('latin1', 0, 48);

/**
 * Receipts and deliveries all tell of one log for each topic, which has each message once, in its producer's order, and
 * nothing that was not sent.
 */
export class TopicLogs {
  readonly #published = new Map<string, Message>();
  readonly #offsets = new Map<Message, number>();
  readonly #logs = new Map<string, (Message | undefined)[]>();

  constructor(private readonly world: World) {
    world.facts.on('published', (message) => this.#published.set(keyOf(message.payload), message));
    world.facts.on('receipted', (message, offset) => {
      this.#place(message, offset);
    });
    world.facts.on('delivered', (topic, _subscription, offset, payload) => {
      this.#onDelivered(topic, offset, payload);
    });
    world.facts.on('deliveredToTeam', this.#onDelivered.bind(this));
  }

  /** Undefined until a client has heard of it. */
  at(topic: string, offset: number): Message | undefined {
    return this.#logs.get(topic)?.[offset];
  }

  /** Past the last offset that any client has heard of. */
  endOf(topic: string): number {
    return this.#logs.get(topic)?.length ?? 0;
  }

  #onDelivered(topic: string, offset: number, payload: Buffer): void {
    const message = this.#published.get(keyOf(payload));
    if (message?.topic === topic && message.payload.equals(payload)) this.#place(message, offset);
    else this.#fail(`${topic} delivered a message at ${offset} that no one sent`);
  }

  #place(message: Message, offset: number): void {
    const log = this.#logs.get(message.topic) ?? [];
    const [earlier, rival] = [this.#offsets.get(message), log[offset]];
    if (earlier === offset) return;
    if (earlier !== undefined) this.#fail(`${nameOf(message)} is both at offset ${earlier} and at ${offset}`);
    if (rival) this.#fail(`offset ${offset} held ${nameOf(rival)}, and now holds ${nameOf(message)}`);
    const overtaken = log.find(
      (other, at) => other?.producer === message.producer && at < offset !== other.sequenceId < message.sequenceId,
    );
    if (overtaken) this.#fail(`${nameOf(message)} and ${nameOf(overtaken)} are out of order`);
    log[offset] = message;
    this.#logs.set(message.topic, log);
    this.#offsets.set(message, offset);
  }

  #fail(message: string): void {
    this.world.fail('topic log', message);
  }
}
