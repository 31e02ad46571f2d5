import { setMaxListeners } from 'node:events';
import type { TopicName } from '../lib/log/names.js';
import { backoffMs, pause } from '../lib/runtime/async.js';
import { toError } from '../lib/runtime/errors.js';
import type { Command, OutgoingCommand } from '../lib/wire/commands.js';
import type { LookupResponse } from '../proto/generated/pulsar/LookupResponse.js';
import { parseServiceUrl, type Address } from './arguments.js';
import { Cluster, type ClusterOptions } from './cluster.js';
import { expectBody, type Connection, type Timeouts } from './connection.js';
import { ClientError, hasCode } from './errors.js';
import { Failover, type FailoverOptions } from './failover.js';
import { tell } from './listeners.js';
import { Migrations } from './migrations.js';

const REDIRECTS_MAX = 20;

export interface BrokersSettings {
  readonly clusters: readonly ClusterOptions[];
  readonly timeouts: Timeouts;
  readonly failover: FailoverOptions;
  readonly discoveryIntervalMs: number;
  readonly onError: ((error: Error) => void) | undefined;
}

/** Finds topics, and the brokers that own them, in the cluster that the client is in. */
export class Brokers {
  readonly #closing = new AbortController();
  /** Aborts when the client closes, with a `closed` error as its reason. */
  readonly closed: AbortSignal = this.#closing.signal;
  readonly timeouts: Timeouts;
  readonly failover: Failover;
  readonly migrations: Migrations;
  /** Hidden from a log of a producer or consumer, since it holds the tokens. */
  readonly #settings: BrokersSettings;
  #nextChannelId = 0;

  constructor(settings: BrokersSettings) {
    this.#settings = settings;
    this.timeouts = settings.timeouts;
    const [first, ...rest] = settings.clusters.map((options, index) => new Cluster(index, options, this.timeouts));
    if (first === undefined) throw new ClientError('invalidArgument', 'the list of service URLs is empty');
    this.failover = new Failover([first, ...rest], settings.failover, this.closed);
    this.migrations = new Migrations(this.failover);
    setMaxListeners(0, this.closed);
  }

  /** Producers and consumers draw from one series, so an id alone finds either. */
  newChannelId(): number {
    return this.#nextChannelId++;
  }

  /** The topic's partitions, or the topic itself if it has none. */
  async partitionsOf(topic: TopicName): Promise<TopicName[]> {
    if (topic.partition >= 0) return [topic];
    const answer = await this.ask((requestId) => ({ partitions: { topic: topic.full, requestId } }), topic);
    const { partitions } = expectBody(answer.partitionsResponse);
    return partitions === 0 ? [topic] : Array.from({ length: partitions }, (_, index) => topic.partitionName(index));
  }

  /** For what any broker can answer. */
  ask(build: (requestId: number) => OutgoingCommand, about?: TopicName): Promise<Command> {
    return this.withRetries(async () => (await this.migrations.anyHost(about)).request(build));
  }

  async ownerOf(topic: TopicName): Promise<Connection> {
    const host = await this.migrations.anyHost(topic);
    const { cluster } = host;
    let connection = host;
    let authoritative = false;
    for (let redirects = 0; redirects <= REDIRECTS_MAX; redirects++) {
      const answer = await connection.request((requestId) => ({
        lookup: { topic: topic.full, requestId, authoritative },
      }));
      const found = expectBody(answer.lookupResponse);
      const broker = addressOf(found, cluster.credentials.isTls);
      connection = await (found.proxyThroughServiceUrl
        ? cluster.connect(host.address, broker)
        : cluster.connect(broker));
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

  /** Looks for new partitions or topics now and then, until the signal aborts or the client closes. */
  async keepDiscovering(signal: AbortSignal, discover: () => Promise<void>): Promise<void> {
    const stopped = AbortSignal.any([signal, this.closed]);
    for (;;) {
      await pause(this.#settings.discoveryIntervalMs, stopped);
      if (stopped.aborted) return;
      await discover().catch(this.report);
    }
  }

  /** For a failure of work that no call is waiting for. */
  readonly report = (error: unknown): void => {
    if (!hasCode(error, 'closed')) tell(this.#settings.onError, toError(error));
  };

  close(): void {
    const closed = new ClientError('closed', 'the client is closed');
    this.#closing.abort(closed);
    for (const cluster of this.failover.clusters) cluster.leave(closed);
    this.migrations.close(closed);
  }
}

/** A client that was told to use TLS never follows a lookup to a plain port. */
function addressOf({ brokerUrl, brokerUrlTls, proxyThroughServiceUrl }: LookupResponse, isTls: boolean): Address {
  if (isTls && brokerUrlTls === '' && !proxyThroughServiceUrl) {
    throw new ClientError('notSupported', `the broker at ${brokerUrl} names no TLS address`);
  }
  return parseServiceUrl(isTls ? brokerUrlTls || brokerUrl : brokerUrl).hosts[0];
}
