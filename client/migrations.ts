import type { TopicName } from '../lib/log/names.js';
import type { TopicMigrated } from '../proto/generated/pulsar/TopicMigrated.js';
import type { Cluster } from './cluster.js';
import type { Connection } from './connection.js';
import { ClientError, hasCode } from './errors.js';
import type { Failover } from './failover.js';

/** Remembers the clusters that brokers have sent topics on to. */
export class Migrations {
  readonly #targets = new Map<string, Cluster>();
  readonly #byTopic = new Map<string, Cluster>();

  constructor(private readonly failover: Failover) {}

  /** A client that was told to use TLS never follows to a plain port. */
  note(topic: TopicName, from: Cluster, { brokerUrl, brokerUrlTls }: TopicMigrated): void {
    const { isTls } = from.credentials;
    const url = isTls ? brokerUrlTls : brokerUrl;
    if (!url.startsWith(isTls ? 'pulsar+ssl://' : 'pulsar://')) {
      const kind = isTls ? 'TLS' : 'plain';
      throw new ClientError('notSupported', `${topic.full} has migrated to a cluster that names no ${kind} address`);
    }
    const target = this.#targets.get(url) ?? from.successor(this.failover.clusters.length + this.#targets.size, url);
    this.#targets.set(url, target);
    for (const { full } of [topic, topic.base]) this.#byTopic.set(full, target);
  }

  /** Of the cluster to ask about the topic. If its target is out of reach, the client's own cluster may know better. */
  async anyHost(topic: TopicName | undefined): Promise<Connection> {
    try {
      const target = topic && this.#byTopic.get(topic.full);
      if (target !== undefined) return await target.anyHost();
    } catch (error) {
      if (!hasCode(error, 'unreachable')) throw error;
    }
    return this.failover.anyHost();
  }

  close(cause: ClientError): void {
    for (const target of this.#targets.values()) target.leave(cause);
  }
}
