import { setMaxListeners } from 'node:events';
import type { TopicName } from '../lib/log/names.js';
import { backoffMs, pause } from '../lib/runtime/async.js';
import { parseServiceUrl, type Address } from './arguments.js';
import { Connection, expectBody, type Timeouts } from './connection.js';
import { ClientError, hasCode } from './errors.js';

const REDIRECTS_MAX = 20;

/** Finds the broker that owns a topic, and keeps one connection to each broker. */
export class Brokers {
  readonly #connections = new Map<string, Connection>();
  readonly #closing = new AbortController();
  /** Aborts when the client closes, with a `closed` error as its reason. */
  readonly closed: AbortSignal = this.#closing.signal;
  /** In the order in which to try them. */
  #hosts: Address[];
  #nextChannelId = 0;

  constructor(
    serviceUrl: string,
    readonly timeouts: Timeouts,
  ) {
    this.#hosts = parseServiceUrl(serviceUrl);
    setMaxListeners(0, this.closed);
  }

  /** Producers and consumers draw from one series, so an id alone finds either. */
  newChannelId(): number {
    return this.#nextChannelId++;
  }

  /** The topic's partitions, or the topic itself if it has none. */
  async partitionsOf(topic: TopicName): Promise<TopicName[]> {
    if (topic.partition >= 0) return [topic];
    const answer = await this.withRetries(async () => {
      const connection = await this.#anyHost();
      return connection.request((requestId) => ({ partitions: { topic: topic.full, requestId } }));
    });
    const { partitions } = expectBody(answer.partitionsResponse);
    return partitions === 0 ? [topic] : Array.from({ length: partitions }, (_, index) => topic.partitionName(index));
  }

  async ownerOf(topic: TopicName): Promise<Connection> {
    const host = await this.#anyHost();
    let connection = host;
    let authoritative = false;
    for (let redirects = 0; redirects <= REDIRECTS_MAX; redirects++) {
      const answer = await connection.request((requestId) => ({
        lookup: { topic: topic.full, requestId, authoritative },
      }));
      const found = expectBody(answer.lookupResponse);
      const [broker] = parseServiceUrl(found.brokerUrl);
      connection = await (found.proxyThroughServiceUrl ? this.#connect(host.address, broker) : this.#connect(broker));
      if (found.outcome === 'connect') return connection;
      authoritative = found.authoritative;
    }
    throw new ClientError('unavailable', `the lookup of ${topic.full} was redirected over ${REDIRECTS_MAX} times`);
  }

  /** Rides out a takeover or a lost connection, until the operation's time is up. */
  async withRetries<Result>(attempt: () => Promise<Result>): Promise<Result> {
    const deadlineMs = performance.now() + this.timeouts.operationTimeoutMs;
    for (let failures = 0; ; failures++) {
      try {
        return await attempt();
      } catch (error) {
        if (!hasCode(error, 'disconnected', 'unavailable') || performance.now() >= deadlineMs) throw error;
      }
      await pause(backoffMs(failures), this.closed);
    }
  }

  close(): void {
    const closed = new ClientError('closed', 'the client is closed');
    this.#closing.abort(closed);
    for (const connection of this.#connections.values()) connection.end(closed);
  }

  async #anyHost(): Promise<Connection> {
    const reasons: string[] = [];
    for (const host of this.#hosts) {
      try {
        return await this.#connect(host);
      } catch (error) {
        if (!hasCode(error, 'disconnected')) throw error;
        reasons.push(error.message);
        this.#hosts = [...this.#hosts.filter((other) => other !== host), host];
      }
    }
    throw new ClientError('unreachable', `cannot connect to ${reasons.join('; ')}`);
  }

  async #connect(address: Address, proxyTo?: Address): Promise<Connection> {
    this.closed.throwIfAborted();
    const key = `${address.text} ${proxyTo?.text ?? ''}`;
    const connection =
      this.#connections.get(key) ??
      new Connection(address, proxyTo, this.timeouts, () => this.#connections.delete(key));
    this.#connections.set(key, connection);
    await connection.ready;
    return connection;
  }
}
