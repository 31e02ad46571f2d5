import type { Follower, Page, Put, Stored, Transaction } from '../../../lib/metadata/store.js';
import { Process } from './kernel.js';
import type { Pipe } from './network.js';
import type { World } from './world.js';

const LEASE_MS = 3000;
const RENEWAL_MS = 500;

export interface Watch {
  readonly prefix: string;
  readonly pipe: Pipe;
  readonly follower: Follower;
  /** It misses changes, until it is sent a new listing. */
  isBroken: boolean;
}

export interface Lease {
  readonly put: Put;
  readonly holder: Process;
  renewedAtMs: number;
  hasLapsed: boolean;
}

/** Stands in for etcd: linearizable keys, with watches and leases. It loses nothing. */
export class MetadataServer {
  readonly process: Process;
  readonly watches = new Set<Watch>();
  readonly leases = new Set<Lease>();
  /** Until then it answers no one. */
  downUntilMs = 0;
  /** Until then some calls fail for their caller, and yet apply, at once or later. */
  flakyUntilMs = 0;
  /** Until then a host's watches are held up, while its other calls work. */
  readonly watchesLagUntilMs = new Map<string, number>();
  readonly #items = new Map<string, Stored>();
  #revision = 1;

  constructor(
    private readonly world: World,
    host: string,
  ) {
    this.process = new Process(host);
    this.#tick();
  }

  get isDown(): boolean {
    return this.world.kernel.nowMs < this.downUntilMs;
  }

  get(key: string): Stored | undefined {
    return this.#items.get(key);
  }

  page(prefix: string, from: string, limit: number): Page {
    const items: Stored[] = [];
    for (const item of this.#items.values()) if (item.key.startsWith(prefix) && item.key >= from) items.push(item);
    items.sort((one, other) => (one.key < other.key ? -1 : 1));
    return { items: items.slice(0, limit), revision: this.#revision };
  }

  transact({ guards = [], puts = [], deletes = [] }: Transaction): number | undefined {
    if (guards.some(({ key, revision }) => (this.#items.get(key)?.revision ?? 0) !== revision)) return undefined;
    const deleted = deletes.filter((key) => this.#items.delete(key));
    if (puts.length + deleted.length === 0) return this.#revision;
    const revision = ++this.#revision;
    for (const { key, value } of puts) this.#items.set(key, { key, value, revision });
    for (const { key, value } of puts) this.#announce(key, value);
    for (const key of deleted) this.#announce(key, undefined);
    return revision;
  }

  /** Sends the listing that a watch starts from. */
  reset(watch: Watch): void {
    const { items, revision } = this.page(watch.prefix, watch.prefix, Infinity);
    watch.isBroken = false;
    watch.pipe.send(() => {
      watch.follower.reset(items, revision);
    });
  }

  grant(lease: Lease): void {
    // A key has one lease, so an earlier run's no longer takes it away.
    for (const other of this.leases) if (other.put.key === lease.put.key) this.leases.delete(other);
    this.leases.add(lease);
    lease.hasLapsed = false;
    lease.renewedAtMs = this.world.kernel.nowMs;
    this.transact({ puts: [lease.put] });
  }

  revoke(lease: Lease): void {
    if (this.leases.delete(lease)) this.transact({ deletes: [lease.put.key] });
  }

  #announce(key: string, value: Buffer | undefined): void {
    const revision = this.#revision;
    this.world.trace(`${value ? 'put' : 'deleted'} ${key}`);
    this.world.facts.emit('stored', key, value);
    for (const { prefix, pipe, follower, isBroken } of this.watches) {
      if (isBroken || !key.startsWith(prefix) || !pipe.to.isAlive) continue;
      pipe.send(() => {
        follower.change(key, value, revision);
      }, this.watchesLagUntilMs.get(pipe.to.host));
    }
  }

  #isInTouch({ isAlive, pausedUntilMs, host }: Process): boolean {
    const { kernel, network } = this.world;
    return isAlive && pausedUntilMs <= kernel.nowMs && network.canTalk(host, this.process.host);
  }

  readonly #tick = (): void => {
    const { kernel } = this.world;
    kernel.after(this.process, RENEWAL_MS, this.#tick);
    for (const lease of [...this.leases]) {
      if (this.isDown) {
        // As etcd does when it comes back.
        lease.renewedAtMs = kernel.nowMs;
      } else if (this.#isInTouch(lease.holder)) {
        lease.renewedAtMs = kernel.nowMs;
        if (lease.hasLapsed) this.grant(lease);
      } else if (!lease.hasLapsed && kernel.nowMs - lease.renewedAtMs >= LEASE_MS) {
        lease.hasLapsed = true;
        this.world.count('lease lapsed');
        this.transact({ deletes: [lease.put.key] });
      }
    }
    for (const watch of this.watches) {
      if (!watch.pipe.to.isAlive) this.watches.delete(watch);
      else if (this.isDown) watch.isBroken = true;
      else if (watch.isBroken && this.#isInTouch(watch.pipe.to)) this.reset(watch);
    }
  };
}
