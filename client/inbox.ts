import { deferred, type Deferred } from '../lib/runtime/async.js';
import { checkInteger } from './arguments.js';
import type { Arrival } from './entry-reader.js';
import { ClientError, hasCode } from './errors.js';
import { Fifo } from './fifo.js';
import type { Message, ReceiveOptions } from './message.js';

export interface Source {
  onTaken(arrival: Arrival): void;
}

interface Queued {
  readonly source: Source;
  readonly arrival: Arrival;
}

/** The receive queue that a consumer's partitions share. Their permits bound it. */
export class Inbox {
  readonly #queue = new Fifo<Queued>();
  readonly #receivers = new Set<Deferred<Message>>();
  #endedBy: Error | undefined;

  get isEmpty(): boolean {
    return this.#queue.length === 0;
  }

  add(source: Source, arrival: Arrival): void {
    if (this.#endedBy !== undefined) return;
    const [receiver] = this.#receivers;
    if (receiver === undefined) {
      this.#queue.push({ source, arrival });
      return;
    }
    this.#receivers.delete(receiver);
    source.onTaken(arrival);
    if (arrival.outcome instanceof ClientError) receiver.reject(arrival.outcome);
    else receiver.resolve(arrival.outcome);
  }

  /** Drops what one partition has queued, and returns the permits that it had cost. */
  discard(source: Source): number {
    const dropped = this.#queue.extract((queued) => queued.source === source);
    return dropped.reduce((permits, { arrival }) => permits + arrival.permits, 0);
  }

  end(cause: Error): void {
    this.#endedBy ??= cause;
    this.#queue.extract();
    for (const receiver of this.#receivers) receiver.reject(cause);
    this.#receivers.clear();
  }

  async receive({ timeoutMs, signal }: ReceiveOptions = {}): Promise<Message> {
    if (timeoutMs !== undefined) checkInteger('timeoutMs', timeoutMs, 0);
    signal?.throwIfAborted();
    if (this.#endedBy !== undefined) throw this.#endedBy;
    const queued = this.#queue.shift();
    if (queued === undefined) return this.#wait(timeoutMs, signal);
    const { source, arrival } = queued;
    source.onTaken(arrival);
    if (arrival.outcome instanceof ClientError) throw arrival.outcome;
    return arrival.outcome;
  }

  /** Ends when the consumer is closed. */
  async *messages(): AsyncGenerator<Message, void> {
    try {
      for (;;) yield await this.receive();
    } catch (error) {
      if (!hasCode(error, 'closed')) throw error;
    }
  }

  async #wait(timeoutMs: number | undefined, signal: AbortSignal | undefined): Promise<Message> {
    const receiver = deferred<Message>();
    // It leaves the set at once, or a message that arrives in the same tick would be lost.
    const giveUp = (reason: Error): void => {
      this.#receivers.delete(receiver);
      receiver.reject(reason);
    };
    const onAbort = (): void => {
      giveUp(signal?.reason as Error);
    };
    const onTimeout = (): void => {
      giveUp(new ClientError('timeout', `no message arrived in ${String(timeoutMs)} ms`));
    };
    const timer = timeoutMs === undefined ? undefined : setTimeout(onTimeout, timeoutMs);
    signal?.addEventListener('abort', onAbort);
    this.#receivers.add(receiver);
    try {
      return await receiver.promise;
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', onAbort);
    }
  }
}
