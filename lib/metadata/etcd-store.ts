import { setMaxListeners } from 'node:events';
import { noop } from 'cockatiel';
import { Etcd3, Range, type IDuplexStream, type IKeyValue } from 'etcd3';
import type { Logger } from 'pino';
import { deferred, keepRunning } from '../runtime/async.js';
import { messageOf, SetupError, toError } from '../runtime/errors.js';
import { channelOptions } from '../runtime/grpc.js';
import {
  MetadataUnavailableError,
  scanPages,
  type Follower,
  type MetadataStore,
  type Page,
  type Put,
  type Stored,
  type Transaction,
} from './store.js';

const CALL_TIMEOUT_MS = 5000;
/** How long a dead node stays listed, and so how soon its work is taken over. Safety does not depend on it. */
const LEASE_SECONDS = 3;
const RENEWAL_MS = 500;

function toStored(pair: IKeyValue): Stored {
  return { key: pair.key.toString(), value: pair.value, revision: Number(pair.mod_revision) };
}

function connectTo(endpoints: string[]): Etcd3 {
  return new Etcd3({
    hosts: endpoints,
    grpcOptions: channelOptions,
    // A hidden retry would report a write that was applied as a failed comparison.
    faultHandling: { global: noop, host: () => noop },
    defaultCallOptions: ({ isStream }) => (isStream ? {} : { deadline: Date.now() + CALL_TIMEOUT_MS }),
  });
}

/** Uses the library's plain RPCs: its own leases and watches report a break late or never. */
export class EtcdStore implements MetadataStore {
  readonly #client: Etcd3;
  readonly #closing = new AbortController();
  readonly closed: AbortSignal = this.#closing.signal;

  private constructor(
    private readonly endpoints: string[],
    private readonly logger: Logger,
  ) {
    setMaxListeners(0, this.closed);
    this.#client = connectTo(endpoints);
  }

  static async connect(endpoints: string[], logger: Logger): Promise<EtcdStore> {
    const store = new EtcdStore(endpoints, logger);
    try {
      await store.get('geminga');
      return store;
    } catch (error) {
      await store.close();
      throw new SetupError(messageOf(error));
    }
  }

  async get(key: string): Promise<Stored | undefined> {
    const { kvs } = await this.#read(() => this.#client.kv.range({ key: Buffer.from(key) }));
    return kvs[0] && toStored(kvs[0]);
  }

  async page(prefix: string, from: string, limit: number): Promise<Page> {
    const request = { key: Buffer.from(from), range_end: Range.prefix(prefix).end, limit };
    const { kvs, header } = await this.#read(() => this.#client.kv.range(request));
    return { items: kvs.map(toStored), revision: Number(header.revision) };
  }

  async transact({ guards = [], puts = [], deletes = [] }: Transaction): Promise<number | undefined> {
    const { succeeded, header } = await this.#call(() =>
      this.#client.kv.txn({
        compare: guards.map(({ key, revision }) => ({
          key: Buffer.from(key),
          target: 'Mod',
          result: 'Equal',
          mod_revision: revision,
        })),
        success: [
          ...puts.map(({ key, value }) => ({ request_put: { key: Buffer.from(key), value } })),
          ...deletes.map((key) => ({ request_delete_range: { key: Buffer.from(key) } })),
        ],
      }),
    );
    return succeeded ? Number(header.revision) : undefined;
  }

  async follow(prefix: string, follower: Follower, signal: AbortSignal): Promise<void> {
    const stopped = AbortSignal.any([signal, this.closed]);
    let resumeAt: number | undefined = await this.#reset(prefix, follower);
    const watch = async (): Promise<void> => {
      const revision = resumeAt ?? (await this.#reset(prefix, follower));
      resumeAt = undefined;
      await this.#withOwnClient((client) => watchAfter(client, prefix, revision, follower, stopped));
    };
    void keepRunning(stopped, watch, (error, failures) => {
      if (failures === 0) this.logger.warn({ prefix }, `a watch on etcd broke: ${messageOf(error)}`);
    });
  }

  async hold(put: Put): Promise<() => Promise<void>> {
    const releasing = new AbortController();
    const stopped = AbortSignal.any([releasing.signal, this.closed]);
    let lease = await this.#putUnderLease(put);
    let lapsed = false;
    const renew = async (): Promise<void> => {
      if (lapsed) lease = await this.#putUnderLease(put);
      lapsed = false;
      await this.#withOwnClient((client) => renewUntilLapsed(client, lease, stopped));
      lapsed = true;
    };
    const renewing = keepRunning(stopped, renew, (error, failures) => {
      if (failures === 0) this.logger.warn({ key: put.key }, `cannot renew a lease: ${messageOf(error)}`);
    });
    return async () => {
      releasing.abort();
      await renewing;
      // If this fails, the lease runs out by itself.
      await this.#call(() => this.#client.leaseClient.leaseRevoke({ ID: lease })).catch(() => undefined);
    };
  }

  close(): Promise<void> {
    this.#closing.abort();
    this.#client.close();
    return Promise.resolve();
  }

  async #call<Reply>(send: () => Promise<Reply>): Promise<Reply> {
    try {
      return await send();
    } catch (cause) {
      const reason = /ECONNREFUSED/.test(messageOf(cause)) ? 'connection refused' : messageOf(cause).split('\n')[0];
      throw new MetadataUnavailableError(`cannot reach etcd at ${this.endpoints.join(', ')}: ${reason}`, { cause });
    }
  }

  /** The library picks a member at random for each call, so a read that hits a dead one tries again. */
  async #read<Reply>(send: () => Promise<Reply>): Promise<Reply> {
    for (let triesLeft = 4 * (this.endpoints.length - 1); ; triesLeft--) {
      try {
        return await this.#call(send);
      } catch (error) {
        if (triesLeft === 0) throw error;
      }
    }
  }

  /** Resolves to the first page's revision: watching from there replays whatever later pages missed. */
  async #reset(prefix: string, follower: Follower): Promise<number> {
    const items: Stored[] = [];
    let revision = Infinity;
    for await (const page of scanPages(this, prefix)) {
      items.push(...page.items);
      revision = Math.min(revision, page.revision);
    }
    follower.reset(items, revision);
    return revision;
  }

  /** On any failure the library closes all of a client's channels, so streams that shared one would break each other. */
  async #withOwnClient(stream: (client: Etcd3) => Promise<void>): Promise<void> {
    const client = connectTo(this.endpoints);
    try {
      await stream(client);
    } finally {
      client.close();
    }
  }

  async #putUnderLease({ key, value }: Put): Promise<string> {
    const { ID } = await this.#read(() => this.#client.leaseClient.leaseGrant({ TTL: LEASE_SECONDS }));
    await this.#read(() => this.#client.kv.put({ key: Buffer.from(key), value, lease: ID }));
    return ID;
  }
}

async function watchAfter(
  client: Etcd3,
  prefix: string,
  after: number,
  follower: Follower,
  signal: AbortSignal,
): Promise<void> {
  const stream = await client.watchClient.watch();
  const { start, end } = Range.prefix(prefix);
  stream.write({ create_request: { key: start, range_end: end, start_revision: after + 1 } });
  await consume(stream, signal, (response) => {
    if (response.canceled) throw new Error(response.cancel_reason || 'its history was compacted');
    for (const { type, kv } of response.events) {
      follower.change(kv.key.toString(), type === 'Put' ? kv.value : undefined, Number(kv.mod_revision));
    }
    return true;
  });
}

async function renewUntilLapsed(client: Etcd3, lease: string, signal: AbortSignal): Promise<void> {
  const stream = await client.leaseClient.leaseKeepAlive();
  stream.write({ ID: lease });
  const timer = setInterval(() => {
    stream.write({ ID: lease });
  }, RENEWAL_MS);
  try {
    await consume(stream, signal, ({ TTL }) => Number(TTL) > 0);
  } finally {
    clearInterval(timer);
  }
}

/** Reads until `onReply` returns false or the signal aborts. Rejects if the stream breaks. */
async function consume<Reply>(
  stream: IDuplexStream<never, Reply>,
  signal: AbortSignal,
  onReply: (reply: Reply) => boolean,
): Promise<void> {
  const done = deferred();
  const finish = (): void => {
    done.resolve();
  };
  stream.on('error', done.reject);
  stream.on('end', () => {
    done.reject(new Error('etcd ended the stream'));
  });
  stream.on('data', (reply) => {
    try {
      if (!onReply(reply)) finish();
    } catch (error) {
      done.reject(toError(error));
    }
  });
  if (signal.aborted) finish();
  signal.addEventListener('abort', finish);
  try {
    await done.promise;
  } finally {
    signal.removeEventListener('abort', finish);
    stream.cancel();
  }
}
