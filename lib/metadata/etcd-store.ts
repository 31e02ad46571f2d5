import { setMaxListeners } from 'node:events';
import { Range, type ICompare, type IKeyValue, type IRequestOp, type ITxnResponse } from 'etcd3';
import type { Logger } from 'pino';
import { keepRunning, pause } from '../runtime/async.js';
import { messageOf, SetupError } from '../runtime/errors.js';
import { ReadBatches, WriteBatches } from './etcd-batches.js';
import { Lease, LEASE_ATTEMPT_MS, LEASE_SECONDS, Renewals } from './etcd-lease.js';
import { EtcdMembers, type Send } from './etcd-members.js';
import { scanRanges } from './etcd-scan.js';
import type { EtcdTls } from './etcd-tls.js';
import { watchAfter } from './etcd-watch.js';
import {
  MetadataUnavailableError,
  scanPages,
  type DumpableStore,
  type Follower,
  type Page,
  type Put,
  type Stored,
  type Transaction,
} from './store.js';

const HEARTBEAT_MS = 500;
/** A silence that may have let leases lapse. */
const OUTAGE_MS = 2000;
const RENEWALS_PER_CHECK = 6;

/** A key whose value tells this store from any other. */
export interface Pin extends Put {
  /** Says what has become of the store, given the key's present value. */
  explain(found: Buffer | undefined): string;
}

function toStored(pair: IKeyValue): Stored {
  return { key: pair.key.toString(), value: pair.value, revision: Number(pair.mod_revision) };
}

/** Uses the library's plain RPCs: its own leases and watches report a break late or never. */
export class EtcdStore implements DumpableStore {
  readonly #members: EtcdMembers;
  readonly #renewals: Renewals;
  /** With no other member to move to, a renewal says as much as a probe. */
  readonly #isLone: boolean;
  readonly #reads = new ReadBatches((guards, reads) => this.#run(guards, reads, (send) => this.#members.ask(send)));
  readonly #writes = new WriteBatches((guards, writes) =>
    this.#run(guards, writes, (send) => this.#members.tell(send, () => this.#probe())),
  );
  readonly #closing = new AbortController();
  readonly closed: AbortSignal = this.#closing.signal;
  #pinned: { pin: Pin; onLost: (error: SetupError) => void } | undefined;
  #highestRevision = 0;
  #answeredAtMs = performance.now();
  #settlesAtMs = 0;
  #probing: Promise<unknown> | undefined;
  #resting: Promise<void> | undefined;

  private constructor(
    endpoints: string[],
    private readonly logger: Logger,
    tls: EtcdTls | undefined,
  ) {
    setMaxListeners(0, this.closed);
    this.#members = new EtcdMembers(endpoints, tls);
    this.#renewals = new Renewals(this.#members);
    this.#isLone = endpoints.length === 1;
  }

  static async connect(endpoints: string[], logger: Logger, tls?: EtcdTls): Promise<EtcdStore> {
    const store = new EtcdStore(endpoints, logger, tls);
    try {
      await store.#probe();
    } catch (error) {
      await store.close();
      throw new SetupError(messageOf(error));
    }
    store.#settlesAtMs = 0;
    void store.#beat();
    return store;
  }

  get isSettling(): boolean {
    const nowMs = performance.now();
    return nowMs - this.#answeredAtMs > OUTAGE_MS || nowMs < this.#settlesAtMs;
  }

  /** From here on every read and write compares the pin. If that fails, or etcd has gone back in time, the store closes. */
  pin(pin: Pin, onLost: (error: SetupError) => void): void {
    this.#pinned = { pin, onLost };
  }

  async get(key: string): Promise<Stored | undefined> {
    const [pair] = (await this.#reads.range({ key: Buffer.from(key) })).pairs;
    return pair && toStored(pair);
  }

  async page(prefix: string, from: string, limit: number): Promise<Page> {
    const request = { key: Buffer.from(from), range_end: Range.prefix(prefix).end, limit };
    const { pairs, revision } = await this.#reads.range(request);
    return { items: pairs.map(toStored), revision };
  }

  async *scan(prefix: string, from: string): AsyncGenerator<Page> {
    for await (const { pairs, revision } of scanRanges((range) => this.#reads.range(range), prefix, from)) {
      yield { items: pairs.map(toStored), revision };
    }
  }

  async count(prefix: string, from = prefix): Promise<number> {
    const request = { key: Buffer.from(from), range_end: Range.prefix(prefix).end, count_only: true };
    return (await this.#reads.range(request)).count;
  }

  async *dump(prefix: string): AsyncGenerator<Page> {
    let revision = 0;
    for await (const page of scanRanges((range) => this.#reads.range({ ...range, revision }), prefix)) {
      revision ||= page.revision;
      yield { items: page.pairs.filter(({ lease }) => lease === '0').map(toStored), revision };
    }
  }

  transact(transaction: Transaction): Promise<number | undefined> {
    return this.#writes.transact(transaction);
  }

  async follow(prefix: string, follower: Follower, signal: AbortSignal): Promise<void> {
    const stopped = AbortSignal.any([signal, this.closed]);
    let resumeAt: number | undefined = await this.#reset(prefix, follower);
    const watch = async (): Promise<void> => {
      const revision = resumeAt ?? (await this.#reset(prefix, follower));
      resumeAt = undefined;
      await watchAfter(this.#members, prefix, revision, follower, stopped);
    };
    void keepRunning(stopped, watch, (error, failures) => {
      if (failures === 0) this.logger.warn({ prefix }, `a watch on etcd broke: ${messageOf(error)}`);
    });
  }

  async hold(put: Put): Promise<() => Promise<void>> {
    const releasing = new AbortController();
    const stopped = AbortSignal.any([releasing.signal, this.closed]);
    let lease = await this.#putUnderLease(put);
    const renew = async (): Promise<void> => {
      for (let renewals = 0; !stopped.aborted; renewals++) {
        // A put that was given up may have been applied late, and have tied the key to a lease that no one renews.
        const isHeld =
          (await lease.renew(this.#renewals)) && (renewals % RENEWALS_PER_CHECK > 0 || (await this.get(put.key)));
        if (!isHeld && !releasing.signal.aborted) lease = await this.#putUnderLease(put);
        if (isHeld && this.#isLone) this.#noteAnswer();
        await this.#nextBeat();
      }
    };
    void keepRunning(stopped, renew, (error, failures) => {
      if (failures === 0) this.logger.warn({ key: put.key }, `cannot renew a lease: ${messageOf(error)}`);
    });
    return () => {
      releasing.abort();
      return lease.revoke();
    };
  }

  close(): Promise<void> {
    this.#closing.abort();
    this.#members.close();
    return Promise.resolve();
  }

  /** A read needs a quorum, so this finds out a member that is frozen or cut off, even while nothing else is asked. */
  async #beat(): Promise<void> {
    while (!this.closed.aborted) {
      const isHeardOf = this.#isLone && performance.now() - this.#answeredAtMs < 1.5 * HEARTBEAT_MS;
      if (!isHeardOf) await this.#probe().catch(() => undefined);
      await this.#nextBeat();
    }
  }

  /** One for the probe and every lease, so that an idle process, and etcd, wake once for them all. */
  #nextBeat(): Promise<void> {
    return (this.#resting ??= pause(HEARTBEAT_MS, this.closed).finally(() => (this.#resting = undefined)));
  }

  #probe(): Promise<unknown> {
    return (this.#probing ??= this.get('geminga').finally(() => (this.#probing = undefined)));
  }

  async #run(
    guards: ICompare[],
    success: IRequestOp[],
    deliver: (send: Send<ITxnResponse>) => Promise<ITxnResponse>,
  ): Promise<ITxnResponse> {
    const pin = this.#pinned?.pin;
    const key = Buffer.from(pin?.key ?? '');
    const compare: ICompare[] = pin ? [{ key, target: 'Value', result: 'Equal', value: pin.value }, ...guards] : guards;
    const failure = pin ? [{ request_range: { key } }] : [];
    const seenRevision = this.#highestRevision;
    const reply = await deliver(({ kv }, options) => kv.txn({ compare, success, failure }, options));
    const revision = Number(reply.header.revision);
    if (pin && !reply.succeeded) {
      const found = reply.responses[0]?.response_range.kvs[0]?.value;
      if (!found?.equals(pin.value)) this.#lose(pin.explain(found));
    }
    if (pin && revision < seenRevision) {
      this.#lose(
        `etcd has been rolled back from revision ${seenRevision} to ${revision}: ` +
          'run "geminga metadata backup" on it, and then "geminga metadata restore --force"',
      );
    }
    this.#highestRevision = Math.max(this.#highestRevision, revision);
    this.#noteAnswer();
    return reply;
  }

  #noteAnswer(): void {
    const nowMs = performance.now();
    if (nowMs - this.#answeredAtMs > OUTAGE_MS) this.#settlesAtMs = nowMs + LEASE_SECONDS * 1000;
    this.#answeredAtMs = nowMs;
  }

  #lose(message: string): never {
    if (!this.closed.aborted) {
      void this.close();
      this.#pinned?.onLost(new SetupError(message));
    }
    throw new MetadataUnavailableError(message);
  }

  /** Resolves to the first page's revision: watching from there replays whatever later pages missed. */
  async #reset(prefix: string, follower: Follower): Promise<number> {
    if (follower.wantsChangesOnly) {
      const { revision } = await this.#reads.range({ key: Buffer.from(prefix) });
      follower.reset([], revision);
      return revision;
    }
    const items: Stored[] = [];
    let revision = Infinity;
    for await (const page of scanPages(this, prefix)) {
      items.push(...page.items);
      revision = Math.min(revision, page.revision);
    }
    follower.reset(items, revision);
    return revision;
  }

  async #putUnderLease({ key, value }: Put): Promise<Lease> {
    const lease = await Lease.grant(this.#members);
    const put = { request_put: { key: Buffer.from(key), value, lease: lease.id } };
    await this.#run([], [put], (send) => this.#members.ask(send, LEASE_ATTEMPT_MS));
    return lease;
  }
}
