import { BrokerError } from '../errors.js';
import type { LogReader } from '../log/log-reader.js';
import type { TopicLog } from '../log/topic-log.js';
import { Meter } from './meter.js';
import type { ProducerMarks } from './producer-marks.js';
import { Producer, type ProducerHost, type ProducerIdentity } from './producer.js';
import { RefusedSends } from './refused-sends.js';
import { ResendSearch } from './resend-search.js';

const PRODUCERS_PER_TOPIC_MAX = 10_000;

/** The producers attached to one topic, by name. */
export class Producers implements ProducerHost {
  readonly meter = new Meter();
  readonly refused = new RefusedSends();
  readonly #byName = new Map<string, Producer>();

  constructor(
    readonly fullName: string,
    readonly origin: number,
    readonly log: TopicLog,
    private readonly reader: LogReader,
    readonly marks: ProducerMarks,
    private readonly checkOpen: () => void,
  ) {}

  get all(): Producer[] {
    return [...this.#byName.values()];
  }

  has(name: string): boolean {
    return this.#byName.has(name);
  }

  /** `isNewName` means that the broker has just made the name up, so nothing can have been stored under it. */
  async attach(identity: ProducerIdentity, isNewName: boolean): Promise<Producer> {
    const { name } = identity;
    // The holder of the name may be this same client, on a connection that has died unnoticed.
    await this.#byName.get(name)?.identity.link.probe();
    const wasFree = !this.#byName.has(name);
    // What that connection sent must be in the marks before this one's resends are judged by them.
    if (wasFree && !isNewName) await this.log.settle();
    this.checkOpen();
    if (!wasFree || this.#byName.has(name)) {
      throw new BrokerError('producerBusy', `a producer named ${name} is already connected to ${this.fullName}`);
    }
    if (this.#byName.size >= PRODUCERS_PER_TOPIC_MAX) {
      throw new BrokerError(
        'producerBusy',
        `${this.fullName} has reached its limit of ${PRODUCERS_PER_TOPIC_MAX} producers`,
      );
    }
    this.refused.checkMayAttach(name);
    const bound = isNewName ? undefined : this.marks.boundFor(name, this.reader.endOffset);
    const producer = new Producer(this, identity, bound && new ResendSearch(this.reader, this.origin, bound));
    this.#byName.set(name, producer);
    return producer;
  }

  detach(producer: Producer): void {
    this.#byName.delete(producer.identity.name);
  }
}
