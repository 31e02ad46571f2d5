import { LRUCache } from 'lru-cache';
import { BrokerError } from '../errors.js';
import type { MessageFacts } from '../protocol/hot-commands.js';

interface Refused {
  readonly send: string;
  readonly cause: string;
  readonly isRepeat: boolean;
}

const PRODUCERS_MAX = 100;

/**
 * The C++, Python and Go clients answer a refused send by reconnecting and sending it again, without end. The one error
 * that makes them give up and tell the application is a fenced producer, so that is what a repeat leads to.
 */
export class RefusedSends {
  #byProducer: LRUCache<string, Refused> | undefined;

  note(producerName: string, { sequenceId, publishTime }: MessageFacts, cause: string): void {
    this.#byProducer ??= new LRUCache({ max: PRODUCERS_MAX });
    const send = `${sequenceId} ${publishTime}`;
    const previous = this.#byProducer.get(producerName);
    this.#byProducer.set(producerName, { send, cause, isRepeat: previous?.send === send });
  }

  checkMayAttach(producerName: string): void {
    const refused = this.#byProducer?.get(producerName);
    if (!refused?.isRepeat) return;
    this.#byProducer?.delete(producerName);
    throw new BrokerError(
      'refusedForGood',
      `producer ${producerName} keeps repeating a refused send: ${refused.cause}`,
    );
  }
}
