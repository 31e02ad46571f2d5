import assert from 'node:assert/strict';
import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ProcessEntry } from '../../cli/local/cluster-file.js';
import { Client } from '../../client/index.js';
import { Admin } from '../../test/support/admin.js';
import type { LocalCluster } from '../../test/support/local-cluster.js';
import { residentMegabytes } from '../../test/support/memory.js';
import { REGION, withCluster } from '../reliability/with-cluster.js';

export const BROKER = 'broker-1';
export const ROLES = ['broker', 'bookie', 'offloader', 'metadata'] as const;
/** A node gathers its metrics at most once a second. */
const METRICS_AGE_MS = 1100;
const LOG_TAIL_BYTES = 2000;

type Role = ProcessEntry['role'];

export const seconds = (timeMs: number): string => `${(timeMs / 1000).toFixed(2)} s`;

/** One region with one broker and three bookies, and the ways to look at its processes. */
export class Rig {
  readonly serviceUrl: string;
  readonly admin: Admin;

  constructor(readonly cluster: LocalCluster) {
    const { serviceUrl, adminUrl } = cluster.region(REGION);
    this.serviceUrl = serviceUrl;
    this.admin = new Admin(adminUrl);
  }

  get brokerPid(): number {
    return this.#pidOf(BROKER);
  }

  async withClient<Result>(work: (client: Client) => Promise<Result>): Promise<Result> {
    const client = new Client({ serviceUrl: this.serviceUrl });
    return work(client).finally(() => client.close());
  }

  /** Of the role's largest process. */
  megabytes(role: Role): Promise<number> {
    return this.#most(role, residentMegabytes);
  }

  descriptors(role: Role): Promise<number> {
    return this.#most(role, async (pid) => (await readdir(`/proc/${pid}/fd`)).length);
  }

  /** Scrapes the role's processes, no earlier than this call. The result sums a metric over them. */
  async metrics(role: Role): Promise<(name: string, ifMissing?: number) => number> {
    if (role !== 'metadata') await sleep(METRICS_AGE_MS);
    const urls =
      role === 'metadata'
        ? this.cluster.etcdEndpoints(REGION).map((endpoint) => `${endpoint}/metrics`)
        : this.cluster.processes(REGION, role).map(({ metricsUrl }) => metricsUrl ?? assert.fail());
    const pages = await Promise.all(urls.map(async (url) => (await fetch(url)).text()));
    return (name, ifMissing) => {
      const series = [...pages.join('\n').matchAll(new RegExp(`^${name}(?:\\{.*\\})? (\\S+)`, 'gm'))];
      if (series.length === 0) return ifMissing ?? assert.fail(`no ${role} has the metric ${name}`);
      return series.reduce((sum, [, value]) => sum + Number(value), 0);
    };
  }

  async #most(role: Role, measure: (pid: number) => Promise<number>): Promise<number> {
    const pids = this.cluster.processes(REGION, role).map(({ name }) => this.#pidOf(name));
    return Math.max(...(await Promise.all(pids.map(measure))));
  }

  #pidOf(name: string): number {
    return this.cluster.pid(REGION, name) ?? assert.fail(`${name} is not running`);
  }
}

/** After a failure it prints the ends of the logs, which are removed with the cluster. */
export function withRig<Result>(work: (rig: Rig) => Promise<Result>): Promise<Result> {
  return withCluster({ brokers: 1, bookies: 3, metrics: true }, async (cluster) => {
    try {
      return await work(new Rig(cluster));
    } catch (error) {
      for (const { name, log } of cluster.region(REGION).processes) {
        const start = Math.max(0, (await stat(log)).size - LOG_TAIL_BYTES);
        console.error(`The end of ${name}'s log:\n${await text(createReadStream(log, { start }))}`);
      }
      throw error;
    }
  });
}
