import assert from 'node:assert/strict';
import type { ProcessEntry } from '../../cli/local/cluster-file.js';
import { isEtcdHealthy } from '../../cli/local/etcd.js';
import { TopicName } from '../../lib/log/names.js';
import type { Region } from '../../lib/metadata/region.js';
import { ShardMap } from '../../lib/metadata/shard-map.js';
import { messageOf } from '../../lib/runtime/errors.js';
import { eventually } from '../support/eventually.js';
import type { LocalCluster } from '../support/local-cluster.js';
import { PATIENCE_MS } from './workload.js';

/** A lookup waits for up to 5 s for a silent owner. */
const LOOKUP_MS_MAX = 10_000;

/** A region's processes, handled as a supervisor would. */
export class Fleet {
  /** Stopped on purpose, or given a reason to stop. */
  readonly #excused = new Set<string>();

  private constructor(
    readonly cluster: LocalCluster,
    readonly region: Region,
    private readonly shardMap: ShardMap,
  ) {}

  static async open(cluster: LocalCluster, name: string): Promise<Fleet> {
    const region = await cluster.openMetadata(name);
    return new Fleet(cluster, region, await ShardMap.open(region, region.store.closed));
  }

  all(role: ProcessEntry['role']): ProcessEntry[] {
    return this.cluster.processes(this.region.name, role);
  }

  /** It asks the brokers first, but for a frozen one, since a topic that no one wants gets no new owner. */
  ownerOf(topic: string, frozen?: ProcessEntry): Promise<ProcessEntry> {
    const shard = String(this.shardMap.shardOf(TopicName.parse(topic)));
    const { adminUrl = '' } = this.all('broker').find(({ name }) => name !== frozen?.name) ?? {};
    return eventually(async () => {
      const signal = AbortSignal.timeout(LOOKUP_MS_MAX);
      await (await fetch(`${adminUrl}/lookup/v2/topic/persistent/${topic}`, { signal, redirect: 'manual' })).text();
      const row = (await this.region.shards.get(shard)) ?? assert.fail(`${topic} has no owner`);
      return this.cluster.processAt(row.value.broker);
    }, PATIENCE_MS);
  }

  excuse({ name }: ProcessEntry): void {
    this.#excused.add(name);
  }

  checkNoneHasEnded(): void {
    for (const { name, log } of this.cluster.region(this.region.name).processes) {
      assert(
        this.#excused.has(name) || this.cluster.pid(this.region.name, name),
        `a process has ended by itself: see ${log}`,
      );
    }
  }

  async kill(entry: ProcessEntry): Promise<void> {
    const mayHaveEnded = this.#excused.has(entry.name);
    this.excuse(entry);
    await this.cluster.kill(this.region.name, entry.name).catch((error: unknown) => {
      if (!mayHaveEnded || this.cluster.pid(this.region.name, entry.name)) throw error;
    });
  }

  async killAll(entries = this.cluster.region(this.region.name).processes): Promise<void> {
    await Promise.all(entries.map((entry) => this.kill(entry)));
  }

  async startAll(entries = this.cluster.region(this.region.name).processes): Promise<void> {
    await Promise.all(entries.map((entry) => this.start(entry)));
  }

  async whileFrozen({ name }: ProcessEntry, wait: () => Promise<unknown>): Promise<void> {
    this.cluster.signal(this.region.name, name, 'SIGSTOP');
    try {
      await wait();
    } finally {
      this.cluster.signal(this.region.name, name, 'SIGCONT');
    }
  }

  async start(entry: ProcessEntry): Promise<void> {
    await (entry.role === 'metadata' ? this.#startEtcd(entry) : this.#startService(entry));
    this.#excused.delete(entry.name);
  }

  async #startEtcd({ name, command }: ProcessEntry): Promise<void> {
    this.cluster.restart(this.region.name, name);
    const endpoint = /--listen-client-urls=(\S+)/.exec(command.join(' '))?.[1] ?? '';
    await eventually(async () => {
      assert(await isEtcdHealthy(endpoint), `${name} is not healthy`);
    }, PATIENCE_MS);
  }

  /** The only good reason not to start is that etcd is down just then. */
  async #startService({ name }: ProcessEntry): Promise<void> {
    for (const deadlineMs = performance.now() + PATIENCE_MS; ;) {
      try {
        await this.cluster.restartAndWait(this.region.name, name);
        return;
      } catch (error) {
        if (!messageOf(error).includes('cannot reach etcd') || performance.now() > deadlineMs) throw error;
      }
    }
  }
}
