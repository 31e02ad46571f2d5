import type { TopicName } from '../lib/log/names.js';
import { backoffMs, deferred, mapConcurrently, pause, type Deferred } from '../lib/runtime/async.js';
import { toError } from '../lib/runtime/errors.js';
import type { Command, OutgoingCommand } from '../lib/wire/commands.js';
import type { TopicMigrated } from '../proto/generated/pulsar/TopicMigrated.js';
import type { Brokers } from './brokers.js';
import type { Connection } from './connection.js';
import { ClientError, hasCode } from './errors.js';
import type { Traveller } from './failover.js';
import { isSameSite, type Provenance } from './message-id.js';

/** A producer's or consumer's place on one connection. */
export interface Link {
  readonly connection: Connection;
  readonly id: number;
  /** Of the message ids that come over it. */
  readonly provenance: Provenance;
}

export interface Attachable extends Partial<Traveller> {
  /** The id under which to attach next. */
  channelId(): number;
  /** Asks the broker to take it on. */
  attach(link: Link): Promise<void>;
  closeCommand(id: number, requestId: number): OutgoingCommand;
  onCommand(command: Command, payload: Buffer, link: Link): void;
  onAttached(link: Link): void;
  onDetached?(): void;
  /** The broker has no room for it now. It goes on asking. */
  onFull?(cause: ClientError): void;
  /** It is closed, or was refused for good. */
  onEnded(cause: Error): void;
}

/** Keeps a producer or consumer attached to whichever broker owns its topic. */
export class Attachment implements Traveller {
  link: Link | undefined;
  /** Whether it has last turned to another cluster or region than the one in which it was opened. */
  isAway = false;
  /** The one that the broker has yet to answer for. */
  #attaching: Link | undefined;
  /** Why there is no link. */
  #lastFailure: Error | undefined;
  #firstSite: Provenance | undefined;
  #failures = 0;
  #attachedAtMs = 0;
  readonly #ending = new AbortController();
  readonly #waiters = new Set<Deferred<Link>>();
  readonly #onClientClosed = (): void => {
    this.end(toError(this.brokers.closed.reason));
  };

  constructor(
    private readonly brokers: Brokers,
    private readonly topic: TopicName,
    private readonly owner: Attachable,
  ) {}

  get endedBy(): Error | undefined {
    return this.#ending.signal.aborted ? toError(this.#ending.signal.reason) : undefined;
  }

  /** Unlike later attempts, the first gives up at once if no host answers or the broker refuses. */
  async open(): Promise<void> {
    this.#ending.signal.throwIfAborted();
    this.brokers.closed.addEventListener('abort', this.#onClientClosed);
    this.brokers.failover.travellers.add(this);
    await this.brokers.withRetries(() => this.#attach());
  }

  async prepareToMove(): Promise<void> {
    await this.owner.prepareToMove?.();
  }

  /** Runs a request that is safe to repeat, again on the next link if this one is lost. */
  async run<Result>(request: (link: Link) => Promise<Result>): Promise<Result> {
    return this.brokers.withRetries(async () => request(this.link ?? (await this.attached())));
  }

  async attached(): Promise<Link> {
    this.#ending.signal.throwIfAborted();
    if (this.link !== undefined) return this.link;
    const { operationTimeoutMs } = this.brokers.timeouts;
    const waiter = deferred<Link>();
    const timer = setTimeout(() => {
      waiter.reject(this.timeout('no broker', operationTimeoutMs));
    }, operationTimeoutMs);
    this.#waiters.add(waiter);
    try {
      return await waiter.promise;
    } finally {
      clearTimeout(timer);
      this.#waiters.delete(waiter);
    }
  }

  /** Names what kept it from a broker, if anything did. */
  timeout(missing: string, durationMs: number): ClientError {
    const cause = this.#lastFailure;
    const reason = cause === undefined ? '' : `: ${cause.message}`;
    return new ClientError('timeout', `${missing} for ${this.topic.full} in ${durationMs} ms${reason}`, { cause });
  }

  async close(cause: Error): Promise<void> {
    const link = this.link ?? this.#attaching;
    this.end(cause);
    if (link !== undefined) await this.#release(link);
  }

  /** Gives up its place on the broker, and takes a new one. */
  relink(reason: string): void {
    const { link } = this;
    if (link === undefined) return;
    void this.#release(link);
    this.#onLost(new ClientError('disconnected', reason));
  }

  /** Stops without telling the broker. */
  end(cause: Error): void {
    if (this.#ending.signal.aborted) return;
    this.#ending.abort(cause);
    this.brokers.closed.removeEventListener('abort', this.#onClientClosed);
    this.brokers.failover.travellers.delete(this);
    this.link?.connection.removeChannel(this.link.id);
    this.link = undefined;
    for (const waiter of this.#waiters) waiter.reject(cause);
    this.owner.onEnded(cause);
  }

  async #attach(): Promise<void> {
    const connection = await this.brokers.ownerOf(this.topic);
    this.#ending.signal.throwIfAborted();
    const provenance = { topic: this.topic.full, cluster: connection.cluster.index, region: connection.region };
    this.isAway = !isSameSite(this.#firstSite, provenance);
    const link = { connection, id: this.owner.channelId(), provenance };
    // A notice or a close can come before the answer, or in the same read, before this function resumes.
    const earlyNotices: [Command, Buffer][] = [];
    let lostEarly = undefined as ClientError | undefined;
    connection.addChannel(link.id, {
      onCommand: (command, payload) => {
        if (this.link === link) this.owner.onCommand(command, payload, link);
        else if (command.activeConsumerChange ?? command.reachedEndOfTopic) earlyNotices.push([command, payload]);
      },
      onMigrated: (notice) => {
        this.#onMigrated(connection, notice);
      },
      onLost: (cause) => {
        if (this.link === link) this.#onLost(cause);
        else lostEarly = cause;
      },
    });
    this.#attaching = link;
    try {
      await this.owner.attach(link);
      this.#ending.signal.throwIfAborted();
      if (lostEarly !== undefined) throw lostEarly;
    } catch (error) {
      // The broker may have taken it on all the same, and would keep its name or its subscription busy.
      void this.#release(link);
      throw error;
    } finally {
      this.#attaching = undefined;
    }
    this.link = link;
    this.#firstSite ??= provenance;
    this.#lastFailure = undefined;
    this.#attachedAtMs = performance.now();
    this.owner.onAttached(link);
    for (const [command, payload] of earlyNotices) this.owner.onCommand(command, payload, link);
    for (const waiter of this.#waiters) waiter.resolve(link);
  }

  #onMigrated({ cluster }: Connection, notice: TopicMigrated): void {
    try {
      this.brokers.migrations.note(this.topic, cluster, notice);
    } catch (error) {
      this.end(toError(error));
    }
  }

  #onLost(cause: ClientError): void {
    this.link = undefined;
    this.#lastFailure = cause;
    this.owner.onDetached?.();
    // The back-off keeps growing for a broker that accepts and then drops at once.
    const healthyAfterMs = 1000;
    if (performance.now() - this.#attachedAtMs > healthyAfterMs) this.#failures = 0;
    void this.#reattach();
  }

  /** A seek closes the consumer on purpose, which is no reason to back off. */
  forgetFailures(): void {
    this.#failures = 0;
  }

  async #reattach(): Promise<void> {
    const { signal } = this.#ending;
    for (;;) {
      if (this.#failures++ > 0) await pause(backoffMs(this.#failures - 2), signal);
      if (signal.aborted) return;
      try {
        await this.#attach();
        return;
      } catch (error) {
        if (this.#isFinal(error)) this.end(error);
        if (hasCode(error, 'full')) this.owner.onFull?.(error);
        this.#lastFailure = toError(error);
      }
    }
  }

  /** "Busy" passes: it is this client's own earlier link, until the broker sees that it is dead. So may a bad token. */
  #isFinal(error: unknown): error is ClientError {
    // The topic may not have reached this cluster yet, and is still there in the first.
    if (hasCode(error, 'notFound')) return !this.isAway;
    const isRefusal = hasCode(error, 'notAllowed', 'notSupported', 'invalidArgument');
    return isRefusal && error.serverError !== 'AuthenticationError';
  }

  /** A failure needs no action: a broker frees whatever was on a connection that has ended. */
  async #release({ connection, id }: Link): Promise<void> {
    connection.removeChannel(id);
    await connection.request((requestId) => this.owner.closeCommand(id, requestId)).catch(() => undefined);
  }
}

interface Openable {
  open(): Promise<void>;
  close(): Promise<void>;
}

/** Opens all the partitions, or leaves none open. */
export async function openAll(partitions: readonly Openable[], concurrency = Infinity): Promise<void> {
  try {
    await mapConcurrently(partitions, concurrency, (partition) => partition.open());
  } catch (error) {
    await Promise.all(partitions.map((partition) => partition.close()));
    throw error;
  }
}
