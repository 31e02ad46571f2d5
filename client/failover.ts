import { pause } from '../lib/runtime/async.js';
import { checkInteger } from './arguments.js';
import type { Cluster } from './cluster.js';
import type { Connection } from './connection.js';
import { ClientError, hasCode } from './errors.js';
import { tell } from './listeners.js';

const CHECKS_PER_DELAY = 4;

export interface FailoverOptions {
  /** How long a cluster must be out of reach before the client leaves it. 10 s by default. */
  afterMs?: number;
  /** How long an earlier cluster of the list must answer before the client returns to it. 60 s by default. */
  backAfterMs?: number;
  /**
   * How far a reader goes back from the last message that it read, where its id means nothing. It skips what
   * replication held up for longer. By default it goes back to its start, and skips nothing.
   */
  readerRewindMs?: number;
  onMove?: (serviceUrl: string) => void;
}

/** Something with requests under way, which a planned move lets finish. */
export interface Traveller {
  prepareToMove(): Promise<void>;
}

/** Keeps the client in the first cluster of its list that answers. */
export class Failover {
  current: Cluster;
  readonly travellers = new Set<Traveller>();
  readonly readerRewindMs: number | undefined;
  readonly #afterMs: number;
  readonly #backAfterMs: number;
  readonly #health = new Map<Cluster, { readonly isUp: boolean; readonly sinceMs: number }>();
  #isWatching = false;

  constructor(
    readonly clusters: readonly [Cluster, ...Cluster[]],
    private readonly options: FailoverOptions,
    private readonly closed: AbortSignal,
  ) {
    [this.current] = clusters;
    this.#afterMs = checkInteger('failover.afterMs', options.afterMs ?? 10_000);
    this.#backAfterMs = checkInteger('failover.backAfterMs', options.backAfterMs ?? 60_000);
    const { readerRewindMs } = options;
    if (readerRewindMs !== undefined) this.readerRewindMs = checkInteger('failover.readerRewindMs', readerRewindMs);
  }

  get isPossible(): boolean {
    return this.clusters.length > 1;
  }

  async anyHost(): Promise<Connection> {
    const cluster = this.current;
    if (!this.isPossible) return cluster.anyHost();
    try {
      const connection = await cluster.anyHost();
      if (!this.#isWatching) void this.#watch();
      return connection;
    } catch (cause) {
      if (!hasCode(cause, 'unreachable')) throw cause;
      // A client that has yet to connect leaves nothing behind, so it need not wait.
      if (!this.#isWatching) await this.#leave(cluster);
      if (this.#isWatching || this.current !== cluster) throw new ClientError('unavailable', cause.message, { cause });
      throw new ClientError('unreachable', `${cause.message}; no other cluster answers either`, { cause });
    }
  }

  async #watch(): Promise<void> {
    this.#isWatching = true;
    for (;;) {
      await pause(Math.min(this.#afterMs, this.#backAfterMs) / CHECKS_PER_DELAY, this.closed);
      if (this.closed.aborted) return;
      const { current } = this;
      const earlier = this.clusters.slice(0, current.index);
      await Promise.all([current, ...earlier].map((cluster) => this.#check(cluster)));
      const preferred = earlier.find((cluster) => this.#hasBeen(true, cluster, this.#backAfterMs));
      if (this.#hasBeen(false, current, this.#afterMs)) await this.#leave(current);
      else if (preferred !== undefined) await this.#returnTo(preferred);
    }
  }

  async #check(cluster: Cluster): Promise<void> {
    const sinceMs = performance.now();
    const isUp = await cluster.answers();
    if (this.#health.get(cluster)?.isUp !== isUp) this.#health.set(cluster, { isUp, sinceMs });
  }

  #hasBeen(isUp: boolean, cluster: Cluster, durationMs: number): boolean {
    const health = this.#health.get(cluster);
    return health?.isUp === isUp && performance.now() - health.sinceMs >= durationMs;
  }

  async #leave(failed: Cluster): Promise<void> {
    if (this.closed.aborted) return;
    const others = this.clusters.filter((cluster) => cluster !== failed);
    for (const { cluster, answers } of others.map((cluster) => ({ cluster, answers: cluster.answers() }))) {
      if ((await answers) && this.current === failed) this.#moveTo(cluster);
      if (this.current !== failed) return;
    }
  }

  /** What the present cluster confirms in time is not sent to the next one again. */
  async #returnTo(cluster: Cluster): Promise<void> {
    const done = new AbortController();
    await Promise.race([
      Promise.all(Array.from(this.travellers, (traveller) => traveller.prepareToMove())),
      pause(this.current.timeouts.connectTimeoutMs, AbortSignal.any([done.signal, this.closed])),
    ]);
    done.abort();
    this.#moveTo(cluster);
  }

  #moveTo(cluster: Cluster): void {
    if (this.closed.aborted) return;
    const left = this.current;
    this.current = cluster;
    this.#health.clear();
    cluster.enter();
    left.leave(new ClientError('disconnected', `the client has moved to ${cluster.serviceUrl}`));
    tell(this.options.onMove, cluster.serviceUrl);
  }
}
