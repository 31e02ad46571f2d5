import { pause } from '../lib/runtime/async.js';
import { checkInteger } from './arguments.js';
import { Brokers } from './brokers.js';
import { Consumer, type ConsumerOptions } from './consumer.js';
import { Producer, type ProducerOptions } from './producer.js';
import { Reader, type ReaderOptions } from './reader.js';

const CLOSE_GRACE_MS = 3000;

export interface ClientOptions {
  /** `pulsar://host:port`, or several hosts to try in turn: `pulsar://a:6650,b:6650`. */
  serviceUrl: string;
  /** For each host, up to the end of the handshake. 5 s by default. */
  connectTimeoutMs?: number;
  /** How long to wait for an answer, and to keep retrying while a topic has no owner. 30 s by default. */
  operationTimeoutMs?: number;
  /** How often to ping, and how long to wait for any sign of life after a ping. 15 s by default. */
  keepAliveMs?: number;
}

interface Closable {
  close(): Promise<void>;
}

/** Connects on first use, and keeps the process running until it is closed. */
export class Client {
  readonly #brokers: Brokers;
  readonly #open = new Set<Closable>();

  constructor(options: ClientOptions) {
    this.#brokers = new Brokers(options.serviceUrl, {
      connectTimeoutMs: checkInteger('connectTimeoutMs', options.connectTimeoutMs ?? 5000),
      operationTimeoutMs: checkInteger('operationTimeoutMs', options.operationTimeoutMs ?? 30_000),
      keepAliveMs: checkInteger('keepAliveMs', options.keepAliveMs ?? 15_000),
    });
  }

  createProducer(options: ProducerOptions): Promise<Producer> {
    return this.#track((onClosed) => Producer.open(this.#brokers, options, onClosed));
  }

  subscribe(options: ConsumerOptions): Promise<Consumer> {
    return this.#track((onClosed) => Consumer.open(this.#brokers, options, onClosed));
  }

  createReader(options: ReaderOptions): Promise<Reader> {
    return this.#track((onClosed) => Reader.open(this.#brokers, options, onClosed));
  }

  /** Closes everything that it opened. Pending sends and acks get 3 s to settle, and then fail with `closed`. */
  async close(): Promise<void> {
    const closed = Promise.all(Array.from(this.#open, (each) => each.close()));
    await Promise.race([closed, pause(CLOSE_GRACE_MS, this.#brokers.closed)]);
    this.#brokers.close();
    await closed;
  }

  async #track<Opened extends Closable>(open: (onClosed: () => void) => Promise<Opened>): Promise<Opened> {
    const opened: Opened = await open(() => this.#open.delete(opened));
    this.#open.add(opened);
    return opened;
  }
}
